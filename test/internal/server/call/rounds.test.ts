import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as TestClock from "effect/testing/TestClock"
import { describe, expect, it } from "vitest"
import * as Ask from "../../../../src/Ask.ts"
import * as Call from "../../../../src/Call.ts"
import * as Prompt from "../../../../src/Prompt.ts"
import * as Tool from "../../../../src/Tool.ts"
import { listen, postStateless } from "../../../support/http.ts"
import { accept, everyAsk, open, running, valueOf } from "../../../support/peer.ts"
import { call } from "../../../support/wire.ts"

const word = (key, message = key) =>
  Effect.map(Ask.form(key, { message, schema: Schema.Struct({ word: Schema.String }) }), (answer) => answer.word)
const answers = (words) => Object.fromEntries(Object.entries(words).map(([key, each]) => [key, accept({ word: each })]))
const keysOf = ({ result }) => Object.keys(result.inputRequests)
const foreign = { code: -32602, message: "The requestState is not one that this server gave for this request" }

const serve = async (effect, options = {}) => {
  const peer = await open(
    "2026-07-28",
    { items: [running(effect)], replay: true, ...options },
    { services: TestClock.layer() }
  )
  /** Calls the tool, with the state of the `previous` reply if there is one. */
  const step = (previous?, words = {}, more = {}) =>
    peer.request("tools/call", {
      name: "run",
      ...(previous && { requestState: previous.result.requestState, inputResponses: answers(words) }),
      ...more
    })
  return { ...peer, step }
}

describe("a round", () => {
  it("carries all the concurrent asks, also one whose schema takes time to compile", async () => {
    const raw = Ask.form("raw", { message: "", schema: { type: "object", properties: {} } })
    const nested = Effect.all([word("b"), Ask.roots("c")], { concurrency: 2 })
    const { step } = await serve(Effect.all([word("a"), raw, nested], { concurrency: 3 }))
    expect(keysOf(await step()).sort()).toEqual(["a", "b", "c", "raw"])
  })

  it("gives each question a key of its own", async () => {
    const { step } = await serve(Effect.all([word("a"), word("a"), word("a#2")], { concurrency: 3 }))
    expect(keysOf(await step())).toEqual(["a", "a#2", "a#2#2"])
  })

  it("runs the handler again from the top, unwinds it each time, and holds nothing in between", async () => {
    const runs = []
    const record = Effect.map(Call.Call, ({ round, interruption }) => runs.push([round, interruption]))
    const { step, holds } = await serve(Effect.ensuring(Effect.all([word("a"), word("b")]), record))
    const second = await step(await step(), { a: "hunter2" })
    await holds()
    expect(Buffer.from(second.result.requestState.slice(3), "base64url").includes("hunter2")).toBe(false)
    expect(valueOf(await step(second, { b: "2" }))).toEqual(["hunter2", "2"])
    expect(runs).toEqual([
      [0, "suspended"],
      [1, "suspended"],
      [2, undefined]
    ])
  })

  it("asks again for just what was left unanswered", async () => {
    const { step } = await serve(Effect.all([word("a"), word("b")], { concurrency: 2 }))
    const second = await step(await step(), { b: "2", unknown: "x" })
    expect(keysOf(second)).toEqual(["a"])
    expect(valueOf(await step(second, { a: "1" }))).toEqual(["1", "2"])
  })

  it("lets no answer be revised, or given before its question", async () => {
    const { step } = await serve(Effect.all([word("a"), word("b")]))
    const second = await step(await step(), { a: "1", b: "early" })
    expect(valueOf(await step(second, { a: "revised", b: "2" }))).toEqual(["1", "2"])
  })

  it("asks a changed question again", async () => {
    let price = 5
    const { step } = await serve(Effect.suspend(() => word("pay", `Pay ${price}?`)))
    const first = await step()
    price = 500
    const second = await step(first, { pay: "to 5" })
    expect(second.result.inputRequests.pay.params.message).toBe("Pay 500?")
    expect(valueOf(await step(second, { pay: "to 500" }))).toBe("to 500")
  })

  it("keeps the answer to an ask that this run has not reached", async () => {
    const slow = Effect.flatMap(Call.Call, ({ round }) => (round === 1 ? Effect.never : word("slow")))
    const { step } = await serve(Effect.all([slow, word("a")], { concurrency: 2 }))
    const second = await step(await step(), { slow: "1" })
    expect(valueOf(await step(second, { a: "2" }))).toEqual(["1", "2"])
  })

  it("suspends under a timeout, which each run starts afresh", async () => {
    const { step, runtime } = await serve(Effect.timeout(word("a"), 1000))
    const first = await step()
    await runtime.runPromise(TestClock.adjust(5000))
    expect(valueOf(await step(first, { a: "1" }))).toBe("1")
  })

  it("leaves out an ask that the handler has given up", async () => {
    const { step } = await serve(Effect.andThen(Effect.raceFirst(word("lost"), Effect.void), word("a")))
    expect(keysOf(await step())).toEqual(["a"])
  })

  it("takes answers that come with no state", async () => {
    const { step } = await serve(word("a"))
    expect(valueOf(await step(undefined, {}, { inputResponses: answers({ a: "1" }) }))).toBe("1")
    expect((await step(undefined, {}, { inputResponses: [] })).error.code).toBe(-32602)
  })

  it("counts the answers that it carries towards maxOutputBytes", async () => {
    const { step } = await serve(Effect.all([word("a"), word("b")]), { limits: { maxOutputBytes: 1000 } })
    expect((await step(await step(), { a: "x".repeat(1000) })).error.message).toContain("maxOutputBytes")
  })
})

