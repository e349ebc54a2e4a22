import { expect, it } from "vitest"
import * as Redis from "../../../../src/Redis.ts"
import { listen, openSse, post } from "../../../support/http.ts"
import { describeRedis, ownRedis } from "../../../support/redis.ts"
import { clock } from "../../../support/clock.ts"
import { eventually, request } from "../../../support/wire.ts"

describeRedis("The record of an open HTTP+SSE stream", () => {
  const options = { stateKeys: [new Uint8Array(32)], capacity: { maxSessions: 2 } }

  it.each([
    ["FLUSHALL", () => ["FLUSHALL"]],
    ["FLUSHDB", () => ["FLUSHDB", "ASYNC"]],
    ["SWAPDB", () => ["SWAPDB", "0", "1"]],
    ["the loss of its key alone, at the cap on sessions", (key) => ["DEL", key]]
  ])("is stored again after %s, and goes when the stream ends", async (_, command) => {
    const redis = await ownRedis()
    clock.stop()
    const [a, b] = await Promise.all([1, 2].map(() => listen(options, Redis.layer({ url: redis.url }))))
    const streams = [await openSse(a.root), await openSse(a.root)]
    const keys = streams.map(({ endpoint }) => `sluice:session:${new URL(endpoint).searchParams.get("sessionId")}`)
    const stored = async () => Number(await redis.cli("EXISTS", ...keys))

    for (const id of [1, 2]) {
      await redis.cli(...command(keys[0]))
      // A node reports its busy sessions every 5 seconds.
      await eventually(async () => (await clock.advance(250), (await stored()) === 2))
      for (const { endpoint, inbox } of streams) {
        expect((await post(endpoint.replace(a.root, b.root), request(id, "ping"))).status).toBe(202)
        expect((await inbox.reply(id)).result).toEqual({})
      }
    }
    for (const stream of streams) await stream.close()
    await eventually(async () => (await stored()) === 0)
  })
})
