import { execFileSync } from "node:child_process"
import { mkdtempSync, readFileSync, rmSync } from "node:fs"
import * as Net from "node:net"
import { networkInterfaces, tmpdir } from "node:os"
import { join } from "node:path"
import * as Tls from "node:tls"
import * as Layer from "effect/Layer"
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest"
import * as Redis from "../../../../src/Redis.ts"
import { listen, openSession } from "../../../support/http.ts"
import { captureLogs } from "../../../support/memory.ts"
import { bind, describeRedis, freePort, healthOf, ownRedis } from "../../../support/redis.ts"

const hasIpv6 = Object.values(networkInterfaces()).some((all) => all.some(({ address }) => address === "::1"))

const connect = async (url: string, tls?) => {
  const logs = []
  const redis = Layer.provide(Redis.layer({ url, tls }), captureLogs(logs))
  return { ...(await listen({ stateKeys: [new Uint8Array(32)] }, redis)), logs }
}

const expectServed = async (url: string, tls?) => {
  const node = await connect(url, tls)
  expect(await healthOf(node), node.logs.join("\n")).toMatchObject({ redis: "up" })
  expect((await openSession(node.root)).handshake.result).toBeDefined()
}

describeRedis("The address of Redis", () => {
  const files = {}
  let ca: string
  beforeAll(() => {
    files.dir = mkdtempSync(join(tmpdir(), "sluice-tls-"))
    files.key = join(files.dir, "key.pem")
    files.cert = join(files.dir, "cert.pem")
    const names = "subjectAltName=DNS:localhost,DNS:redis.test,IP:127.0.0.1,IP:::1"
    const request = `req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext ${names}`.split(" ")
    execFileSync("openssl", [...request, "-keyout", files.key, "-out", files.cert], { stdio: "ignore" })
    ca = readFileSync(files.cert, "utf8")
  })
  afterAll(() => rmSync(files.dir, { recursive: true }))

  /** Ends TLS in front of a Redis, as a hosted one's proxy does, and notes the name that each connection asks for. */
  const startFront = async () => {
    const redis = await ownRedis()
    const names = []
    const server = Tls.createServer({ key: readFileSync(files.key), cert: ca }, (socket) => {
      names.push(socket.servername)
      const upstream = Net.connect(redis.port, "127.0.0.1").on("error", () => socket.destroy())
      socket.on("error", () => upstream.destroy())
      socket.pipe(upstream).pipe(socket)
    })
    onTestFinished(() => void server.close())
    return { port: await bind(server), names }
  }

  it.each([
    ["localhost", undefined, "localhost"],
    ["localhost", "redis.test", "redis.test"],
    ["127.0.0.1", "redis.test", "redis.test"],
    ["127.0.0.1", undefined, false]
  ])("as rediss://%s with the servername %s gives SNI the name %s", async (host, servername, sent) => {
    const { port, names } = await startFront()
    await expectServed(`rediss://${host}:${port}`, { ca, servername })
    expect(names).toEqual([sent, sent])
  })

  it("must have a certificate that is trusted, and is for its name", async () => {
    const url = `rediss://localhost:${(await startFront()).port}`
    const nodes = [await connect(url), await connect(url, { ca, servername: "other.test" })]
    expect(await Promise.all(nodes.map(healthOf))).toMatchObject([{ redis: "down" }, { redis: "down" }])
    expect(nodes[0].logs.join()).toMatch(/self.signed/)
    expect(nodes[1].logs.join()).toMatch(/altnames/)
  })

  it.skipIf(!hasIpv6).each(["[::1]", "[0:0:0:0:0:0:0:1]", "[::ffff:127.0.0.1]"])(
    "may be %s, with a user, a password and a database",
    async (host) => {
      const redis = await ownRedis(undefined, "--bind", "127.0.0.1", "::1")
      await redis.cli("ACL", "SETUSER", "m@p", "on", ">p:/é%", "~*", "&*", "+@all")
      await expectServed(`redis://m%40p:${encodeURIComponent("p:/é%")}@${host}:${redis.port}/3`)
      expect(await redis.cli("-n", "3", "ZCARD", "sluice:sessions")).toEqual(["1"])
    }
  )

  it.skipIf(!hasIpv6)("may be Redis's own TLS port on IPv6, with a client certificate", async () => {
    const port = await freePort()
    const tls = ["--tls-cert-file", files.cert, "--tls-key-file", files.key, "--tls-ca-cert-file", files.cert]
    await ownRedis(undefined, "--bind", "127.0.0.1", "::1", "--tls-port", `${port}`, ...tls)
    await expectServed(`rediss://[::1]:${port}`, { ca, cert: ca, key: readFileSync(files.key) })
  })
})
