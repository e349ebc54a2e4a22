/** A greedy caller over HTTP. `test/internal/store/redis/shares.system.test.ts` has the rule itself, at the stores. */
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Layer from "effect/Layer"
import { describe, expect, it } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import * as Redis from "../../../../src/Redis.ts"
import * as Resource from "../../../../src/Resource.ts"
import { listen, openSession, readEvents, replyIn } from "../../../support/http.ts"
import { describeRedis, useCluster } from "../../../support/redis.ts"
import { makeTools, tracked } from "../../../support/site.ts"
import { call, eventually, request, textOf } from "../../../support/wire.ts"

const caller = Effect.map(HttpServerRequest, ({ headers }) => headers["x-caller"] ?? Auth.anonymous)
const notes = Resource.template("notes://{id}", { name: "note", handler: () => Effect.succeed("") })

const contract = (services) =>
  it.each([
    ["a known caller", { "x-caller": "greedy" }],
    ["anonymous peers", {}]
  ])("costs another nothing when it is %s", async (_, headers) => {
    const { items, release } = makeTools()
    release()
    const stateKeys = [new Uint8Array(32).fill(7)]
    const { root } = await listen(
      { items: [...items, notes], caller, stateKeys, replay: false, capacity: { maxSessions: 8 } },
      services()
    )
    const quiet = await openSession(root, { headers: { "x-caller": "quiet" } })
    const kept = readEvents(await quiet.post(call(1, "hold", { text: "mine" }, tracked)))
    await eventually(() => kept.ended)

    const streams = []
    for (let count = 0; count < 70; count++) {
      const greedy = await openSession(root, { headers })
      const text = await (await greedy.post(call(1, "hold", { text: "x".repeat(250_000) }, tracked))).text()
      streams.push({ greedy, place: { "last-event-id": /^id: (.*)/.exec(text)[1] } })
    }
    expect((await streams[0].greedy.get(streams[0].place)).status).toBe(404)
    expect(textOf(await replyIn(await quiet.get({ "last-event-id": kept.events[0].id })))).toBe("mine")
    expect(await quiet.ask(request(2, "resources/subscribe", { uri: "notes://1" }))).toHaveProperty("result")
  })

describe("Whoever fills the pools in memory", () => contract(() => Layer.empty))

describeRedis("Whoever fills the pools in Redis", () => {
  const cluster = useCluster()
  contract(() => Redis.layer({ url: cluster.redis.url, prefix: crypto.randomUUID() }))
})
