/** In revision 2026-07-28, a handler that asks outlives its request, and waits for the one that brings the answer. */
import { AsyncLocalStorage } from "node:async_hooks"
import * as Effect from "effect/Effect"
import * as HttpServerRequest from "effect/http/HttpServerRequest"
import * as Latch from "effect/Latch"
import * as Schema from "effect/Schema"
import * as TestClock from "effect/testing/TestClock"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Ask from "../../../src/Ask.ts"
import * as Auth from "../../../src/Auth.ts"
import * as Call from "../../../src/Call.ts"
import * as Http from "../../../src/Http.ts"
import * as Limits from "../../../src/Limits.ts"
import * as Prompt from "../../../src/Prompt.ts"
import * as Resource from "../../../src/Resource.ts"
import * as Tool from "../../../src/Tool.ts"
import { listen, mirrorsOf, postStateless, replyIn } from "../../support/http.ts"
import { accept, eras, everyAsk, open, running, valueOf } from "../../support/peer.ts"
import { call, cancel, eventually, stateless, textOf } from "../../support/wire.ts"

const question = (message) => ({ message, schema: Schema.Struct({ word: Schema.String }) })
const word = (key, message = key) => Effect.map(Ask.form(key, question(message)), (answer) => answer.word)
const answers = (words) => Object.fromEntries(Object.entries(words).map(([key, each]) => [key, accept({ word: each })]))
const after = (previous, words = {}) => ({ requestState: previous.result.requestState, inputResponses: answers(words) })
const keysOf = ({ result }) => Object.keys(result.inputRequests)
const lost = { code: -32602, message: expect.stringContaining("may have taken effect, and was not repeated") }
const small = { limits: { memory: 8 * 1024 * 1024 } }
const foreign = { code: -32602, message: "The requestState is not one that this server gave for this request" }

/** `ends` has, for each run of the tool, why it was interrupted, or `done`. */
const counted = (effect, more?) => {
  const runs = { started: 0, ends: [] }
  const end = Effect.map(Call.Call, ({ interruption }) => runs.ends.push(interruption ?? "done"))
  const start = Effect.sync(() => runs.started++)
  return { runs, tool: running(Effect.ensuring(Effect.andThen(start, effect), end), more) }
}

const serve = async (effect, options = {}, more?, revision = "2026-07-28") => {
  const { runs, tool } = counted(effect, more)
  const peer = await open(revision, { items: [tool], ...options }, { services: TestClock.layer() })
  const step = (previous?, words = {}, params = {}) =>
    peer.request("tools/call", { name: "run", ...(previous && after(previous, words)), ...params })
  return { ...peer, runs, step, wait: (time) => peer.runtime.runPromise(TestClock.adjust(time)) }
}

