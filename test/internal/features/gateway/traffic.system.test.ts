import { setTimeout as sleep } from "node:timers/promises"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { afterEach, expect, test, vi } from "vitest"
import * as Gateway from "../../../../src/Gateway.ts"
import { maxLinesPerSecond, UpstreamLog } from "../../../../src/internal/features/gateway/log.ts"
import { graceMillis, maxCancelled, Traffic } from "../../../../src/internal/features/gateway/traffic.ts"
import { clients } from "../../../support/clients.ts"
import { older, personal, through, visit } from "../../../support/gateway.ts"
import { listen, openSession, postStateless, readEvents, replyIn } from "../../../support/http.ts"
import { captureLogs } from "../../../support/memory.ts"
import { accept, everyAsk, valueOf } from "../../../support/peer.ts"
import { call, cancel, eventually } from "../../../support/wire.ts"
import * as Layer from "effect/Layer"

afterEach(() => void vi.restoreAllMocks())

const refusal = ["The gateway cannot tell which of its clients this request is for"]
const chat = call(1, "chat", { tag: "private" })

test("while another client has a call in flight, or has just cancelled one, a question is refused and a log is ours", async () => {
  const { root, logs } = await listen({ logging: true, items: [Gateway.mount(older())] })
  const [one, other] = await Promise.all([1, 2].map(() => openSession(root, { capabilities: everyAsk })))
  const held = other.post(call(9, "hold"))
  await eventually(async () => valueOf(await one.ask(call(2, "seen"))).calls.includes("hold"))
  expect(valueOf(await one.ask(chat))).toEqual(refusal)
  expect(logs.join("\n")).toContain('"data":"private"')
  await other.post(cancel(9))
  expect(valueOf(await one.ask(chat))).toEqual(refusal)
  expect(await (await held).text()).not.toContain("private")

  const stream = readEvents(await other.post(chat))
  expect((await stream.inbox.notice("elicitation/create")).params.message).toBe("private")
})

test("each anonymous stateless request is a client of its own", async () => {
  const { root } = await listen({ items: [Gateway.mount(older())] })
  const ask = async (message) => replyIn(await postStateless(root, message, { capabilities: everyAsk }))
  expect((await ask(chat)).result.resultType).toBe("input_required")
  expect(valueOf(await ask(chat))).toEqual(refusal)
})

test("an upstream that has asked between calls has no more questions relayed once it is shared", async () => {
  const { root } = await listen({ items: [Gateway.mount(await personal())] })
  const [ada, bob] = await Promise.all(["ada", "bob"].map((name) => visit(clients[3], root, name, false)))
  await ada.value("chat", { tag: "first", asksLate: 20 })
  await sleep(300)
  expect((await ada.value("chat", { tag: "alone", asks: true, asksLate: 200 })).answer).toBe("ada")
  await bob.value("chat", { tag: "bob", pause: 600 })
  expect(bob.notices(/elicitation/)).toEqual([])
})

test("a question moves to another of its client's calls when the one that carried it ends", async () => {
  const peer = await through("2025-11-25", older())
  await peer.names()
  const id = peer.start("tools/call", { name: "chat", arguments: { tag: "t", pause: 300 } })
  peer.start("tools/call", { name: "hold" })
  await peer.question()
  await peer.call("release")
  peer.respond((await peer.question()).id, accept({ name: "again" }))
  expect(valueOf(await peer.inbox.reply(id))).toEqual(["again"])
})

const trafficWith = (cancelled) => {
  const clock = vi.spyOn(performance, "now").mockReturnValue(0)
  const traffic = new Traffic(() => false)
  const replies = []
  const start = (peer) =>
    Effect.runFork(
      traffic.track({ peer, over: Latch.makeUnsafe(), hear: () => true }, (late) => (replies.push(late), Effect.never))
    )
  for (const peer of cancelled) start(peer).interruptUnsafe()
  start("one")
  return { clock, replies, isHeard: () => traffic.hear({}) }
}

test("a cancelled call counts until it is answered, or the grace has ended", () => {
  const waited = trafficWith(["other"])
  waited.clock.mockReturnValue(graceMillis - 1)
  expect(waited.isHeard()).toBe(false)
  waited.clock.mockReturnValue(graceMillis)
  expect(waited.isHeard()).toBe(true)

  const answered = trafficWith(["other"])
  answered.replies[0]()
  expect(answered.isHeard()).toBe(true)
})

test("past the bound on cancelled calls, nobody is taken to be alone", () => {
  expect(trafficWith(Array(maxCancelled).fill("one")).isHeard()).toBe(true)
  expect(trafficWith(Array(maxCancelled + 1).fill("one")).isHeard()).toBe(false)
})

test("what an upstream says is logged on one line, and only so often", async () => {
  vi.spyOn(performance, "now").mockReturnValue(0)
  const logs = []
  const services = await Effect.runPromise(Effect.scoped(Layer.build(captureLogs(logs))))
  const log = new UpstreamLog({ services }, "up")
  for (let line = 0; line < maxLinesPerSecond + 9; line++) log.said(() => "a\nb")
  expect(logs.slice(maxLinesPerSecond - 1)).toEqual(['The upstream "up" a\\nb', expect.stringContaining("dropped")])
})
