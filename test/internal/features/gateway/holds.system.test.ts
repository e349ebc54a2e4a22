import * as TestClock from "effect/testing/TestClock"
import { expect, test } from "vitest"
import { maxAsks } from "../../../../src/internal/base/bounds.ts"
import { older, personal, through } from "../../../support/gateway.ts"
import { postStateless, readEvents, replyIn } from "../../../support/http.ts"
import { accept, everyAsk, valueOf } from "../../../support/peer.ts"
import { startHttp } from "../../../support/process.ts"
import { fixture } from "../../../support/programs.ts"
import { describeRedis, ownRedis } from "../../../support/redis.ts"
import { call, eventually } from "../../../support/wire.ts"

const newest = "2026-07-28"
const answering = ({ result: { inputRequests, requestState } }, name = "Ada") => ({
  requestState,
  inputResponses: Object.fromEntries(Object.keys(inputRequests).map((key) => [key, accept({ name })]))
})
const lost = "The call that asked this has ended, or has had its answer. It may have taken effect, and was not repeated"

test("a held call counts as an ask, takes its answer once, and is never run twice", async () => {
  const peer = await through(newest, older(), { rateLimit: { limit: 2, window: "1 hour" } })
  const args = { tag: "t", times: 3 }
  let reply = await peer.call("chat", args)
  const first = answering(reply)
  await peer.holds({ asking: 1 })
  expect((await peer.call("chat", { tag: "other" }, first)).error.message).toContain("requestState")
  for (const name of ["a", "b", "c"]) reply = await peer.call("chat", args, answering(reply, name))
  expect(valueOf(reply)).toEqual(["a", "b", "c"])
  expect((await peer.call("chat", args, first)).error.message).toBe(lost)
  expect((await peer.value("seen")).calls).toEqual(["chat", "seen"])
  await peer.holds()
})

test.each([
  [undefined, "input_required"],
  [true, "complete"]
])("with replay: %s, an answer with no state gives a result that is %s", async (replay, resultType) => {
  const peer = await through(newest, await personal("stdio", newest), { replay })
  const inputResponses = { name: accept({ name: "yes" }) }
  expect((await peer.call("chat", { tag: "pay", asks: true }, { inputResponses })).result.resultType).toBe(resultType)
})

test("a retry with no answer is asked again", async () => {
  const peer = await through(newest, older())
  const { result } = await peer.call("chat", { tag: "t" })
  const again = await peer.call("chat", { tag: "t" }, { requestState: result.requestState })
  expect(again.result.inputRequests).toEqual(result.inputRequests)
  expect(valueOf(await peer.call("chat", { tag: "t" }, answering(again)))).toEqual(["Ada"])
})

test("a hold ends at the timeout, and its call is cancelled", async () => {
  const peer = await through(newest, older(), {}, {}, { services: TestClock.layer() })
  const asked = await peer.call("chat", { tag: "t" })
  await peer.holds({ asking: 1 })
  await peer.runtime.runPromise(TestClock.adjust("10 minutes"))
  await peer.holds()
  expect((await peer.call("chat", { tag: "t" }, answering(asked))).error.message).toBe(lost)
  expect(await peer.value("seen")).toMatchObject({ cancelled: 1, calls: ["chat", "seen"] })
})

test("a result, or a crash, that comes during a hold waits for the client", async () => {
  const peer = await through(newest, older())
  const quick = await peer.call("impatient", { bytes: 2 })
  await peer.call("release")
  await peer.call("seen")
  expect(valueOf(await peer.call("impatient", { bytes: 2 }, answering(quick)))).toBe("xx")
  const asked = await peer.call("chat", { tag: "t" })
  await peer.call("crash")
  expect((await peer.call("chat", { tag: "t" }, answering(asked))).error.message).toContain("was not repeated")
})

test("a hold that gives way to a newer one is cancelled at its upstream", async () => {
  const peer = await through(newest, older())
  for (let count = 0; count <= maxAsks; count++)
    expect((await peer.call("chat", { tag: "t" })).result.requestState).toBeDefined()
  await peer.holds({ asking: maxAsks })
  expect((await peer.value("seen")).cancelled).toBe(1)
})

test("one upstream has a bounded number of open questions", async () => {
  const peer = await through(newest, older())
  const args = { count: maxAsks }
  for (let calls = 0; calls < 4; calls++) {
    // A question that is still on its way would be taken for the next call's, so each call is retried until it has them all.
    let { result } = await peer.call("barrage", args)
    while (Object.keys(result.inputRequests).length < maxAsks)
      ({ result } = await peer.call("barrage", args, { requestState: result.requestState }))
  }
  expect((await peer.value("seen")).answers).toEqual([])
  expect(valueOf(await peer.call("chat", { tag: "t" }))[0]).toContain("(256)")
})

describeRedis("a held call on another node", () => {
  const cluster = async () => {
    const env = { TARGET: JSON.stringify(older()), REDIS_URL: (await ownRedis()).url }
    return Promise.all([1, 2].map(() => startHttp([fixture("gateway")], { env })))
  }
  const post = ({ root }, name, args, more, init) =>
    postStateless(root, call(1, name, args, more), { capabilities: everyAsk, ...init })
  const ask = async (...given) => replyIn(await post(...given))

  test("is reached over the bus, with its progress and its cancel", async () => {
    const [a, b] = await cluster()
    const args = { tag: "t", times: 2 }
    const _meta = { progressToken: 1 }
    const first = await ask(a, "chat", args, { _meta })
    const { inbox } = readEvents(await post(b, "chat", args, { _meta, ...answering(first, "one") }))
    expect((await inbox.notice("notifications/progress")).params.progress).toBe(2)
    expect(valueOf(await ask(b, "chat", args, answering(await inbox.reply(1), "two")))).toEqual(["one", "two"])
    expect((await ask(b, "chat", args, answering(first))).error.message).toBe(lost)
    expect(valueOf(await ask(b, "seen")).calls).toEqual(["seen"])

    const slow = { tag: "t", linger: true }
    const abort = new AbortController()
    void post(b, "chat", slow, answering(await ask(a, "chat", slow)), { signal: abort.signal }).catch(() => {})
    await eventually(async () => valueOf(await ask(a, "seen")).answers.length === 3)
    abort.abort()
    await eventually(async () => valueOf(await ask(a, "seen")).cancelled === 1)
  })
})