describe("a held call", () => {
  it("runs once, and takes each answer once", async () => {
    const { step, runs, holds } = await serve(Effect.all([word("a"), word("a")]))
    const first = await step()
    expect(first.result.requestState).toMatch(/^v2\./)
    await holds({ asking: 1 })
    const second = await step(first, { a: "1", "a#2": "early" })
    expect((await step(first, { a: "again" })).error).toEqual(lost)
    expect(valueOf(await step(second, { a: "revised", "a#2": "2" }))).toEqual(["1", "2"])
    expect((await step(second, { "a#2": "again" })).error).toEqual(lost)
    expect(runs).toEqual({ started: 1, ends: ["done"] })
    await holds()
  })

  it("takes only one of two answers that are sent at once", async () => {
    const { step, runs } = await serve(word("a"))
    const first = await step()
    const [one, two] = await Promise.all([step(first, { a: "1" }), step(first, { a: "2" })])
    expect([valueOf(one), two.error, runs.started]).toEqual(["1", lost, 1])
  })

  it("asks its concurrent questions together, and again for just what was left unanswered", async () => {
    const raw = Effect.as(Ask.form("raw", { message: "", schema: { type: "object", properties: {} } }), "raw")
    const { step } = await serve(Effect.all([word("a"), word("b"), raw], { concurrency: 3 }))
    const first = await step()
    expect(keysOf(first)).toEqual(["a", "b", "raw"])
    const second = await step(first, { b: "2", raw: "", unknown: "x" })
    const third = await step(second)
    expect([keysOf(second), keysOf(third)]).toEqual([["a"], ["a"]])
    expect((await step(third, {}, { inputResponses: [] })).error.message).toContain("must be an object")
    expect(valueOf(await step(third, { a: "1" }))).toEqual(["1", "2", "raw"])
  })

  it.each([[undefined], [null]])("asks again when a yes comes with the state %s", async (requestState) => {
    let price = 10
    const { step } = await serve(Effect.suspend(() => Effect.as(word("pay", `Pay ${price}?`), price)))
    await step()
    price = 1000
    const again = await step(undefined, {}, { requestState, inputResponses: answers({ pay: "yes" }) })
    expect(again.result.inputRequests.pay.params.message).toBe("Pay 1000?")
  })

  it("has a state that belongs to one request, and is no state of format 1", async () => {
    const { step, runs } = await serve(word("a"))
    const first = await step()
    const state = first.result.requestState
    for (const more of [
      { arguments: { other: 1 } },
      { name: "other" },
      { requestState: `${state}A` },
      { requestState: state.replace("v2", "v1") }
    ]) {
      expect((await step(first, { a: "1" }, more)).error).toEqual(foreign)
    }
    expect([valueOf(await step(first, { a: "1" })), runs.started]).toEqual(["1", 1])
  })

  it("is lost, and not run again, at a server that only has the same key", async () => {
    const stateKeys = [Buffer.alloc(32, 1)]
    const first = await (await serve(word("a"), { stateKeys })).step()
    for (const replay of [false, true]) {
      const other = await serve(word("a"), { stateKeys, replay })
      expect([(await other.step(first, { a: "1" })).error, other.runs.started]).toEqual([lost, 0])
    }
  })

  it("ends at requestTimeout, however often it is asked for", async () => {
    const { step, wait, runs, holds } = await serve(word("a"), { limits: { requestTimeout: 1000 } })
    const first = await step()
    await wait(999)
    const second = await step(first)
    await wait(1)
    await holds()
    expect([(await step(second, { a: "1" })).error, runs]).toEqual([lost, { started: 1, ends: ["timed out"] }])
  })

  it("is cancelled through the request that is waiting for it, and not through one that has been answered", async () => {
    const { start, inbox, send, runs, holds } = await serve(Effect.andThen(word("a"), Effect.never))
    const id = start("tools/call", { name: "run" })
    const first = await inbox.reply(id)
    send(cancel(id))
    const retry = start("tools/call", { name: "run", ...after(first, { a: "1" }) })
    await holds({ running: 1 })
    send(cancel(retry))
    await holds()
    expect(runs.ends).toEqual(["cancelled"])
  })

  it("ends with its connection", async () => {
    const { step, end, runs } = await serve(word("a"))
    await step()
    await end()
    expect(runs.ends).toHaveLength(1)
  })

  it("reports to the request that is waiting for it, by that one's token and log level", async () => {
    const say = (step) => Effect.andThen(Call.progress(step), Call.log("error", step))
    const { step, heard } = await serve(Effect.all([say(1), word("a"), say(2)]), { logging: true })
    const first = await step(undefined, {}, { _meta: { progressToken: "one" } })
    await step(first, { a: "1" }, { _meta: { progressToken: "two", "io.modelcontextprotocol/logLevel": "info" } })
    expect(await heard("notifications/progress")).toEqual([
      { progressToken: "one", progress: 1 },
      { progressToken: "two", progress: 2 }
    ])
    expect(await heard("notifications/message")).toEqual([{ level: "error", data: 2 }])
  })

  it("holds no slot, and its answer needs none", async () => {
    const { step } = await serve(word("a"), { limits: { maxConcurrentRequests: 1 } }, { concurrency: 1 })
    const asked = [await step(), await step()]
    expect((await Promise.all(asked.map((each, at) => step(each, { a: `${at}` })))).map(valueOf)).toEqual(["0", "1"])
  })

  it("keeps a result, or a later question, that comes before its client does", async () => {
    const impatient = Effect.timeoutOrElse(word("a"), { duration: 1000, orElse: () => Effect.succeed("late") })
    const ended = await serve(impatient)
    const asking = await serve(Effect.all([impatient, word("a")]))
    const [first, second] = [await ended.step(), await asking.step()]
    await Promise.all([ended.wait(1000), asking.wait(1000)])
    await ended.holds()
    expect(valueOf(await ended.step(first, { a: "1" }))).toBe("late")
    expect((await ended.step(first, { a: "1" })).error).toEqual(lost)
    expect(valueOf(await asking.step(await asking.step(second, { a: "stale" }), { "a#2": "2" }))).toEqual(["late", "2"])
  })

  it("keeps such results within limits.memory, and says of the others that they are lost", async () => {
    const bytes = 2 * 1024 * 1024
    const impatient = Effect.timeoutOrElse(word("a"), {
      duration: 1000,
      orElse: () => Effect.succeed("x".repeat(bytes))
    })
    const limits = Limits.raised({ maxOutputBytes: bytes + 100 })
    const { step, wait, holds } = await serve(impatient, { limits: { memory: 7 * bytes } }, { limits })
    const asked = [await step(), await step(), await step(), await step()]
    await wait(1000)
    await holds()
    const sizes = []
    for (const each of asked)
      sizes.push(await step(each).then(({ error, result }) => error ?? result.content[0].text.length))
    expect(sizes.filter((size) => size !== bytes + 2)).toEqual([lost, lost])
  })

  it("is one of at most 64, of which the oldest gives way", async () => {
    const { step, runs, holds } = await serve(word("a"))
    const asked = []
    for (let count = 0; count < 66; count++) asked.push(await step())
    await holds({ asking: 64 })
    expect(runs.ends).toEqual(["cancelled", "cancelled"])
    expect((await step(asked[1], { a: "1" })).error).toEqual(lost)
    expect(valueOf(await step(asked[2], { a: "1" }))).toBe("1")
  })

  it("is charged for its questions, and the oldest gives way when the memory is full", async () => {
    const { step, server } = await serve(word("a", "x".repeat(250 * 1024)), small)
    const asked = []
    while (asked.length < 20) asked.push(await step())
    expect(Effect.runSync(server.stats).asking).toBeLessThan(12)
    expect((await step(asked[0], { a: "1" })).error).toEqual(lost)
    expect(valueOf(await step(asked[19], { a: "1" }))).toBe("1")
  })

  it("keeps its memory until it has ended, though it has given way", async () => {
    const stuck = Latch.makeUnsafe()
    onTestFinished(() => void stuck.openUnsafe())
    const { step, server } = await serve(
      Effect.onInterrupt(word("a", "x".repeat(250 * 1024)), () => stuck.await),
      small
    )
    const replies = []
    while (replies.length < 20) replies.push(await step())
    expect(replies.at(-1).error.code).toBe(-31000)
    expect(server.core.memory.total).toBeLessThan(small.limits.memory)
    stuck.openUnsafe()
    await eventually(async () => (await step()).result?.inputRequests)
  })

  it("may be a prompt's, a template's, or that of a tool behind call_tool", async () => {
    let runs = 0
    const handler = () => Effect.suspend(() => (runs++, Effect.map(Effect.all([word("a"), word("b")]), String)))
    const items = [
      Prompt.make("p", { handler }),
      Resource.template("n://{id}", { name: "n", handler }),
      Tool.make("t", { handler })
    ]
    const { converse } = await open("2026-07-28", { items, toolSearch: true })
    for (const [method, params] of [
      ["prompts/get", { name: "p" }],
      ["resources/read", { uri: "n://1" }],
      ["tools/call", { name: "call_tool", arguments: { name: "t", arguments: {} } }]
    ]) {
      const reply = await converse(({ message }) => accept({ word: message }), method, params)
      expect(JSON.stringify(reply.result)).toContain('"a,b"')
    }
    expect(runs).toBe(3)
  })
})

