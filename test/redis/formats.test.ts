/** The fixture is what a release has written to Redis. It is never edited: a new format gets a file of its own. */
import { beforeEach, expect, it } from "vitest"
import format1 from "../fixtures/redis-format-1.json" with { type: "json" }
import { openSession, readEvents } from "../support/http.ts"
import { at, describeRedis, useCluster } from "../support/redis.ts"
import { call, eventually, request, textOf } from "../support/wire.ts"

const { session: id, stream, messages } = format1

describeRedis("What is in Redis", () => {
  const cluster = useCluster("a")
  const session = () => at(cluster.a, { headers: { "mcp-session-id": id } })
  const publish = (message: string) => cluster.redis.cli("PUBLISH", "sluice:bus:0", message)

  beforeEach(async () => {
    const { cli } = cluster.redis
    await cli("FLUSHDB")
    await cli("SET", `sluice:session:${id}`, format1.record)
    await cli("SADD", `sluice:subscriptions:${id}`, format1.subscription)
    await cli("ZADD", `sluice:events:${id}:${stream}`, ...format1.events.flatMap((event, score) => [`${score}`, event]))
  })

  it("is written in format 1", async () => {
    const opened = await openSession(cluster.a.root, { revision: "2025-06-18", capabilities: { elicitation: {} } })
    await opened.ask(request(1, "logging/setLevel", { level: "error" }))
    expect(await cluster.redis.cli("GET", `sluice:session:${opened.id}`)).toEqual([format1.record])
  })

  it("opens as a session of format 1, with its log level and its client's abilities", async () => {
    const logged = readEvents(await session().post(call(1, "log")))
    expect((await logged.inbox.take()).params.data).toBe("trouble")
    const asked = readEvents(await session().post(call(7, "confirm")))
    expect((await asked.inbox.take()).method).toBe("elicitation/create")
    await publish(messages.cancel)
    expect((await asked.inbox.take()).method).toBe("notifications/cancelled")
  })

  it("resumes as a stream of format 1", async () => {
    const { inbox } = readEvents(await session().get({ "last-event-id": `${stream}-1` }))
    expect(textOf(await inbox.take())).toBe("kept")
  })

  it("is heard as messages of format 1, among others that are passed over", async () => {
    const standing = readEvents(await session().get())
    const strange = ["", "null", '{"v":1}', '{"v":1,"event":{"type":"new"}}', messages.ended.replace('"v":1', '"v":2')]
    for (const message of [...strange, messages.updated, messages.changed]) await publish(message)
    await standing.inbox.notice("notifications/tools/list_changed")
    await publish(messages.ended)
    await eventually(() => standing.ended)
    expect(standing.inbox.messages.map(({ method }) => method)).toEqual([
      "notifications/resources/updated",
      "notifications/tools/list_changed"
    ])
  })

  it.each([format1.record.replace('"v":1', '"v":2'), "null", "{"])("gets 503, and not 404, as %s", async (record) => {
    await cluster.redis.cli("SET", `sluice:session:${id}`, record)
    expect((await session().post(call(1, "where"))).status).toBe(503)
  })

  it("gets 503 as a stream of a later format", async () => {
    await cluster.redis.cli("ZADD", `sluice:events:${id}:pffffffffffff`, "0", "v2 finished")
    expect((await session().get({ "last-event-id": "pffffffffffff-0" })).status).toBe(503)
  })
})
