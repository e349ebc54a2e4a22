import { describe, expect, it } from "@effect/vitest"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Queue from "effect/Queue"
import * as Schema from "effect/Schema"
import * as TestClock from "effect/testing/TestClock"
import { z } from "zod"
import { Ask, Call, Errors, Prompt, Resource, Server, Tool } from "../src/index.ts"
import * as Testing from "../src/Testing.ts"
import { eventually, revisions } from "./support/wire.ts"

const clientOf = (items, options = {}, serverOptions = {}) =>
  Effect.flatMap(Server.make({ items, ...serverOptions }), (server) => Testing.connect(server, options))
const defectOf = (effect) => Effect.map(Effect.flip(Effect.sandbox(effect)), (cause) => Cause.squash(cause).message)

const later = Tool.make("later", {
  input: Schema.Struct({ at: Schema.Date, days: Schema.Int.check(Schema.isGreaterThan(0)) }),
  output: Schema.Struct({ at: Schema.Date }),
  handler: ({ at, days }) => Effect.succeed({ at: new Date(at.getTime() + days * 86_400_000) })
})
const nap = Tool.make("nap", {
  timeout: "2 hours",
  handler: ({ hours }) => Effect.as(Effect.sleep(`${Number(hours)} hours`), "up")
})

describe.each(revisions)("in %s", (revision) => {
  it.effect("speaks that revision", () =>
    Effect.gen(function* () {
      const client = yield* clientOf([], { revision })
      const error = yield* Effect.flip(client.request("resources/subscribe", { uri: "a://b" }))
      expect(error.code).toBe(revision === "2026-07-28" ? Errors.codes.MethodNotFound : Errors.codes.ResourceNotFound)
    })
  )

  it.effect.each([
    ["an object", later, { at: new Date(0), days: 1 }, { at: new Date(86_400_000) }],
    ["a list", Tool.make("t", { output: Schema.Array(Schema.BigInt), handler: () => Effect.succeed([1n]) }), {}, [1n]],
    ["a zod number", Tool.make("t", { output: z.number(), handler: () => Effect.succeed(0) }), {}, 0],
    ["null", Tool.make("t", { output: { type: "null" }, handler: () => Effect.succeed(null) }), {}, null]
  ])("decodes an output that is %s", ([, tool, input, output]) =>
    Effect.gen(function* () {
      const client = yield* clientOf([tool], { revision })
      expect((yield* client.call(tool, input)).output).toEqual(output)
    })
  )

  it.effect("reads a resource and gets a prompt", () =>
    Effect.gen(function* () {
      const note = Resource.template("notes://{id}", { name: "note", handler: ({ id }) => Effect.succeed(`雷 ${id}`) })
      const greet = Prompt.make("greet", {
        input: Schema.Struct({ n: Schema.Int }),
        handler: ({ n }) => Effect.succeed(`${n + 1}`)
      })
      const client = yield* clientOf([note, greet], { revision })
      expect(yield* client.read("notes://7")).toEqual([{ uri: "notes://7", text: "雷 7" }])
      expect(yield* client.get(greet, { n: "1" })).toEqual([{ role: "user", content: { type: "text", text: "2" } }])
      expect(yield* client.list("resourceTemplates")).toMatchObject([{ uriTemplate: "notes://{id}" }])
    })
  )

  it.effect("answers the model and roots by key", () =>
    Effect.gen(function* () {
      const ask = (key) => Ask.model(key, { messages: "Same question", maxTokens: 1 })
      const all = Effect.all([ask("first"), ask("second"), Ask.roots("where")], { concurrency: 3 })
      const tool = Tool.make("t", {
        handler: () => Effect.map(all, ([a, b, [root]]) => [a.text, b.stopReason, root.uri])
      })
      const second = { content: { type: "text", text: "2" }, stopReason: "maxTokens" }
      const client = yield* clientOf([tool], { revision })
      const result = yield* client.call(tool, {}, { answers: { where: [{ uri: "file:///a" }], second, first: "1" } })
      expect(result.text).toBe("1\nmaxTokens\nfile:///a")
    })
  )

  it.effect("shows progress and logs of every level", () =>
    Effect.gen(function* () {
      const work = Effect.andThen(Call.progress(1, { total: 2 }), Call.log("debug", "hello"))
      const client = yield* clientOf(
        [Tool.make("t", { handler: () => Effect.as(work, "") })],
        { revision },
        { logging: true }
      )
      yield* client.call("t")
      expect(yield* Queue.clear(client.notifications)).toMatchObject([
        { method: "notifications/progress", params: { progress: 1, total: 2 } },
        { method: "notifications/message", params: { level: "debug", data: "hello" } }
      ])
    })
  )

  it.effect("hears of changes once it listens", () =>
    Effect.gen(function* () {
      const today = Resource.make("notes://today", { name: "today", handler: () => Effect.succeed("") })
      const server = yield* Server.make({ items: [today], listChanged: true })
      const client = yield* Testing.connect(server, { revision })
      yield* client.listen([today.uri])
      yield* server.registry.updated(today.uri)
      expect((yield* Queue.take(client.notifications)).params.uri).toBe(today.uri)
      yield* server.registry.register(later)
      expect((yield* Queue.take(client.notifications)).method).toBe("notifications/tools/list_changed")
    })
  )

  it.effect("follows the test clock, for a handler's sleep and for its deadline", () =>
    Effect.gen(function* () {
      const client = yield* clientOf([nap], { revision })
      const short = yield* Effect.forkChild(client.call(nap, { hours: 1 }))
      yield* TestClock.adjust("1 hour")
      expect((yield* Fiber.join(short)).text).toBe("up")
      const long = yield* Effect.forkChild(client.call(nap, { hours: 3 }))
      yield* TestClock.adjust("2 hours")
      expect((yield* Effect.flip(Fiber.join(long))).code).toBe(Errors.codes.TimedOut)
    })
  )
})

