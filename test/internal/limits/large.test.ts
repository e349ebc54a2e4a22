/** The budget for one peer's large calls. */
import * as Effect from "effect/Effect"
import { expect, test } from "vitest"
import { argumentsOf, held, MiB, sized } from "../../support/large.ts"
import { open } from "../../support/peer.ts"
import { tool } from "../../support/tools.ts"

/** Three times the frame of such a result is half of 96 MiB, less the 105 times 1 KiB that its request may weigh. */
const half = 16 * MiB - 4096 - 35 * 1024

test.each([
  ["half of the slots", { maxOutputBytes: MiB }, 1024, 4],
  ["as many as weigh 96 MiB", { maxOutputBytes: half }, 1024, 2],
  ["no more than that", { maxOutputBytes: half + 1 }, 1024, 1],
  ["by the size of their requests", { maxInputBytes: MiB }, 400_000, 2],
  ["one of any weight", { maxInputBytes: 2 * MiB }, MiB, 1]
])("large calls run %s, and small ones pass those that wait", async (_, limits, frameBytes, running) => {
  const { item, release } = held(limits)
  const peer = await open("2025-11-25", { items: [item, tool("small")] })
  const envelope = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"held","arguments":}}'.length
  const params = { name: "held", arguments: argumentsOf(frameBytes - envelope) }
  const count = running + 2
  const ids = Array.from({ length: count }, () => peer.start("tools/call", params))
  await peer.holds({ running, waiting: 2 })
  expect((await peer.request("tools/call", { name: "small" })).result).toBeDefined()
  release()
  for (const id of ids) expect((await peer.inbox.reply(id)).result).toBeDefined()
  await peer.holds()
})

test("a small call of a tool that takes large ones is an ordinary call", async () => {
  const peer = await open("2025-11-25", { items: [held({ maxInputBytes: MiB }).item] })
  for (let index = 0; index < 8; index++) peer.start("tools/call", { name: "held" })
  await peer.holds({ running: 8 })
})

test("a call that waits is held to the limits of the tool that has replaced its own", async () => {
  const { item, release } = held({ maxInputBytes: MiB })
  const peer = await open("2025-11-25", { items: [item], listChanged: true })
  const [, second] = [1, 2].map(() => peer.start("tools/call", { name: "held", arguments: argumentsOf(MiB) }))
  await peer.holds({ running: 1, waiting: 1 })
  const { registry } = peer.server
  await Effect.runPromise(Effect.andThen(registry.remove("held"), registry.register(sized("held"))))
  release()
  expect((await peer.inbox.reply(second)).error.message).toContain("maxMessageBytes (266240)")
})
