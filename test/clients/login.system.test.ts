/** Real clients sign in to real processes: by a metadata document, from Python, and across two nodes on Redis. */
import { spawn } from "node:child_process"
import { createInterface } from "node:readline"
import { describe, expect, it, onTestFinished } from "vitest"
import { httpClients } from "../support/clients.ts"
import { officialHost } from "../support/hosts.ts"
import { redirectUri, User } from "../support/login.ts"
import { startClientSite, startLogin, startLoginCluster } from "../support/loginNodes.ts"
import { fromRoot } from "../support/process.ts"
import { describeRedis } from "../support/redis.ts"

const streamable = httpClients.filter(({ transport }) => transport === "http")

it("lets each official client come by a metadata document, which is fetched once, and refresh after a restart", async () => {
  const [site, hosts] = [await startClientSite(), []]
  const { root, restart } = await startLogin({ kind: "openid", env: site.env })
  for (const kind of streamable) {
    const host = await officialHost(kind, root, { clientMetadataUrl: site.url })
    expect([await host.call("whoami"), await host.call("write"), host.stored.client.client_id]).toEqual([
      "ada@example.com",
      "written",
      site.url
    ])
    hosts.push(host)
  }
  expect(site.requests).toEqual(["/client.json"])
  await restart()
  for (const host of hosts) {
    host.stored.tokens.access_token = "expired"
    await host.reconnect()
    expect([await host.call("write"), host.visits]).toEqual(["written", 2])
  }
})

describeRedis("two nodes on Redis", () => {
  it("keep each official client signed in, through a refresh, a step-up and a restart of both", async () => {
    const { root, restart } = await startLoginCluster({ kind: "openid" })
    const hosts = await Promise.all(streamable.map((kind) => officialHost(kind, root)))
    for (const host of hosts) expect(await host.call("write")).toBe("written")
    await restart()
    for (const host of hosts) {
      host.stored.tokens.access_token = "expired"
      await host.reconnect()
      expect([await host.call("write"), await host.call("whoami"), host.visits]).toEqual([
        "written",
        "ada@example.com",
        2
      ])
    }
  })
})

const python = process.env.MCP_PYTHON

const pythonHost = (root: string, ...more: Array<string>) => {
  const child = spawn(python, [fromRoot("test/fixtures/login.py"), `${root}/mcp`, redirectUri, ...more], {
    stdio: ["pipe", "pipe", "inherit"]
  })
  onTestFinished(() => void child.kill())
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]()
  const host = {
    visits: 0,
    expire: () => child.stdin.write("expire\n"),
    call: async (line: string) => {
      child.stdin.write(`${line}\n`)
      const said = JSON.parse((await lines.next()).value)
      if (said.visit === undefined) return said
      host.visits++
      return host.call((await new User("ada").goThrough(said.visit)).url)
    }
  }
  return host
}

const goThroughAll = async (host, restart) => {
  const first = await host.call("whoami")
  expect(first.text).toBe("ada@example.com")
  await restart()
  host.expire()
  expect((await host.call("whoami")).refresh).not.toBe(first.refresh)
  expect([host.visits, (await host.call("write")).text, host.visits]).toEqual([1, "written", 2])
  return first
}

describe.skipIf(!python)("Python's client signs in, stays so through a restart, refreshes and steps up", () => {
  it.each(["openid", "github"])("by registration, through a provider of the kind %s", async (kind) => {
    const { root, restart } = await startLogin({ kind })
    await goThroughAll(pythonHost(root), restart)
  })

  it("by a metadata document", async () => {
    const site = await startClientSite()
    const { root, restart } = await startLogin({ env: site.env })
    expect((await goThroughAll(pythonHost(root, site.url), restart)).client).toBe(site.url)
  })

  describeRedis("on Redis", () => {
    it("across two nodes", async () => {
      const { root, restart } = await startLoginCluster()
      await goThroughAll(pythonHost(root), restart)
    })
  })
})
