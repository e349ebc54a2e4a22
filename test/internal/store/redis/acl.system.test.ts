import { expect, it } from "vitest"
import { KiB, MiB } from "../../../../src/internal/base/bounds.ts"
import * as Scripts from "../../../../src/internal/store/redis/scripts.ts"
import { openSession, openSse, post, readEvents } from "../../../support/http.ts"
import {
  at,
  describeEachRedis,
  documentedAcl as acl,
  healthOf,
  ownRedis,
  startNode,
  startWire
} from "../../../support/redis.ts"
import { onRedis, range, sized } from "../../../support/store.ts"
import { call, eventually, request, textOf } from "../../../support/wire.ts"

it("The ACL in the docs has every command of every script", () => {
  const lua = Object.values(Scripts).map((script) => script.lua)
  const calls = new Set(
    Array.from(lua.join().matchAll(/redis\.call\('(\w+)'/g), ([, name]) => `+${name.toLowerCase()}`)
  )
  expect(acl).toEqual(expect.arrayContaining(["+time", ...calls]))
  expect(calls).toContain("+zscan")
})

describeEachRedis("Under exactly the ACL in the docs", (program) => {
  const start = async () => {
    const redis = await ownRedis(program)
    expect(await redis.cli(...acl)).toEqual(["OK"])
    const wire = await startWire(redis)
    const refused = async () => {
      const lines = await redis.cli("ACL", "LOG", "128")
      return lines.filter((line, index) => lines[index - 1] === "object" && !line.startsWith("client"))
    }
    return { wire, refused, url: `${wire.url.replace("//", "//mcp:password@")}/2` }
  }

  it("two nodes share sessions, streams, changes and rate limits", async () => {
    const { wire, refused, url } = await start()
    const [a, b] = await Promise.all([startNode("a", url), startNode("b", url)])
    expect((await healthOf(a)).redis).toBe("up")
    const session = await openSession(a.root)
    const there = at(b, session)
    await session.ask(request(1, "logging/setLevel", { level: "info" }))
    await session.ask(request(1, "resources/subscribe", { uri: "notes://1" }))
    const { inbox } = readEvents(await there.get())
    await at(a, session).call("touch", { uri: "notes://1" })
    await inbox.notice("notifications/resources/updated")
    await session.ask(request(1, "resources/unsubscribe", { uri: "notes://1" }))

    const first = readEvents(await session.post(call(2, "work", { tag: "x", ms: 1 }, { _meta: { progressToken: 1 } })))
    await first.inbox.reply(2)
    expect(textOf(await readEvents(await there.get({ "last-event-id": first.events[0].id })).inbox.reply(2))).toBe("x")

    for (const _ of range(4)) expect(await at(a, session).call("limited")).toBe("a")
    expect(await there.ask(call(1, "limited"))).toHaveProperty("error")

    const sse = await openSse(a.root)
    await post(sse.endpoint.replace(a.root, b.root), call(3, "where"))
    expect(textOf(await sse.inbox.reply(3))).toBe("a")
    expect((await there.end()).ok).toBe(true)
    await eventually(() => wire.pings >= 12)
    expect(await refused()).toEqual([])
    expect(a.stderr + b.stderr).not.toContain("Redis")
  })

  it("full pools make room", async () => {
    const { refused, url } = await start()
    const store = await onRedis({ redis: { url } }, "sluice")({ maxSessions: 2 })
    await store.openAll("a", "b", "c")
    expect(await store.alive("a", "b", "c")).toEqual(["b", "c"])
    const large = sized("", MiB - KiB)
    for (const name of range(17))
      await store.append("b", `${name}`, 1, { events: [`old${large}`, large], finished: true })
    expect([await store.replay("b", "0", 2), await store.replay("b", "16", 2)]).toMatchObject([
      undefined,
      { events: [] }
    ])
    expect(await refused()).toEqual([])
  })
})