describe("requestState", () => {
  it("is refused when it has been altered, before the handler runs", async () => {
    let runs = 0
    const { step } = await serve(Effect.suspend(() => word("a", `${runs++}`)))
    const first = await step()
    const state = first.result.requestState
    for (const requestState of [`${state}A`, state.slice(0, -4), state.replace("v1", "v2"), "", 7, {}]) {
      expect((await step(first, { a: "1" }, { requestState })).error).toEqual(foreign)
    }
    expect(runs).toBe(1)
  })

  it("lasts exactly an hour", async () => {
    const { step, runtime } = await serve(word("a"))
    const first = await step()
    await runtime.runPromise(TestClock.adjust("1 hour"))
    expect(valueOf(await step(first, { a: "1" }))).toBe("1")
    await runtime.runPromise(TestClock.adjust(1))
    expect((await step(first, { a: "1" })).error).toEqual({ code: -32602, message: expect.stringContaining("expired") })
  })

  it("belongs to one method, name and arguments, in whatever order their keys come", async () => {
    const handler = () => word("a")
    const items = [running(word("a")), Tool.make("other", { handler }), Prompt.make("run", { handler })]
    const { step, request } = await serve(undefined, { items })
    const own = { name: "run", arguments: { x: "1", y: "2" } }
    const first = await step(undefined, {}, own)
    expect((await step(first, { a: "1" }, { ...own, name: "other" })).error).toEqual(foreign)
    expect((await step(first, { a: "1" }, { arguments: { x: "1", y: "3" } })).error).toEqual(foreign)
    expect((await request("prompts/get", { ...own, requestState: first.result.requestState })).error).toEqual(foreign)
    expect(valueOf(await step(first, { a: "1" }, { arguments: { y: "2", x: "1" } }))).toBe("1")
  })

  it("belongs to one caller", async () => {
    let who = "first"
    const { root } = await listen({ items: [running(word("a"))], replay: true, caller: Effect.sync(() => who) })
    const post = async (more?) =>
      (await postStateless(root, call(1, "run", {}, more), { capabilities: everyAsk })).json()
    const retry = { requestState: (await post()).result.requestState, inputResponses: answers({ a: "1" }) }
    expect(valueOf(await post(retry))).toBe("1")
    who = "second"
    expect((await post(retry)).error).toEqual(foreign)
  })

  const [oldKey, newKey] = [1, 2].map((byte) => Buffer.alloc(32, byte))

  it.each([
    ["the same key as base64", [oldKey], [oldKey.toString("base64")], true],
    ["a new key before the old", [oldKey], [newKey, oldKey], true],
    ["the old key dropped", [oldKey], [newKey], false],
    ["only the key that did not seal", [newKey, oldKey], [oldKey], false],
    ["no keys", undefined, undefined, false]
  ])("at another server with %s", async (_, sealing, opening, opens) => {
    const first = await (await serve(word("a"), { stateKeys: sealing })).step()
    const reply = await (await serve(word("a"), { stateKeys: opening })).step(first, { a: "1" })
    expect(reply.error ?? valueOf(reply)).toEqual(opens ? "1" : foreign)
  })

  // Nodes of two releases serve one client during a deploy. If this fails, the format needs a new number.
  it("of format 1 still opens, and its answer still belongs to its question", async () => {
    const requestState =
      "v1.WIjbQp0Bww9KYwBali9NwgqAXka3dr1z4Etu12Ma6FcS8E3HboHVTaUziulsUfiI7Q6H9HLGTFk4y46KjRbSZwU4iqWglOvhg6KCt2mr-uTtWibbvlik5amq0mf_Fuf3YPWDDeNgfGeXo4ZaKBTyxtv_T5O9FCpMOTAiI1BBVEb87qaSCNiVCQiphftaGZjmn1t8u8BcBxX5xBRAeF8Lz-TwWmPgZO0N2S35n02kiljQLjySLQJ7Px4dw8w8ynREq0u01ToFiTjl8aRgMk8Ay_PFe5q2n41KcDPg-ohIUMAzzLQ"
    const { step } = await serve(Effect.all([word("a"), word("b")]), { stateKeys: [oldKey] })
    const reply = await step({ result: { requestState } }, { b: "2" }, { arguments: { id: 7 } })
    expect(valueOf(reply)).toEqual(["sealed", "2"])
  })
})
