import { expect, test } from "vitest"
import { clock } from "../../../support/clock.ts"
import { older, through } from "../../../support/gateway.ts"
import { valueOf } from "../../../support/peer.ts"
import { eventually, notification } from "../../../support/wire.ts"

test("a call waits until the upstream has its client's roots, at first and after they change", async () => {
  const client = { capabilities: { roots: { listChanged: true } } }
  const peer = await through(
    "2025-11-25",
    older({}, { ASK_ROOTS: "1" }),
    { isolation: "caller", roots: true },
    {},
    client
  )
  await peer.names()
  clock.stop()
  for (const uri of ["file:///first", "file:///second"]) {
    const id = peer.start("tools/call", { name: "seen" })
    peer.respond((await peer.question()).id, { roots: [{ uri }] })
    // The time that an upstream gets to take them up, once it has fetched them. Its lists have timers of that length too.
    await eventually(async () => {
      if (clock.timers().includes(100)) await clock.runOut(100)
      return peer.inbox.messages.some((message) => message.id === id)
    })
    expect(valueOf(await peer.inbox.reply(id)).answers.at(-1).result).toEqual({ roots: [{ uri }] })
    peer.send(notification("notifications/roots/list_changed"))
  }
})
