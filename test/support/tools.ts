/** Shorthands for tests of tools, over a connection in memory. */
import * as Effect from "effect/Effect"
import * as Server from "../../src/Server.ts"
import * as Tool from "../../src/Tool.ts"
import { connect } from "./memory.ts"
import { call, initialize, request, stateless } from "./wire.ts"

export const tool = (name, options = {}) => Tool.make(name, { handler: () => Effect.succeed("ok"), ...options })

/** A connection that speaks one revision, and numbers its requests. */
export const serve = async (options, { revision = "2025-11-25", capabilities = {}, services } = {}) => {
  const peer = await connect(options, services)
  const isStateless = revision === "2026-07-28"
  if (!isStateless) await peer.ask(initialize(revision, capabilities))
  let id = 1000
  const ask = (message) => peer.ask(isStateless ? stateless(message, capabilities) : message)
  return {
    ...peer,
    call: (name, args?, more?) => ask(call(++id, name, args, more)),
    list: async () => (await ask(request(++id, "tools/list"))).result.tools
  }
}

/** Serves one tool. `decode` gives the `value` that its handler got, or the `miss` that the model was told. */
export const probe = async (input, options = {}) => {
  const seen = []
  const handler = (value) => Effect.sync(() => String(seen.push(value)))
  const peer = await serve({ items: [tool("probe", { input, handler, ...options })] })
  const decode = async (args) => {
    const { result, error } = await peer.call("probe", args)
    if (error !== undefined) return { error }
    return result.isError
      ? { miss: result.content[0].text.replace("Invalid arguments for probe: ", "") }
      : { value: seen.pop() }
  }
  return { ...peer, decode, published: (await peer.list())[0].inputSchema }
}

/** The typed failure of making a server. */
export const setupError = (options) => Effect.runPromise(Effect.flip(Server.make(options)))

/** A Standard Schema that, like ArkType's, passes a value on with all of its keys. */
export const keeping = (json, check = (value) => ({ value })) => ({
  "~standard": { version: 1, vendor: "other", validate: check, jsonSchema: { input: () => json, output: () => json } }
})
