/** A client that leaves over HTTP, in each way that there is, leaves nothing behind. */
import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import * as Ask from "../../../../src/Ask.ts"
import { listen, openSession, openSse, postStateless, readEvents } from "../../../support/http.ts"
import { everyAsk, idle, running } from "../../../support/peer.ts"
import { call, eventually, initialize, request } from "../../../support/wire.ts"

/** Each starts something that waits, and gives the way to leave. */
const ways = {
  "ends its session while it is asked": async (root) => {
    const session = await openSession(root, { capabilities: everyAsk })
    await readEvents(await session.post(call(1, "run"))).inbox.notice("roots/list")
    return session.end
  },
  "closes its HTTP+SSE stream while it is asked": async (root) => {
    const stream = await openSse(root)
    await stream.post(initialize("2024-11-05", everyAsk))
    await stream.inbox.reply("init")
    await stream.post(call(1, "run"))
    await stream.inbox.notice("roots/list")
    return stream.close
  },
  "drops its listen": async (root) => {
    const stream = readEvents(await postStateless(root, request(1, "subscriptions/listen", { notifications: {} })))
    await stream.inbox.notice("notifications/subscriptions/acknowledged")
    return stream.close
  }
}

it.each(Object.entries(ways))("a client that %s frees everything", async (_, begin) => {
  const { root, server } = await listen({ items: [running(Ask.roots("roots"))] })
  const held = () => Object.keys(idle).reduce((sum, key) => sum + Effect.runSync(server.stats)[key], 0)
  const leave = await begin(root)
  expect(held()).toBe(1)
  await leave()
  await eventually(() => held() === 0)
})
