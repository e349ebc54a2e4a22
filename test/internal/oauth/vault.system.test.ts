/** Logins and accounts on Redis. */
import { expect, it } from "vitest"
import * as Redis from "../../../src/Redis.ts"
import { connectClient, httpClients } from "../../support/clients.ts"
import { callAs, filesIn, hostAt, linkIn, serveAt, service, User } from "../../support/login.ts"
import { startLoginCluster } from "../../support/loginNodes.ts"
import { describeEachRedis, describeRedis, freePort, ownRedis, untilHealthy } from "../../support/redis.ts"
import { readSample, sampleOptions, sampleResults, useSample } from "../../support/stateSample.ts"
import { eventually } from "../../support/wire.ts"

const signedIn = async (options = {}) => {
  const cluster = await startLoginCluster(options)
  const [host, ada] = [await hostAt(cluster.root), new User("ada")]
  const tokens = await host.signIn(ada)
  const connect = async (tool) =>
    ada.goThrough(linkIn(await callAs(cluster.root, tokens, tool)), { secret: "lin_secret" })
  return { ...cluster, host, ada, tokens, connect }
}

const contentsOf = async (redis) => {
  const keys = await redis.cli("KEYS", "sluice:record:*")
  return Object.fromEntries(await Promise.all(keys.map(async (key) => [key, (await redis.cli("GET", key))[0]])))
}

describeEachRedis("the records of two nodes", (program) => {
  it("are sealed, and lose nothing when stateKeys are rotated as documented", async () => {
    const { root, redis, host, tokens, connect, restart, stateDir, provider } = await signedIn({ program })
    await connect("linear")
    const before = await contentsOf(redis)
    expect([Object.keys(before).length, filesIn(stateDir)]).toEqual([3, []])
    const secrets = ["lin_secret", "ada@", tokens.access_token, tokens.refresh_token, ...provider.issued]
    expect(secrets.filter((secret) => JSON.stringify(before).includes(secret))).toEqual([])
    await restart("1,2")
    expect(await contentsOf(redis)).toEqual(before)
    await restart("2,1")
    await eventually(async () => Object.entries(await contentsOf(redis)).every(([key, text]) => text !== before[key]))
    const lifetimes = await Promise.all(
      Object.keys(before).map(async (key) => Number((await redis.cli("TTL", key))[0]))
    )
    expect(lifetimes.filter((seconds) => seconds === -1)).toHaveLength(1)
    await restart("2")
    expect(await callAs(root, await host.refresh(tokens), "linear")).toBe("lin_secret")
    await restart("3")
    expect(await callAs(root, tokens)).toBe(401)
  })
})

describeRedis("format 1", () => {
  it("opens whole from Redis", async () => {
    const [redis, sample] = [await ownRedis(), readSample()]
    const { key, ...records } = sample.files
    for (const [name, text] of Object.entries(records))
      await redis.cli("SET", `sluice:record:${Buffer.from(name, "hex").toString("base64url")}`, JSON.parse(text).sealed)
    const { root } = await serveAt(
      await freePort(),
      { ...sampleOptions, stateKeys: [key] },
      Redis.layer({ url: redis.url })
    )
    expect(await useSample(root, sample)).toEqual(sampleResults)
  })
})

describeRedis("two nodes", () => {
  it("refresh an account's token once between them", async () => {
    const github = await service({ expiresIn: 2 })
    const { nodes, tokens, connect } = await signedIn({ env: { SERVICE: JSON.stringify(github.oauth) } })
    await connect("github")
    const connectedAt = Date.now()
    github.expiresIn = 600
    await eventually(() => Date.now() > connectedAt + 1000)
    const all = await Promise.all(Array.from({ length: 12 }, (_, at) => callAs(nodes[at % 2].root, tokens, "github")))
    expect([new Set(all), github.refreshes]).toEqual([new Set([github.issued.at(-2)]), 1])
  })

  it("take a code once between them, and both refuse a login that has ended", async () => {
    const { nodes, host } = await signedIn()
    const code = await host.code()
    const tokens = await host.exchange(code)
    const atEach = () => Promise.all(nodes.map(({ root }) => callAs(root, tokens)))
    expect(await atEach()).toEqual(["ada@example.com", "ada@example.com"])
    const refreshed = await Promise.all(
      Array.from({ length: 8 }, (_, at) => host.refresh(tokens, {}, nodes[at % 2].root))
    )
    expect(refreshed.map(({ status }) => status)).toEqual(refreshed.map(() => 200))
    await atEach()
    expect(await host.exchange(code)).toMatchObject({ error: "invalid_grant" })
    await eventually(async () => (await atEach()).every((status) => status === 401), 3000)
  })

  it("let a call wait on one while its user connects on the other, whichever takes its messages", async () => {
    const { root, tokens, ada } = await signedIn()
    const { call } = await connectClient(httpClients.at(-1), {
      root,
      headers: { authorization: `Bearer ${tokens.access_token}` },
      capabilities: { elicitation: { url: {} } },
      answers: {
        "elicitation/create": ({ url }) => (void ada.goThrough(url, { secret: "lin_secret" }), { action: "accept" })
      }
    })
    for (let count = 0; count < 3; count++) expect((await call("linear")).content[0].text).toBe("lin_secret")
  })

  it("sign nobody out while Redis is away", async () => {
    const { root, redis, nodes, host, tokens } = await signedIn()
    await redis.stop({ save: true })
    expect([await callAs(root, tokens), await host.refresh(tokens)]).toMatchObject([
      503,
      { status: 503, error: "temporarily_unavailable" }
    ])
    await redis.start()
    await untilHealthy(...nodes)
    expect(await callAs(root, await host.refresh(tokens))).toBe("ada@example.com")
  })
})
