import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import { connect } from "../../../../src/internal/store/redis/connection.ts"
import { openSession, postStateless, readEvents } from "../../../support/http.ts"
import { captureLogs } from "../../../support/memory.ts"
import {
  at,
  describeEachRedis,
  healthOf,
  ownRedis,
  startNode,
  startWire,
  untilHealthy
} from "../../../support/redis.ts"
import { call, eventually } from "../../../support/wire.ts"

describeEachRedis("After a failover that leaves its Redis a replica", (program) => {
  /** A node and a session on a primary that has a replica. `wire` stands for the name that follows the primary. */
  const start = async (...flags: Array<string>) => {
    const old = await ownRedis(program, "--repl-diskless-sync", "no", ...flags)
    const next = await ownRedis(program, "--replicaof", "127.0.0.1", `${old.port}`)
    const wire = await startWire(old)
    const node = await startNode("a", wire.url)
    const session = await openSession(node.root)
    await eventually(async () => (await next.cli("EXISTS", `sluice:session:${session.id}`))[0] === "1")
    const failOver = async () => {
      await next.cli("REPLICAOF", "NO", "ONE")
      await old.cli("REPLICAOF", "127.0.0.1", `${next.port}`)
    }
    return { old, next, wire, node, session, failOver }
  }
  const subscribersOf = async (redis) => Number((await redis.cli("PUBSUB", "NUMSUB", "sluice:bus:0"))[1])

  it.each([
    ["is read-only", []],
    ["takes writes", ["--replica-read-only", "no"]],
    ["serves no stale data", ["--replica-serve-stale-data", "no"]]
  ])("which %s, an idle node leaves it, and is degraded until it finds the primary", async (_, flags) => {
    const { next, wire, node, session, failOver } = await start(...flags)
    await failOver()
    await eventually(() => node.stderr.includes("Redis is out of reach"))
    expect(await healthOf(node)).toEqual({ code: 503, status: "degraded", redis: "down" })
    expect((await session.post(call(1, "where"))).status).toBe(503)

    wire.port = next.port
    await untilHealthy(node)
    expect(await at(node, session).call("where")).toBe("a")
    expect(await subscribersOf(next)).toBe(1)
    await eventually(() => node.stderr.includes("Redis is back"))
    expect(node.stderr.match(/Redis is (out of reach|back)/g)).toHaveLength(2)
  })

  it("a client that speaks RESP2, as version 5 does, tells the replica from the primary too", async () => {
    const { old, next, failOver } = await start("--replica-read-only", "no")
    await failOver()
    const logs = []
    const accepts = ({ url }) =>
      Effect.flatMap(
        connect({ url, RESP: 2 }, "bus", () => {}),
        ({ takesWrites }) => takesWrites("health")
      )
    const both = Effect.scoped(Effect.forEach([old, next], accepts))
    expect(await Effect.runPromise(Effect.provide(both, captureLogs(logs)))).toEqual([false, true])
    expect(logs).toEqual([expect.stringContaining("it is a replica")])
  })

  it("by the FAILOVER command, a node that only serves a session moves to the primary", async () => {
    const { old, next, wire, session } = await start()
    wire.port = next.port
    await eventually(async () => (await old.cli("FAILOVER"))[0] === "OK")
    await eventually(async () => (await next.cli("ROLE"))[0] === "master")
    await eventually(async () => (await session.post(call(1, "where"))).status === 200)
    await eventually(async () => (await subscribersOf(next)) === 1)
    expect(await subscribersOf(old)).toBe(0)
  })

  it("the nodes on the new primary learn of a change that was published to the replica", async () => {
    const { old, next, wire, node, session } = await start()
    await next.cli("REPLICAOF", "NO", "ONE")
    const { inbox } = readEvents(await at(await startNode("b", next.url), session).get())
    wire.port = next.port
    await old.cli("REPLICAOF", "127.0.0.1", `${next.port}`)
    await postStateless(node.root, call(1, "grow"))
    expect(await inbox.notice("notifications/tools/list_changed")).toBeDefined()
  })
})
