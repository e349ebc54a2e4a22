import { AsyncLocalStorage } from "node:async_hooks"
import { describe, expect, it } from "@effect/vitest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Logger from "effect/Logger"
import { codes } from "../../../src/Errors.ts"
import { Disconnected } from "../../../src/internal/client/errors.ts"
import { limits, maxFrameBytes, scripted, start } from "./script.ts"

const failureOf = (fiber) => Effect.flip(Fiber.join(fiber))
const nested = (levels: number) => (levels === 1 ? {} : { a: nested(levels - 1) })
const replyOf = (bytes: number) => `${'{"jsonrpc":"2.0","result":{"a":"'.padEnd(bytes - 10, "x")}"},"id":1}`
const cancelOf = (requestId) => ({ method: "notifications/cancelled", params: { requestId } })

describe("a reply", () => {
  it.effect("reaches its request in any order", () =>
    Effect.gen(function* () {
      const { connection, say } = yield* scripted()
      const [a, b] = [yield* start(connection.request("a", {})), yield* start(connection.request("b", {}))]
      say({ id: 2, error: { code: 7, message: "No", data: [1] } })
      say({ id: 1, result: { ok: true } })
      expect(yield* Fiber.join(a)).toEqual({ ok: true })
      expect(yield* failureOf(b)).toMatchObject({ _tag: "RpcError", code: 7, message: "No", data: [1] })
    })
  )

  it.effect.each([
    ["at the bound on its size", replyOf(maxFrameBytes)],
    ["at the bound on its depth", { id: 1, result: nested(limits.maxDepth - 1) }]
  ])("passes %s", ([, reply]) =>
    Effect.gen(function* () {
      const { connection, say } = yield* scripted()
      const request = yield* start(connection.request("a", {}))
      say(reply)
      expect(yield* Fiber.join(request)).toHaveProperty("a")
    })
  )

  it.effect.each([
    ["is too long", replyOf(maxFrameBytes + 1)],
    ["is too deep", { id: 1, result: nested(limits.maxDepth) }],
    ["is not JSON", '{"jsonrpc":"2.0","id":1,"result":{"a":NaN}}'],
    ["has a result that is no object", { id: 1, result: null }],
    ["has an error without a code", { id: 1, error: "No" }],
    ["has neither", { id: 1 }]
  ])("fails only its own request if it %s", ([, reply]) =>
    Effect.gen(function* () {
      const { connection, say } = yield* scripted()
      const [a, b] = [yield* start(connection.request("a", {})), yield* start(connection.request("b", {}))]
      say(reply)
      say({ id: 2, result: {} })
      expect((yield* failureOf(a))._tag).toBe("BadReply")
      expect(yield* Fiber.join(b)).toEqual({})
    })
  )

  it.effect("needs no id when the transport names its request, and then settles no other", () =>
    Effect.gen(function* () {
      const { connection, say, dropped } = yield* scripted()
      const [a, b] = [yield* start(connection.request("a", {})), yield* start(connection.request("b", {}))]
      say({ id: 2, result: {} }, 1)
      say({ id: null, error: { code: 7, message: "No" } }, 1)
      expect((yield* failureOf(a)).code).toBe(7)
      expect([b.pollUnsafe(), dropped.length]).toEqual([undefined, 1])
    })
  )
})

it.effect.each([
  "Listening on stdio",
  "[1]",
  '{"id":1,"level":"info"}',
  '{"jsonrpc":"2.0","id":9,"result":{}}',
  '{"jsonrpc":"2.0","id":"1","result":{}}'
])("reports the line %s, and goes on", (line) =>
  Effect.gen(function* () {
    const { connection, say, sent, dropped } = yield* scripted()
    const request = yield* start(connection.request("a", {}))
    say(line)
    say({ id: 1, result: { ok: true } })
    expect([yield* Fiber.join(request), dropped, sent.length]).toEqual([{ ok: true }, [line], 1])
  })
)

it.effect("gives a notification to its request, and any other to the connection", () =>
  Effect.gen(function* () {
    const { connection, say, sent, notifications } = yield* scripted()
    const [progress, others] = [[], []]
    const handlers = { onProgress: (one) => progress.push(one), onNotification: (one) => others.push(one) }
    yield* start(connection.request("a", { _meta: { progressToken: "theirs", b: 1 } }, handlers))
    expect(sent[0].params._meta).toEqual({ progressToken: 1, b: 1 })
    for (const progressToken of [1, "1"]) say({ method: "notifications/progress", params: { progressToken } })
    say({ method: "ours" }, 1)
    say({ method: "anyone's" })
    expect(progress).toMatchObject([{ params: { progressToken: 1 } }])
    expect(others).toEqual([{ method: "ours", params: {} }])
    expect(notifications.map(({ method }) => method)).toEqual(["notifications/progress", "anyone's"])
  })
)

