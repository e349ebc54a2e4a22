import { once } from "node:events"
import * as Net from "node:net"
import { expect, it } from "vitest"
import { openSession, postStateless, readEvents } from "../../../support/http.ts"
import { describeRedis, ownRedis, startNode, startWire, untilHealthy } from "../../../support/redis.ts"
import { againstTheClock } from "../../../support/timers.ts"
import { call, eventually, request } from "../../../support/wire.ts"

describeRedis("An idle node", () => {
  it("keeps its connections under Redis's shortest timeout, and reports no change", againstTheClock, async () => {
    const redis = await ownRedis(undefined, "--timeout", "1")
    const node = await startNode("a", redis.url)
    const session = await openSession(node.root)
    await session.ask(request(1, "resources/subscribe", { uri: "notes://1" }))
    const { inbox } = readEvents(await session.get())
    // Redis drops these for their silence, which began after the node's.
    for (const _ of [1, 2]) await once(Net.connect(redis.port, "127.0.0.1").resume(), "close")
    await postStateless(node.root, call(1, "touch", { uri: "notes://1" }))
    await inbox.notice("notifications/resources/updated")
    expect(inbox.messages).toHaveLength(1)
    expect(node.stderr).not.toContain("out of reach")
  })

  it.each(["subscriber", "commands"] as const)("replaces its %s connection when that dies in silence", async (kind) => {
    const redis = await ownRedis()
    const wire = await startWire(redis)
    const [node, other] = await Promise.all([startNode("a", wire.url), startNode("b", redis.url)])
    const { inbox } = readEvents(await (await openSession(node.root)).get())
    wire.muteOnly(kind)
    await eventually(() => node.stderr.includes("Redis is out of reach (it does not answer)"))
    await untilHealthy(node)
    await inbox.notice("notifications/tools/list_changed")
    await postStateless(other.root, call(1, "grow"))
    expect(await inbox.notice("notifications/tools/list_changed")).toBeDefined()
  })

  it("takes a refused ping for an answer", async () => {
    const redis = await ownRedis()
    await redis.cli("ACL", "SETUSER", "mcp", "on", ">secret", "~*", "&*", "+@all", "-ping")
    const wire = await startWire(redis)
    const node = await startNode("a", wire.url.replace("//", "//mcp:secret@"))
    await eventually(() => wire.pings >= 14)
    expect(await redis.cli("ACL", "LOG")).toContain("ping")
    expect(node.stderr).not.toContain("Redis")
  })
})
