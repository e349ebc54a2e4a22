import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import * as Redis from "../../../../src/Redis.ts"
import * as Resource from "../../../../src/Resource.ts"
import { listen, openSession, postStateless, readEvents } from "../../../support/http.ts"
import { describeRedis, ownRedis, startNode, startWire, untilHealthy } from "../../../support/redis.ts"
import { clock } from "../../../support/clock.ts"
import { call, eventually, request } from "../../../support/wire.ts"

describeRedis("An idle node", () => {
  it("is never silent for Redis's shortest timeout, a second, and reports no change", async () => {
    const redis = await ownRedis()
    const wire = await startWire(redis)
    clock.stop()
    const options = {
      stateKeys: [new Uint8Array(32)],
      items: [Resource.template("notes://{id}", { name: "note", handler: () => Effect.succeed("") })]
    }
    const { root, server, runtime, logs } = await listen(options, Redis.layer({ url: wire.url }))
    const session = await openSession(root)
    await session.ask(request(1, "resources/subscribe", { uri: "notes://1" }))
    const { inbox } = readEvents(await session.get())
    for (let passed = 0; passed < 5000; passed += 250) {
      await clock.advance(250)
      await redis.cli("PING")
      expect([...wire.spokeAt.values()].map((at) => performance.now() - at < 1000)).toEqual([true, true])
    }
    await runtime.runPromise(server.registry.updated("notes://1"))
    await inbox.notice("notifications/resources/updated")
    expect(inbox.messages).toHaveLength(1)
    expect(logs.join()).not.toContain("out of reach")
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
