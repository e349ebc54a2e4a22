/** The fixture is what a release has written to Redis. It is never edited: a new format gets a file of its own. */
import { beforeEach, expect, it } from "vitest"
import format1 from "../../../fixtures/redis-format-1.json" with { type: "json" }
import { openSession, readEvents } from "../../../support/http.ts"
import { at, describeRedis, startNode, useCluster } from "../../../support/redis.ts"
import { call, eventually, request, textOf } from "../../../support/wire.ts"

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

  it("gets 503, and not 404, as a record of a later format", async () => {
    await cluster.redis.cli("SET", `sluice:session:${id}`, '{"v":2}')
    expect((await session().post(call(1, "where"))).status).toBe(503)
  })

  it("is no session if its record does not decode, and the log says so without quoting it", async () => {
    const node = await startNode("b", cluster.redis.url)
    const broken = [{ peer: null }, { peer: { revision: "2025-06-18" } }, { logLevel: "hunter2" }, { v: "1" }]
    const records = broken.map((part) => JSON.stringify({ ...JSON.parse(format1.record), ...part }))
    for (const record of [...records, "hunter2", "", "null", "[]", "{", '{"v":1}']) {
      await cluster.redis.cli("SET", `sluice:session:${id}`, record)
      const { status } = await at(node, { headers: { "mcp-session-id": id } }).post(call(1, "where"))
      expect([record, status]).toEqual([record, 404])
    }
    await eventually(() => node.stderr.includes("A session's record in Redis does not decode"))
    expect(node.stderr).not.toContain("hunter2")
  })

  it("keeps the fields of a record that it does not know", async () => {
    const record = { ...JSON.parse(format1.record), later: [1] }
    record.peer.later = record.peer.can.later = true
    await cluster.redis.cli("SET", `sluice:session:${id}`, JSON.stringify(record))
    await session().ask(request(1, "logging/setLevel", { level: "info" }))
    const [stored] = await cluster.redis.cli("GET", `sluice:session:${id}`)
    expect(JSON.parse(stored)).toEqual({ ...record, logLevel: "info" })
  })

  it.each([
    ["state", ["0", "v1 what"]],
    ["format", ["0", "what"]],
    ["event", ["0", "v1 finished", "1", "what"]],
    ["event for a lost node", ["0", "v1 open", "-1", "what"]]
  ])("is no stream if its %s does not decode", async (_, members) => {
    await cluster.redis.cli("ZADD", `sluice:events:${id}:pffffffffffff`, ...members)
    expect((await session().get({ "last-event-id": "pffffffffffff-0" })).status).toBe(410)
    await eventually(() => /A stream.* in Redis does not decode/.test(cluster.a.stderr))
  })

  it("is no message if it does not decode, and is one in spite of unknown fields", async () => {
    const node = await startNode("b", cluster.redis.url)
    const { inbox } = readEvents(await at(node, { headers: { "mcp-session-id": id } }).get())
    const send = (event) => publish(JSON.stringify({ v: 1, from: "other", event, later: 1 }))
    await publish("hunter2")
    await send({ type: "changed", shelf: "prompts", key: 1 })
    await send({ type: "changed", shelf: "hunter2", key: "a", guarded: false })
    await send({ type: "updated", uri: "notes://1", callers: 0 })
    await send({ type: "listening", session: id })
    await send({ type: "changed", shelf: "tools", key: "a", guarded: false, later: 1 })
    expect((await inbox.take()).method).toBe("notifications/tools/list_changed")
    await eventually(() => node.stderr.includes("A message from Redis does not decode"))
    expect(node.stderr).not.toMatch(/hunter2|failed/)
  })

  it("gets 503 as a stream of a later format", async () => {
    await cluster.redis.cli("ZADD", `sluice:events:${id}:pffffffffffff`, "0", "v2 finished")
    expect((await session().get({ "last-event-id": "pffffffffffff-0" })).status).toBe(503)
  })
})
