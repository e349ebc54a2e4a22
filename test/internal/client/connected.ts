/** `connect`, from plain async code. The connection closes when the test ends. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { onTestFinished } from "vitest"
import { connect } from "../../../src/internal/client/connect.ts"
import { spawn } from "../../../src/internal/client/child/child.ts"

export const connected = async (target, options = {}) => {
  const scope = Scope.makeUnsafe()
  const close = () => Effect.runPromise(Scope.close(scope, Exit.void))
  onTestFinished(close)
  const heard = { notifications: [], dropped: [], stderr: [] }
  const client = await connect(target, {
    spawn,
    clientInfo: { name: "test", version: "1" },
    capabilities: {},
    onNotification: (notification) => heard.notifications.push(notification),
    onDropped: (problem) => heard.dropped.push(problem),
    onStderr: (line) => heard.stderr.push(line),
    ...options
  }).pipe(Scope.provide(scope), Effect.runPromise)
  const call = (name: string, args = {}, { signal, ...handlers } = {}) =>
    Effect.runPromise(client.session.request("tools/call", { name, arguments: args }, handlers), { signal }).then(
      ({ content }) => content[0].text
    )
  const list = () => Effect.runPromise(client.session.list("tools")).then(({ items }) => items)
  return { ...client, ...heard, call, list, close, ended: () => Effect.runPromise(client.connection.ended) }
}
