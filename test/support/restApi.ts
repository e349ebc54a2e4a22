/** A REST API on loopback, and a client of the tools that are made from its document. */
import { once } from "node:events"
import { createServer } from "node:http"
import { buffer } from "node:stream/consumers"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { onTestFinished } from "vitest"
import * as OpenApi from "../../src/OpenApi.ts"
import * as Server from "../../src/Server.ts"
import * as Testing from "../../src/Testing.ts"
import { captureLogs } from "./memory.ts"

/** `seen` has each request as it arrived, and says whether its response has been closed. */
export const listen = async (respond = (_request, response) => response.end("ok")) => {
  const seen = []
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request
    const entry = { method, url, headers, body: await buffer(request), closed: false }
    seen.push(entry)
    response.on("close", () => (entry.closed = true))
    respond(entry, response)
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections())
  onTestFinished(close)
  return { baseUrl: `http://127.0.0.1:${server.address().port}`, seen, close }
}

/** Each operation is a POST to `/NAME` unless it says otherwise. */
export const documentOf = (operations) => ({
  openapi: "3.0.3",
  info: { title: "Test", version: "1" },
  paths: Object.fromEntries(
    Object.entries(operations).map(([operationId, { path = `/${operationId}`, method = "post", ...rest }]) => [
      path,
      { [method]: { operationId, responses: { 200: { description: "Done" } }, ...rest } }
    ])
  )
})

export const bodyOf = (type, schema, encoding) => ({
  requestBody: { required: true, content: { [type]: { schema, ...(encoding && { encoding }) } } }
})

export const toolsOf = async (document, options, serverOptions = {}) => {
  const logs = []
  const scope = Scope.makeUnsafe()
  onTestFinished(() => Effect.runPromise(Scope.close(scope, Exit.void)))
  const run = (effect, signal) =>
    Effect.runPromise(effect.pipe(Scope.provide(scope), Effect.provide(captureLogs(logs))), { signal })
  const server = await run(Server.make({ items: [OpenApi.tools(document, options)], ...serverOptions }))
  const as = async (caller) => {
    const client = await run(Testing.connect(server, { caller }))
    return (name, args, signal) => run(client.call(name, args), signal)
  }
  return { call: await as(undefined), as, logs, server }
}
