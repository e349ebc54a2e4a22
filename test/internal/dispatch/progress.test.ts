import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Sink from "effect/Sink"
import * as Stream from "effect/Stream"
import { describe, expect, it } from "vitest"
import * as Call from "../../../src/Call.ts"
import * as Server from "../../../src/Server.ts"
import * as Tool from "../../../src/Tool.ts"
import { quiet, range } from "../../support/dispatch.ts"
import { connect } from "../../support/memory.ts"
import { call, cancel, eventually, Inbox, request } from "../../support/wire.ts"

const reportAll = (values: Array<number>) => Effect.forEach(values, (value) => Call.progress(value), { discard: true })
const toolOf = (work) => ({ items: [Tool.make("work", { handler: () => Effect.as(work, "done") })] })
const tracked = (progressToken) => call(1, "work", {}, { _meta: { progressToken } })
const progressIn = ({ messages }) => messages.flatMap(({ params }) => params?.progress ?? [])

describe("progress", () => {
  it("only rises, and comes before the reply", async () => {
    const peer = await connect(toolOf(reportAll([0, 2, 1, 2, Number.NaN, Number.POSITIVE_INFINITY, 2.5])))
    const reply = await peer.ask(tracked("t"))
    expect(progressIn(peer.inbox)).toEqual([0, 2, 2.5])
    expect(peer.inbox.messages.at(-1)).toBe(reply)
  })

  it.each(["0", '""', '"7"', "1790000000000000123"])("echoes the token %s to the letter", async (token) => {
    const peer = await connect(toolOf(Call.progress(1, { total: 2, message: "half" })))
    peer.send(JSON.stringify(tracked("TOKEN")).replace('"TOKEN"', token))
    await peer.inbox.reply(1)
    expect(peer.inbox.lines[0]).toContain(`{"progressToken":${token},"progress":1,"total":2,"message":"half"}`)
  })

  it.each([undefined, null, true, 1.5, {}])("is not sent for the token %j", async (token) => {
    const peer = await connect(toolOf(reportAll([1])))
    expect([await peer.ask(tracked(token))]).toEqual(peer.inbox.messages)
  })

  it.each([
    ["reply", Effect.void],
    ["cancel", Effect.never]
  ])("is not sent after the %s, by a fiber that the handler left", async (_, rest) => {
    const late = Latch.makeUnsafe()
    const left = Effect.forkDetach(late.whenOpen(Call.progress(2)))
    const peer = await connect(toolOf(Effect.all([left, Call.progress(1), rest])))
    peer.send(tracked("t"))
    await peer.inbox.notice("notifications/progress")
    peer.send(cancel(1))
    await peer.ask(request(2, "ping"))
    late.openUnsafe()
    await quiet()
    await peer.end()
    expect(progressIn(peer.inbox)).toEqual([1])
  })

  it("coalesces for a client that does not read, which then gets the latest value", async () => {
    const [reported, reading, finish] = range(3).map(() => Latch.makeUnsafe())
    const server = await Effect.runPromise(
      Server.make(toolOf(Effect.all([reportAll(range(50_000)), reported.open, finish.await])))
    )
    const inbox = new Inbox()
    const input = Stream.make(Buffer.from(JSON.stringify(tracked("t"))))
    const output = Sink.forEach((chunk) => reading.whenOpen(Effect.sync(() => inbox.feed(chunk))))
    const served = Effect.runPromise(server.serve({ input, output }))
    await Effect.runPromise(Effect.andThen(reported.await, reading.open))
    await eventually(() => inbox.messages.at(-1)?.params.progress === 49_999)
    finish.openUnsafe()
    await served

    const values = progressIn(inbox)
    expect(values).toEqual(values.toSorted((a, b) => a - b))
    expect(inbox.lines.slice(0, -3).join("").length).toBeLessThan(1024 * 1024)
  })
})
