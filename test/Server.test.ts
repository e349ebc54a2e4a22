import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schema from "effect/Schema"
import * as Sink from "effect/Sink"
import * as Stream from "effect/Stream"
import { describe, expect, it } from "vitest"
import * as Server from "../src/Server.ts"
import * as Tool from "../src/Tool.ts"
import { connect } from "./support/memory.ts"
import { fill, maxIdBytes } from "./support/stages.ts"
import { call, eventually, Inbox, initialize, request, revisions, stateless, textOf } from "./support/wire.ts"

const blob = Tool.make("blob", {
  input: Schema.Struct({ bytes: Schema.Int }),
  handler: ({ bytes }) => Effect.succeed(fill(bytes, "雷"))
})

const linesOf = (...messages) => Stream.make(Buffer.from(messages.map((each) => `${JSON.stringify(each)}\n`).join("")))
const into = (inbox: Inbox) => Sink.forEach((chunk: Uint8Array) => Effect.sync(() => inbox.feed(chunk)))

/** A server with a tool that never finishes, and a record of what has been stopped. */
const make = async () => {
  const events: Array<string> = []
  const note = (event: string) => Effect.sync(() => void events.push(event))
  const hang = Tool.make("hang", { handler: () => Effect.onInterrupt(Effect.never, () => note("handler")) })
  const server = await Effect.runPromise(Server.make({ items: [blob, hang] }))
  const running = (count: number) => eventually(() => Effect.runSync(server.stats).running === count)
  const serveAll = async (...messages) => {
    const inbox = new Inbox()
    await Effect.runPromise(server.serve({ input: linesOf(...messages), output: into(inbox) }))
    return inbox.messages
  }
  return { server, events, note, running, serveAll }
}

describe("the largest reply", () => {
  const longest = { name: fill(320 - '{"name":"","version":"1"}'.length, "雷"), version: "1" }

  it.each(revisions)("fits a frame in %s: a result, an id and an identity at their bounds", async (revision) => {
    const peer = await connect({ ...longest, items: [blob] })
    const spoken = revision === "2026-07-28" ? stateless : (message) => message
    if (spoken !== stateless) await peer.ask(initialize(revision))
    const id = fill(maxIdBytes - 2, "雷")
    const bytes = 262_144 - '{"content":[{"type":"text","text":""}]}'.length

    expect(Buffer.byteLength(textOf(await peer.ask(spoken(call(id, "blob", { bytes })))))).toBe(bytes)
    expect(Buffer.byteLength(peer.inbox.lines.at(-1))).toBeLessThanOrEqual(266_240)
    const { error } = await peer.ask(spoken(call(id, "blob", { bytes: bytes + 1 })))
    expect(error.message).toContain("maxOutputBytes (262144)")
  })

  it("cannot be given a longer identity", async () => {
    const error = await Effect.runPromise(Effect.flip(Server.make({ ...longest, version: "10" })))
    expect(error).toMatchObject({ _tag: "InvalidConfig", field: "name" })
  })
})

describe("serve", () => {
  it("interrupts its handlers and releases both ends when it is interrupted in a blocked read", async () => {
    const { server, events, note, running } = await make()
    const inbox = new Inbox()
    const input = Stream.ensuring(Stream.concat(linesOf(call(1, "hang")), Stream.never), note("input"))
    const fiber = Effect.runFork(server.serve({ input, output: Sink.ensuring(into(inbox), note("output")) }))
    await running(1)
    await Effect.runPromise(Fiber.interrupt(fiber))
    expect(events.sort()).toEqual(["handler", "input", "output"])
    expect(inbox.lines).toEqual([])
  })

  it("does so in a blocked write too, with requests running and waiting", async () => {
    const { server, events, note, running } = await make()
    const hangs = Array.from({ length: 10 }, (_, id) => call(id, "hang"))
    const input = Stream.ensuring(
      Stream.concat(linesOf(request("ping", "ping"), ...hangs), Stream.never),
      note("input")
    )
    const blocked = Effect.onInterrupt(Effect.never, () => note("output"))
    const fiber = Effect.runFork(
      server.serve({ input, output: Sink.forEach(() => Effect.andThen(note("write"), blocked)) })
    )
    await running(8)
    await eventually(() => events.includes("write"))
    await Effect.runPromise(Fiber.interrupt(fiber))
    expect(events.sort()).toEqual([...Array(8).fill("handler"), "input", "output", "write"])
    expect(Effect.runSync(server.stats)).toEqual({ running: 0, waiting: 0, asking: 0, listening: 0 })
  })

  it("fails with the error of its output, and stops the rest", async () => {
    const { server, events, note } = await make()
    const input = Stream.concat(linesOf(call(1, "hang"), call(2, "blob", { bytes: 1 })), Stream.never)
    const output = Sink.forEach(() => Effect.fail("disk full"))
    const served = server.serve({ input: Stream.ensuring(input, note("input")), output })
    expect(await Effect.runPromise(Effect.flip(served))).toBe("disk full")
    expect(events.sort()).toEqual(["handler", "input"])
  })

  it("runs again, knowing nothing of the last connection", async () => {
    const { server, running, serveAll } = await make()
    const input = Stream.concat(linesOf(initialize("2024-11-05"), call(1, "hang")), Stream.never)
    const first = Effect.runFork(server.serve({ input, output: Sink.drain }))
    await running(1)
    await Effect.runPromise(Fiber.interrupt(first))

    // In 2024-11-05 a missing argument is an error, not a result.
    expect(await serveAll(call(1, "blob", {}))).toMatchObject([{ id: 1, result: { isError: true } }])
  })

  it("gives each of two connections its own slots and ids", async () => {
    const { server, running, serveAll } = await make()
    const hangs = Array.from({ length: 8 }, (_, id) => call(id, "hang"))
    const busy = Effect.runFork(
      server.serve({ input: Stream.concat(linesOf(...hangs), Stream.never), output: Sink.drain })
    )
    await running(8)
    expect((await serveAll(call(0, "blob", { bytes: 1 }))).map(textOf)).toEqual(["x"])
    await Effect.runPromise(Fiber.interrupt(busy))
  })

  it("completes `done` when its connection has ended", async () => {
    const peer = await connect({ items: [blob] })
    const done = peer.runtime.runFork(peer.server.done)
    await peer.ask(request(1, "ping"))
    expect(done.pollUnsafe()).toBeUndefined()
    await peer.end()
    await eventually(() => done.pollUnsafe()?._tag === "Success")
  })
})