describe.each(["2025-11-25", "2026-07-28"])("asks in %s", (revision) => {
  const form = (key, message = "Name?") => Ask.form(key, { message, schema: Schema.Struct({ name: Schema.String }) })
  const who = Tool.make("who", { handler: () => Effect.map(form("who"), ({ name }) => name) })

  it.effect("go to the call that they are for", () =>
    Effect.gen(function* () {
      const client = yield* clientOf([who], { revision })
      const names = Array.from({ length: 20 }, (_, index) => `n${index}`)
      const results = yield* Effect.forEach(names, (name) => client.call(who, {}, { answers: { who: { name } } }), {
        concurrency: 20
      })
      expect(results.map(({ text }) => text)).toEqual(names)
    })
  )

  it.effect("reach a function once for each use of a key", () =>
    Effect.gen(function* () {
      const loop = Effect.forEach(["a", "b", "c"], (message) => Effect.map(form("who", message), ({ name }) => name))
      const client = yield* clientOf([Tool.make("t", { handler: () => loop })], { revision })
      let count = 0
      const answers = { who: ({ message }) => Effect.sync(() => ({ name: `${message}${++count}` })) }
      expect((yield* client.call("t", {}, { answers })).text).toBe("a1\nb2\nc3")
    })
  )

  it.effect.each([
    ["accept", "opened"],
    ["decline", "The user declined the request"],
    ["cancel", "The user dismissed the request"]
  ])("take %s as an action", ([page, text]) =>
    Effect.gen(function* () {
      const open = Effect.as(Ask.url("page", { message: "Sign in", url: "https://example.com" }), "opened")
      const client = yield* clientOf([Tool.make("t", { handler: () => open })], { revision })
      expect((yield* client.call("t", {}, { answers: { page } })).text).toBe(text)
    })
  )

  it.effect("are a defect without an answer", () =>
    Effect.gen(function* () {
      const client = yield* clientOf([who], { revision })
      expect(yield* defectOf(client.call(who))).toBe('The server asked "who", which is not in `answers`')
    })
  )

  it.effect("fail for a client that cannot answer", () =>
    Effect.gen(function* () {
      const client = yield* clientOf([who], { revision, can: { form: false } })
      const error = yield* Effect.flip(client.call(who))
      expect(error).toBeInstanceOf(Testing.RpcError)
      expect(error).toMatchObject({ code: -32021, data: { requiredCapabilities: { elicitation: { form: {} } } } })
    })
  )
})

