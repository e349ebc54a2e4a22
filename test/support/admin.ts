/** A server with an admin listener, and upstreams that fail. */
import * as Layer from "effect/Layer"
import * as Metric from "effect/Metric"
import { onTestFinished } from "vitest"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Admin from "../../src/Admin.ts"
import { listen, postStateless, replyIn } from "./http.ts"
import { call, eventually } from "./wire.ts"

/** `url` is the admin listener's, with a closing slash. */
export const administered = async (options, admin = {}) => {
  const served = await listen({ name: "company", ...options }, Layer.succeed(Metric.MetricRegistry, new Map()))
  const scope = Scope.makeUnsafe()
  const close = () => Effect.runPromise(Scope.close(scope, Exit.void))
  onTestFinished(close)
  await served.runtime.runPromise(Layer.buildWithScope(Admin.layer({ port: 0, ...admin }), scope))
  const url = /status page is at (\S+)/.exec(served.logs.join("\n"))[1]
  const get = (path: string) =>
    fetch(url + path, { headers: admin.key ? { authorization: `Bearer ${admin.key}` } : {} })
  const status = async () => (await get("status.json")).json()
  return {
    ...served,
    url,
    close,
    status,
    metrics: async () => (await get("metrics")).text(),
    /** Waits until an upstream is in this state, and gives what is said of it. */
    becomes: (name: string, state: string) =>
      eventually(async () => (await status()).upstreams.find((each) => each.name === name && each.state === state)),
    call: (name: string, args = {}, headers = {}) =>
      postStateless(served.root, call(1, name, args), { headers }).then(replyIn)
  }
}

/** A program that throws this as it starts. The expression may use `env` and `argv`. */
export const crashing = (expression: string, env?, args: Array<string> = []) => ({
  command: process.execPath,
  args: ["-e", `const { env, argv } = process\nconst text = ${expression}\nthrow new Error(text)`, "--", ...args],
  env
})
