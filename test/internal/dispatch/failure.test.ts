import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as fc from "fast-check"
import { describe, expect, it } from "vitest"
import * as Errors from "../../../src/Errors.ts"
import * as Tool from "../../../src/Tool.ts"
import { now, pipeline } from "../../support/dispatch.ts"
import { connect } from "../../support/memory.ts"
import { seeded } from "../../support/stages.ts"
import { call, cancel, eventually, request } from "../../support/wire.ts"

const secret = "password=hunter2"
const internal = { code: -32603, message: expect.stringMatching(/^Internal error \(reference [0-9a-f]{12}\)$/) }
const invalidArgument = { code: -32602, message: "Invalid argument" }

const raise = (value) => {
  throw value
}
const revoked = () => {
  const { proxy, revoke } = Proxy.revocable({}, {})
  revoke()
  return proxy
}
const circular = () => {
  const error = new Error(secret)
  return Object.assign(error, { cause: error })
}

const ways = {
  throws: (value) => raise(value),
  fails: (value) => Effect.fail(value),
  dies: (value) => Effect.die(value),
  "fails later": (value) => Effect.andThen(Effect.yieldNow, Effect.fail(value)),
  "throws in a finalizer": (value) =>
    Effect.ensuring(
      Effect.succeed("ok"),
      Effect.sync(() => raise(value))
    )
}

const privateValues = {
  "an Error": () => new Error(secret),
  "a string": () => secret,
  undefined: () => undefined,
  null: () => null,
  "a symbol": () => Symbol(secret),
  "a bigint": () => 1n,
  "an object with no prototype": () => Object.assign(Object.create(null), { secret }),
  "an error that is its own cause": circular,
  "an object whose getters throw": () => new Proxy({}, { get: () => raise(secret), has: () => raise(secret) }),
  "a revoked proxy": revoked,
  "the end of a stream": () => Cause.Done(secret),
  "a look-alike of a JSON-RPC error": () => ({ code: -32602, message: secret }),
  "a look-alike of ToolError": () => ({ _tag: "ToolError", message: secret }),
  "a look-alike of InvalidArgument": () => ({ _tag: "InvalidArgument", message: secret }),
  "its own InvalidParams": () => new Errors.InvalidParams({ message: secret }),
  "its own Overloaded": () => new Errors.Overloaded({ reason: secret }),
  "an InsufficientScope with no list": () => new Errors.InsufficientScope({ scopes: secret }),
  "a RateLimited with no number": () => new Errors.RateLimited({ retryAfterMs: 1n }),
  "a MissingClientCapability with no capability": () => new Errors.MissingClientCapability({}),
  "its own Internal": () => new Errors.Internal({ reference: secret })
}

const callTool = async (handler) => {
  const peer = await connect({ items: [Tool.make("t", { handler })] })
  return { ...peer, reply: await peer.ask(call(1, "t")) }
}

describe("a tool's failure", () => {
  it.each(Object.entries(privateValues))("stays private, and is logged, when it is %s", async (_, make) => {
    const items = Object.values(ways).map((way, index) => Tool.make(`t${index}`, { handler: () => way(make()) }))
    const peer = await connect({ items })
    for (const { name } of items) expect((await peer.ask(call(name, name))).error).toEqual(internal)
    await eventually(() => peer.logs.length === items.length)
  })

  it("is logged on one line, under the reference that the peer is given", async () => {
    const { reply, logs } = await callTool(() => raise(new Error(`${secret}\n[INFO] forged\u2028`)))
    expect(logs).toEqual([expect.stringContaining(`${reply.error.message} in tools/call t: Error: ${secret}`)])
    expect(logs[0]).not.toMatch(/[\n\u2028]/)
  })

  const blame = () => new Errors.InvalidArgument({ message: secret })
  it.each([
    ["fails with it", () => Effect.fail(blame())],
    ["throws it", () => raise(blame())],
    ["has it as a cause", () => Effect.fail(new Error(secret, { cause: blame() }))],
    ["has it as a cause of a cause", () => Effect.try(() => raise(new Error(secret, { cause: blame() })))]
  ])("is InvalidArgument, with a fixed text, when the handler %s", async (_, handler) => {
    expect((await callTool(handler)).reply.error).toEqual(invalidArgument)
  })

  it("is Internal when something else broke beside InvalidArgument", async () => {
    const { reply } = await callTool(() => Effect.ensuring(Effect.fail(blame()), Effect.die(new Error(secret))))
    expect(reply.error).toEqual(internal)
  })

  it("is shown when it is a ToolError, without its cause", async () => {
    const { reply } = await callTool(() => Effect.fail(new Errors.ToolError({ message: "No city", cause: secret })))
    expect(reply.result).toEqual({ content: [{ type: "text", text: "No city" }], isError: true })
  })
})

describe("a plain handler's failure", () => {
  it("puts none of its text in the output", async () => {
    let failing
    const peer = await pipeline({}, { fail: () => failing() })
    const carriers = fc.constantFrom(
      (text) => text,
      (text) => Object.assign(new Error(text), { name: text, code: text, data: text }),
      (text) => new Errors.InvalidArgument({ message: text, cause: text }),
      (text) => new Errors.InvalidRequest({ message: text }),
      (text) => new Errors.ResourceNotFound({ uri: text }),
      (text) => new Errors.UnsupportedVersion({ requested: text })
    )
    const anyWay = fc.constantFrom(...Object.values(ways))
    const property = fc.asyncProperty(anyWay, carriers, fc.string(), async (way, carrier, text) => {
      failing = () => way(carrier(secret + text))
      await peer.send(request(1, "fail"))
      expect(peer.inbox.messages.pop()).toEqual({
        jsonrpc: "2.0",
        id: 1,
        error: expect.toBeOneOf([internal, invalidArgument])
      })
    })
    await fc.assert(property, seeded(150))
  })

  it.each([
    ["interrupts itself", () => Effect.interrupt],
    ["returns no Effect", () => ({ secret })],
    ["gives nothing", () => Effect.void],
    ["gives a bigint", () => Effect.succeed({ n: 1n })],
    ["gives a cycle", () => Effect.succeed({ error: circular() })],
    ["gives a string", () => Effect.succeed(secret)],
    ["gives an object that is a string in JSON", () => Effect.succeed({ toJSON: () => secret })],
    ["gives such an object as _meta", () => Effect.succeed({ _meta: new Date(0) })]
  ])("costs one request when it %s", async (_, odd) => {
    const peer = await pipeline({ maxConcurrentRequests: 1 }, { odd })
    await peer.send(request(1, "odd"), now(2))
    expect(peer.inbox.messages).toMatchObject([
      { id: 1, error: internal },
      { id: 2, result: {} }
    ])
  })

  it("is told as it is when it is MethodNotFound", async () => {
    const peer = await pipeline({}, { other: () => Effect.fail(new Errors.MethodNotFound()) })
    await peer.send(request(1, "other"))
    expect(peer.inbox.messages[0].error).toEqual({ code: -32601, message: "Method not found" })
  })

  it("is only logged when it comes as a cancelled handler unwinds", async () => {
    const peer = await pipeline({}, { messy: () => Effect.ensuring(Effect.never, Effect.die(new Error(secret))) })
    await peer.send(request(1, "messy"))
    await peer.send(cancel(1))
    expect(peer.inbox.lines).toEqual([])
    expect(peer.logs).toEqual([expect.stringContaining(secret)])
  })
})