it.effect("leaves it to the server to refuse arguments", () =>
  Effect.gen(function* () {
    const client = yield* clientOf([later])
    const miss = { isError: true, text: expect.stringContaining("days"), output: undefined }
    expect(yield* client.call(later, { at: new Date(0), days: 0 })).toMatchObject(miss)
    expect(yield* client.call("later", { at: "2000-01-01", days: "many" })).toMatchObject(miss)
    const tooLong = yield* Effect.flip(client.call("later", { at: "x".repeat(300_000) }))
    expect(tooLong.code).toBe(Errors.codes.InputLimit)
  })
)

it.effect("follows the test clock for a rate limit, and after a handler has kept the event loop busy", () =>
  Effect.gen(function* () {
    const block = Effect.sync(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20))
    const busy = Tool.make("busy", { rateLimit: { limit: 1, window: "1 hour" }, handler: () => block })
    const client = yield* clientOf([busy, nap])
    yield* client.call(busy)
    const fiber = yield* Effect.forkChild(client.call(nap, { hours: 0.5 }))
    yield* TestClock.adjust("30 minutes")
    expect((yield* Fiber.join(fiber)).text).toBe("up")
    expect((yield* Effect.flip(client.call(busy))).data).toEqual({ retryAfterMs: 1_800_000 })
    yield* TestClock.adjust("30 minutes")
    expect((yield* client.call(busy)).isError).toBe(false)
  })
)

it.effect("gathers every page of a list", () =>
  Effect.gen(function* () {
    const names = ["a", "b", "c", "d", "e"]
    const tools = names.map((name) =>
      Tool.make(name, { description: "x".repeat(100_000), handler: () => Effect.succeed("") })
    )
    const client = yield* clientOf(tools)
    expect((yield* client.request("tools/list")).tools).toHaveLength(2)
    expect((yield* client.list("tools")).map(({ name }) => name)).toEqual(names)
  })
)

it.effect("gives each connection the services of the place that made it", () =>
  Effect.gen(function* () {
    const User = Context.Service<string>("User")
    const server = yield* Effect.provideService(
      Server.make({ items: [Tool.make("me", { handler: () => User })] }),
      User,
      "nobody"
    )
    const [plain, admin] = yield* Effect.all([
      Testing.connect(server),
      Effect.provideService(Testing.connect(server), User, "admin")
    ])
    expect([(yield* plain.call("me")).text, (yield* admin.call("me")).text]).toEqual(["nobody", "admin"])
  })
)

it.effect("cancels a request that is interrupted", () =>
  Effect.gen(function* () {
    const [started, ended] = [Deferred.makeUnsafe(), Deferred.makeUnsafe()]
    const report = Call.Call.use((call) => Deferred.succeed(ended, call.interruption))
    const wait = Effect.ensuring(Effect.andThen(Deferred.succeed(started, undefined), Effect.never), report)
    const client = yield* clientOf([Tool.make("t", { handler: () => wait })])
    const fiber = yield* Effect.forkChild(client.call("t"))
    yield* Deferred.await(started)
    yield* Fiber.interrupt(fiber)
    expect(yield* Deferred.await(ended)).toBe("cancelled")
  })
)

it.effect("ends with its scope, and leaves no request waiting", () =>
  Effect.gen(function* () {
    const server = yield* Server.make({ items: [nap] })
    const [client, fiber] = yield* Effect.scoped(
      Effect.gen(function* () {
        const client = yield* Testing.connect(server)
        return [client, yield* Effect.forkDetach(client.call(nap, { hours: 1 }), { startImmediately: true })]
      })
    )
    expect(yield* defectOf(Fiber.join(fiber))).toBe("The test client's connection has ended")
    expect(yield* defectOf(client.list("tools"))).toBe("The test client's connection has ended")
    expect(yield* server.stats).toMatchObject({ running: 0, waiting: 0 })
  })
)

