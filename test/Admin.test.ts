import { once } from "node:events"
import { request } from "node:http"
import { connect } from "node:net"
import { describe, expect, it, onTestFinished } from "vitest"
import { administered } from "./support/admin.ts"
import { eventually } from "./support/wire.ts"

const key = "an-admin-key-for-tests"
const paths = ["", "status.json", "metrics"]

const statusAs = async (url: string, host: string) => {
  const [response] = await once(request(url, { headers: { host } }).end(), "response")
  return response.resume().statusCode
}

describe("the listener", () => {
  it("is on loopback, logs its real port once, and closes with its scope", async () => {
    const { url, logs, close, status } = await administered({ version: "1.2.3" })
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:[1-9]\d+\/$/)
    expect(logs.filter((line) => line.includes(url))).toHaveLength(1)
    expect(await status()).toMatchObject({ name: "company", version: "1.2.3", upstreams: [], refusals: [] })
    await close()
    await expect(fetch(url)).rejects.toThrow("fetch failed")
  })

  it.each([
    [{ host: "0.0.0.0" }, "is not loopback"],
    [{ host: "::" }, "is not loopback"],
    [{ key: "" }, "Admin.layer.key"],
    [{ key: " " }, "Admin.layer.key"],
    [{ key: "undefined" }, "Admin.layer.key"],
    [{ key: "${env:ADMIN_KEY}" }, "Admin.layer.key"],
    [{ port: undefined }, "Admin.layer.port"],
    [{ port: 65_536 }, "Admin.layer.port"],
    [{ keys: key }, "Admin.layer.keys is not one of"]
  ])("refuses %j", async (admin, words) => {
    await expect(administered({}, admin)).rejects.toMatchObject({
      _tag: "InvalidConfig",
      message: expect.stringContaining(words)
    })
  })

  it("refuses a port that is in use", async () => {
    const port = Number(new URL((await administered({})).url).port)
    await expect(administered({}, { port })).rejects.toThrow(`127.0.0.1:${port} is already in use`)
  })

  it("only reads, is never cached, and lets no other origin in", async () => {
    const { url } = await administered({})
    for (const path of paths) {
      const { status, headers } = await fetch(url + path, { method: "HEAD", headers: { origin: "https://a.example" } })
      expect([status, headers.get("cache-control")]).toEqual([200, "no-store"])
      expect(headers.get("content-security-policy")).toMatch(/^default-src 'none';(?!.*unsafe)/)
      expect([...headers.keys()].filter((name) => name.startsWith("access-control"))).toEqual([])
      for (const method of ["POST", "DELETE", "OPTIONS"]) expect((await fetch(url + path, { method })).status).toBe(405)
    }
    expect((await fetch(`${url}mcp`)).status).toBe(404)
  })

  it.each([
    ["localhost:1234", 200],
    ["[::1]:9090", 200],
    ["rebound.example", 403],
    ["127.0.0.1.rebound.example", 403],
    ["localhost.rebound.example:9090", 403]
  ])("without a key, answers the host %s with %i", async (host, status) => {
    const { url } = await administered({})
    for (const path of paths) expect(await statusAs(url + path, host)).toBe(status)
  })

  it.each([
    [`Bearer ${key}`, 200],
    [`Basic ${btoa(`anyone:${key}`)}`, 200],
    [`Basic ${btoa(`${key}:`)}`, 401],
    [`Bearer ${key}x`, 401],
    ["Basic =", 401],
    ["", 401]
  ])("with a key, answers %j with %i", async (authorization, status) => {
    const { url } = await administered({}, { key })
    for (const path of paths) {
      const response = await fetch(url + path, { headers: { authorization } })
      expect([response.status, response.headers.has("www-authenticate")]).toEqual([status, status === 401])
    }
  })

  it("keeps 32 connections, and serves again when they have gone", async () => {
    const { url } = await administered({})
    const sockets = Array.from({ length: 40 }, () =>
      connect(Number(new URL(url).port), "127.0.0.1")
        .on("error", () => {})
        .resume()
    )
    const end = () => sockets.forEach((socket) => socket.destroy())
    onTestFinished(end)
    await eventually(() => sockets.filter(({ closed }) => closed).length === 8)
    end()
    await eventually(() => fetch(url).catch(() => false))
  })
})