describe("a request", () => {
  it.effect("is cancelled by an interruption, unless it is the handshake", () =>
    Effect.gen(function* () {
      const { connection, sent } = yield* scripted()
      for (const method of ["initialize", "a"]) yield* Fiber.interrupt(yield* start(connection.request(method, {})))
      expect(sent).toMatchObject([{ id: 1 }, { id: 2 }, cancelOf(2)])
    })
  )

  it.effect("can be interrupted while the server does not read, and leaves only so many cancels", () =>
    Effect.gen(function* () {
      const { connection, sent } = yield* scripted(() => Effect.never)
      for (let count = 0; count < 3; count++) yield* Fiber.interrupt(yield* start(connection.request("a", {})))
      expect(sent.filter(({ id }) => id === undefined)).toMatchObject([cancelOf(1), cancelOf(2)])
    })
  )

  it.effect("stops its transport's work once it is answered", () =>
    Effect.gen(function* () {
      let stopped = false
      const { connection, say } = yield* scripted(() =>
        Effect.onInterrupt(Effect.never, () => Effect.sync(() => (stopped = true)))
      )
      const request = yield* start(connection.request("a", {}))
      say({ id: 1, result: {} }, 1)
      yield* Fiber.join(request)
      expect(stopped).toBe(true)
    })
  )

  it.effect("fails alone when the transport loses it", () =>
    Effect.gen(function* () {
      const { connection } = yield* scripted(({ method }) => (method === "a" ? Effect.fail(new Disconnected({})) : {}))
      expect((yield* Effect.flip(connection.request("a", {})))._tag).toBe("Disconnected")
      expect(yield* connection.request("b", {})).toEqual({})
    })
  )

  it.effect("fails at the end of the connection, and after it", () =>
    Effect.gen(function* () {
      const { connection, end, sent } = yield* scripted()
      const request = yield* start(connection.request("a", {}))
      end("crash")
      for (const ending of [failureOf(request), Effect.flip(connection.request("b", {})), connection.ended]) {
        expect(yield* ending).toMatchObject({ _tag: "Disconnected", cause: "crash" })
      }
      expect(sent).toHaveLength(1)
    })
  )
})

describe("a request of the server", () => {
  it.effect("is answered if it is a ping, and refused if it is unhandled or malformed", () =>
    Effect.gen(function* () {
      const { say, sent } = yield* scripted()
      say({ id: "a", method: "ping" })
      say({ id: 1, method: "roots/list" })
      say({ id: 2, method: "roots/list", params: { a: "x".repeat(maxFrameBytes) } })
      expect(sent).toMatchObject([
        { id: "a", result: {} },
        { id: 1, error: { code: codes.MethodNotFound } },
        { id: 2, error: { code: codes.InputLimit } }
      ])
    })
  )

  it.effect("goes to the request that it belongs to, in that request's context, and to no other handler", () =>
    Effect.gen(function* () {
      const [User, tenant] = [Context.Service<string>("User"), new AsyncLocalStorage()]
      const { connection, say, sent } = yield* scripted(undefined, { onRequest: () => Effect.succeed({ user: "any" }) })
      const onRequest = () => User.useSync((user) => ({ user, tenant: tenant.getStore() }))
      tenant.run("t", () =>
        Effect.runFork(Effect.provideService(connection.request("a", {}, { onRequest }), User, "u"))
      )
      yield* start(connection.request("b", {}))
      for (const requestId of [undefined, 1, 2, 3]) say({ id: "q", method: "roots/list" }, requestId)
      expect(sent.slice(2).map(({ result, error }) => result ?? error.code)).toEqual([
        { user: "any" },
        { user: "u", tenant: "t" },
        codes.MethodNotFound,
        codes.Internal
      ])
    })
  )

  it.effect("is interrupted when it is withdrawn, when its request is over, and when the connection ends", () =>
    Effect.gen(function* () {
      const stopped = []
      const onRequest = ({ method }) => Effect.onInterrupt(Effect.never, () => Effect.sync(() => stopped.push(method)))
      const { connection, say, sent, end } = yield* scripted(undefined, { onRequest })
      const request = yield* start(connection.request("a", {}, { onRequest }))
      say({ id: 1, method: "withdrawn" })
      say(cancelOf(1))
      say({ id: 2, method: "over" }, 1)
      say({ id: 3, method: "ended" })
      yield* Fiber.interrupt(request)
      end()
      expect(stopped).toEqual(["withdrawn", "over", "ended"])
      expect(sent.slice(1)).toMatchObject([cancelOf(1), { id: 2, error: { code: codes.Internal } }])
    })
  )

  it.effect("never tells the server of a handler's defect, which fails the request that it belongs to", () =>
    Effect.gen(function* () {
      const onRequest = () => Effect.die("secret")
      const { connection, say, sent } = yield* Effect.provide(scripted(undefined, { onRequest }), Logger.layer([]))
      const request = yield* start(connection.request("a", {}, { onRequest }))
      say({ id: "any", method: "roots/list" })
      say({ id: "ours", method: "roots/list" }, 1)
      expect(Exit.hasDies(yield* Fiber.await(request))).toBe(true)
      expect(sent.slice(1)).toMatchObject([{ id: "any", error: {} }, cancelOf(1), { id: "ours", error: {} }])
      expect(JSON.stringify(sent)).not.toContain("secret")
    })
  )

  it.effect("is refused past the bound, and then dropped while the server does not read", () =>
    Effect.gen(function* () {
      const { say, sent, dropped } = yield* scripted(() => Effect.never)
      for (const id of [1, 1, 2, 3, 4, 5]) say({ id, method: "ping" })
      expect(sent.map(({ error }) => error?.code)).toEqual([undefined, undefined, codes.Overloaded, codes.Overloaded])
      expect(dropped.map((text) => JSON.parse(text).id)).toEqual([1, 5])
    })
  )
})
