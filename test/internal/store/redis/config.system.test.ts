import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { expect, it } from "vitest"
import * as Redis from "../../../../src/Redis.ts"
import { listen, openSession } from "../../../support/http.ts"
import { describeRedis, healthOf, startNode, useCluster } from "../../../support/redis.ts"
import { eventually } from "../../../support/wire.ts"

const failureOf = (options) => Effect.runPromise(Effect.flip(Effect.scoped(Layer.build(Redis.layer(options)))))

it.each([
  "",
  "localhost:6379",
  "http://localhost",
  "redis://",
  "redis://:hunter2@localhost/name",
  "redis://:hunter2@localhost:port",
  "redis://:hunter2%@localhost",
  "redis://:hunter2%ff@localhost",
  "redis://:hunter2@[::1"
])("refuses the url %j without quoting it", async (url) => {
  const error = await failureOf({ url })
  expect(error).toMatchObject({ _tag: "InvalidConfig", field: "The Redis url" })
  expect(error.message).not.toContain("hunter2")
})

it.each(["", "a b", "a*", "x".repeat(129)])("refuses the prefix %j", async (prefix) => {
  expect(await failureOf({ url: "redis://localhost", prefix })).toMatchObject({ field: "The Redis prefix" })
})

it.each([
  ["Redis.keyPrefix", { keyPrefix: "a" }],
  ["Redis.tls", { tls: { ca: "" } }]
])("refuses %s, which would have no effect", async (field, options) => {
  expect(await failureOf({ url: "redis://localhost", ...options })).toMatchObject({ field })
})

describeRedis("Redis.layer", () => {
  const cluster = useCluster()
  const stateKeys = [new Uint8Array(32)]

  it("needs stateKeys", async () => {
    const started = listen({}, Redis.layer({ url: cluster.redis.url }))
    await expect(started).rejects.toMatchObject({ _tag: "InvalidConfig", field: "stateKeys" })
  })

  it("takes a redacted url, and closes its two connections with its scope", async () => {
    const others = async () => (await cluster.redis.cli("CLIENT", "LIST")).length - 1
    const server = await listen({ stateKeys }, Redis.layer({ url: Redacted.make(cluster.redis.url) }))
    expect([(await healthOf(server)).redis, await others()]).toEqual(["up", 2])
    await server.runtime.dispose()
    await eventually(async () => (await others()) === 0)
  })

  it("works for a user who has only its prefix, and logs a wrong password without quoting it", async () => {
    const { redis } = cluster
    await redis.cli("ACL", "SETUSER", "mcp", "on", ">right", "~sluice:*", "&sluice:*", "+@all", "-@dangerous")
    const as = (password: string) => startNode("a", redis.url.replace("//", `//mcp:${password}@`))
    const [right, wrong] = await Promise.all([as("right"), as("hunter2")])
    expect([(await healthOf(right)).redis, (await healthOf(wrong)).redis]).toEqual(["up", "down"])
    expect((await openSession(right.root)).handshake.result).toBeDefined()
    await eventually(() => wrong.stderr.includes("WRONGPASS"))
    expect(wrong.stderr).not.toContain("hunter2")
  })
})