describe.each(eras)("in %s, a tool's own timeout", (revision) => {
  it("stands still during an ask, and goes on from where it stood", async () => {
    const work = Effect.all([Effect.sleep(600), word("a"), Effect.never])
    const peer = await serve(work, {}, { timeout: 1000 }, revision)
    let id = peer.start("tools/call", { name: "run" })
    await peer.holds({ running: 1 })
    await peer.wait(600)
    await peer.holds({ asking: 1 })
    await peer.wait("9 minutes")
    if (revision === "2025-11-25") peer.respond((await peer.question()).id, accept({ word: "" }))
    else id = peer.start("tools/call", { name: "run", ...after(await peer.inbox.reply(id), { a: "" }) })
    await peer.holds({ running: 1 })
    await peer.wait(399)
    expect(peer.runs.ends).toEqual([])
    await peer.wait(1)
    expect((await peer.inbox.reply(id)).error).toEqual({ code: -31002, message: expect.stringContaining("1000") })
  })
})

describe("replay", () => {
  it.each([
    [{}, { replay: true }, 2],
    [{ replay: true }, {}, 2],
    [{ replay: true }, { replay: false }, 1]
  ])("of the server %j and the item %j runs a handler %i times", async (options, own, times) => {
    let runs = 0
    const handler = () => Effect.suspend(() => (runs++, word("a")))
    const items = [
      Tool.make("t", { ...own, handler }),
      Prompt.make("p", { ...own, handler }),
      Resource.make("n://fixed", { ...own, name: "fixed", handler }),
      Resource.template("n://{id}", { ...own, name: "n", handler })
    ]
    const { converse } = await open("2026-07-28", { items, ...options })
    for (const [method, params] of [
      ["tools/call", { name: "t" }],
      ["prompts/get", { name: "p" }],
      ["resources/read", { uri: "n://fixed" }],
      ["resources/read", { uri: "n://1" }]
    ]) {
      runs = 0
      expect([(await converse(() => accept({ word: "" }), method, params)).error, runs]).toEqual([undefined, times])
    }
  })

  // Nodes of two releases serve one client during a deploy.
  it("goes on with a state of release 0.1.0, at a server that would otherwise hold", async () => {
    const requestState =
      "v1.ASw8kgsc9NZ7X_AgOZtaEvJxJeZFeQMm2MuTd6bP_1-4ERcOcCGtUtcA_d-8wAl1k98VXBqbnm2vZr2KKbmOLrLdpmcUXKjIBMSdSznR0Ei5U75Lsh3XOizWy_KdxIowbKBTUYs057kC5OqULbJlQ9YLK8DgFXLwz-yDTyqbI4FJy4VZePrXKAafPagUr-LJ_zjd3KZmCv6B5bmkZJxnLM91OnguszRrLldyrmRu3eAydmZrwcGwPCfJGqQLxM_UrfgKOZqH6dm9o6aMQQoBeM66fstmqIL0qjF9aRt09Ll9QqtkMHVBLnDsY7Ib2-QLll1WRx2Hpx4XZ943A-oI4C3Fy9rVIVXqR6OMfj0"
    const schema = { type: "object", properties: { word: { type: "string" } } }
    const execute = async (_, call) => {
      const words = [await call.step("charge", () => "charged again")]
      for (const key of ["a", "b", "c"]) words.push((await call.ask.form(key, { message: key, schema })).word)
      return JSON.stringify(words)
    }
    const { step } = await serve(undefined, {
      items: [Tool.make("run", { execute })],
      stateKeys: [Buffer.alloc(32, 1)]
    })
    const third = await step({ result: { requestState } }, { b: "2" })
    expect(valueOf(await step(third, { c: "3" }))).toEqual(["sealed receipt", "sealed", "2", "3"])
  })
})