it.effect("gives up on a question that changes with every run", () =>
  Effect.gen(function* () {
    const ask = Call.Call.use(({ round }) => Ask.model("m", { messages: `Round ${round}`, maxTokens: 1 }))
    const client = yield* clientOf([Tool.make("t", { replay: true, handler: () => Effect.as(ask, "") })])
    expect(yield* defectOf(client.call("t", {}, { answers: { m: "" } }))).toContain("after 100 rounds")
  })
)

it.effect("refuses a revision that does not exist", () =>
  Effect.gen(function* () {
    expect(yield* defectOf(clientOf([], { revision: "2025-01-01" }))).toContain("revision must be one of")
  })
)

describe("a caller", () => {
  const items = [
    Tool.make("pay", { scopes: ["pay"], execute: (_, call) => `${call.caller} ${call.auth?.scopes.join()}` })
  ]
  const pay = (options) =>
    Effect.runPromise(
      Effect.scoped(
        Effect.gen(function* () {
          const client = yield* Testing.connect(yield* Server.make({ items }), options)
          return yield* Effect.match(client.call("pay"), {
            onSuccess: ({ text }) => text,
            onFailure: ({ code }) => code
          })
        })
      )
    )

  it.each([
    [{ caller: "ada", scopes: ["pay"] }, "ada pay"],
    [{ scopes: ["pay"], revision: "2025-11-25" }, "test pay"],
    [{ caller: "ada" }, -31004],
    [{ scopes: ["read"] }, -31004],
    [{}, "undefined undefined"]
  ])("%j gets %s", async (options, outcome) => expect(await pay(options)).toBe(outcome))
})

describe("Testing.start", () => {
  const whoami = Tool.make("whoami", { execute: (_, { auth }) => JSON.stringify(auth) })

  it("gives each client its caller, scopes and claims", async () => {
    const ada = await Testing.start({
      items: [whoami],
      path: "/ignored",
      caller: "ada",
      scopes: ["read"],
      claims: { tenant: "north" }
    })
    const other = await ada.connect({ claims: { tenant: "south" }, revision: "2025-06-18" })
    expect(JSON.parse((await ada.call(whoami)).text)).toEqual({
      caller: "ada",
      scopes: ["read"],
      claims: { tenant: "north" }
    })
    expect(JSON.parse((await other.call(whoami)).text)).toEqual({
      caller: "test",
      scopes: [],
      claims: { tenant: "south" }
    })
    await expect(ada.call("nothing")).rejects.toBeInstanceOf(Testing.RpcError)
    await ada.close()
    await expect(other.call(whoami)).rejects.toThrow("connection has ended")
  })

  it("keeps notifications, cancels by a signal, and runs finalizers when it closes or cannot start", async () => {
    const events = []
    const services = Layer.effectDiscard(Effect.addFinalizer(() => Effect.sync(() => events.push("released"))))
    const slow = Tool.make("slow", {
      execute: async (_, call) => {
        await call.progress(1)
        await new Promise((resolve) => call.signal.addEventListener("abort", resolve))
        events.push(call.interruption)
      }
    })
    const client = await Testing.start({ items: [slow] }, services)
    const controller = new AbortController()
    const calling = client.call(slow, {}, { signal: controller.signal }).then(
      () => "answered",
      () => "rejected"
    )
    await eventually(() => client.notifications.length > 0)
    controller.abort()
    expect([await calling, client.notifications]).toMatchObject(["rejected", [{ params: { progress: 1 } }]])
    await client.close()
    await expect(Testing.start({ items: [slow, slow] }, services)).rejects.toThrow("already registered")
    expect(events).toEqual(["cancelled", "released", "released"])
  })
})