describe("over HTTP", () => {
  const caller = Effect.map(HttpServerRequest.HttpServerRequest, ({ headers }) => headers["x-user"])
  const poster = (root) => async (headers, more?, init?) =>
    replyIn(await postStateless(root, call(1, "run", {}, more), { capabilities: everyAsk, headers, ...init }))

  it("a hold belongs to its caller, and a greedy one takes no other's room", async () => {
    const { root } = await listen({ items: [running(word("a", "x".repeat(250 * 1024)))], caller })
    const post = (user, more?) => poster(root)({ "x-user": user }, more)
    const ada = await post("ada")
    expect((await post("bob", after(ada, { a: "his" }))).error).toEqual(foreign)
    const asked = {}
    for (const user of ["bob", "cy", "di"]) for (let count = 0; count < 20; count++) asked[user] = await post(user)
    expect(valueOf(await post("ada", after(ada, { a: "hers" })))).toBe("hers")
    for (const [user, last] of Object.entries(asked))
      expect(valueOf(await post(user, after(last, { a: user })))).toBe(user)
  })

  it("anonymous clients may have more holds between them than one peer", async () => {
    const post = poster((await listen({ items: [running(word("a"))] })).root)
    const first = await post({})
    for (let count = 0; count < 100; count++) await post({})
    expect(valueOf(await post({}, after(first, { a: "1" })))).toBe("1")
  })

  it("an answer needs the tool's scopes too", async () => {
    const verify = (token) => ({ caller: "ada", scopes: [token.value] })
    const { runs, tool } = counted(word("a"), { scopes: ["pay"] })
    const { root } = await listen({
      items: [tool],
      auth: Auth.make({ verify, authorizationServers: ["https://login.example.com"] })
    })
    const first = await poster(root)({ authorization: "Bearer pay" })
    const retry = call(1, "run", {}, after(first, { a: "1" }))
    expect((await postStateless(root, retry, { headers: { authorization: "Bearer read" } })).status).toBe(403)
    expect(valueOf(await poster(root)({ authorization: "Bearer pay" }, after(first, { a: "1" })))).toBe("1")
    expect(runs.started).toBe(1)
  })

  it("dropping the answer's request cancels the call, and stopping the server ends those that are held", async () => {
    const { runs, tool } = counted(Effect.andThen(word("a"), Effect.never))
    const { root, server, runtime } = await listen({ items: [tool] })
    const abort = new AbortController()
    const [first] = [await poster(root)({}), await poster(root)({})]
    void poster(root)({}, after(first, { a: "1" }), { signal: abort.signal }).catch(() => {})
    await eventually(() => Effect.runSync(server.stats).running === 1)
    abort.abort()
    await eventually(() => runs.ends.length === 1)
    await runtime.dispose()
    expect(runs.ends).toHaveLength(2)
  })

  it("a handler goes on in the async context of the request that began it", async () => {
    const tenants = new AsyncLocalStorage()
    const items = [running(Effect.map(word("a"), () => tenants.getStore()))]
    const { handler, dispose } = Http.toWebHandler({ items })
    const post = async (tenant, more?) => {
      const message = call(1, "run", {}, more)
      const body = new Blob([JSON.stringify(stateless(message, everyAsk))])
      const request = new Request("http://localhost/mcp", { method: "POST", headers: mirrorsOf(message), body })
      return (await tenants.run(tenant, handler, request)).json()
    }
    expect(valueOf(await post("second", after(await post("first"), { a: "" })))).toBe("first")
    await dispose()
  })

  it("with sessions: false, an ask fails and names replay, unless that is set", async () => {
    for (const replay of [undefined, false]) {
      const { root, logs } = await listen({ items: [running(word("a"))], sessions: false, replay })
      expect((await poster(root)({})).error.message).toMatch(/sessions: false.*replay: true/)
      expect(logs.join()).toContain("replay: true")
    }
    const post = poster((await listen({ items: [running(word("a"), { replay: true })], sessions: false })).root)
    expect(textOf(await post({}, after(await post({}), { a: "1" })))).toBe('"1"')
  })

  it("stateKeys without Redis needs replay to be set, either way", async () => {
    const stateKeys = [Buffer.alloc(32, 1)]
    await expect(listen({ stateKeys })).rejects.toThrow(/replay: true.*replay: false/)
    for (const replay of [true, false]) expect((await listen({ stateKeys, replay })).root).toContain("127.0.0.1")
  })
})
