/** What the endpoint makes of a request's method, path, media types, host and origin. */
import { describe, expect, it } from "vitest"
import { anyAddress, objectionTo } from "../../../../src/internal/transport/http/headers.ts"
import { listen, mirrorsOf, openSession, openSse, post, postStateless, replyIn } from "../../../support/http.ts"
import { makeTools, send, tracked } from "../../../support/site.ts"
import { call, initialize, stateless, textOf, toText } from "../../../support/wire.ts"

const open = (options = {}) => listen({ items: makeTools().items, ...options })
const echo = call(1, "echo", { text: "a" })
const echoWith = (root: string, headers, path = "/mcp") =>
  send(root + path, { method: "POST", body: toText(stateless(echo)), headers: { ...mirrorsOf(echo), ...headers } })

describe("media types", () => {
  it.each([
    ["*/*", "application/json"],
    ["application/json", "application/json"],
    ["Application/*;q=0.5", "application/json"],
    ["text/event-stream", "text/event-stream"],
    ["application/json;q=0, */*", "text/event-stream"]
  ])("Accept: %s is answered in %s, in both eras", async (accept, type) => {
    const { root } = await open()
    for (const response of [
      await postStateless(root, echo, { headers: { accept } }),
      await post(`${root}/mcp`, initialize(), { accept })
    ]) {
      expect(response.headers.get("content-type")).toBe(type)
      expect(await replyIn(response)).toHaveProperty("result")
    }
  })

  it("leaves progress out for a client that takes only JSON", async () => {
    const { items, release } = makeTools()
    release()
    const headers = { accept: "application/json" }
    const response = await postStateless((await listen({ items })).root, call(1, "hold", {}, tracked), { headers })
    expect(textOf(await response.json())).toBe("released")
  })

  it.each([
    [{}, 200],
    [{ "content-type": "Application/JSON; charset=UTF-8" }, 200],
    [{ "content-type": "text/plain" }, 415],
    [{ "content-type": "application/jsonp" }, 415],
    [{ accept: "text/html" }, 406],
    [{ connection: "Upgrade", upgrade: "h2c" }, 200]
  ])("a POST with %j gets %i", async (headers, status) => {
    expect((await echoWith((await open()).root, headers)).status).toBe(status)
  })

  it("opens no stream for a GET that does not take one", async () => {
    const { root } = await open()
    const headers = { accept: "application/json" }
    expect((await (await openSession(root)).get(headers)).status).toBe(406)
    expect((await fetch(`${root}/sse`, { headers })).status).toBe(406)
  })
})

describe("paths and methods", () => {
  it.each([
    [undefined, "/mcp/"],
    [undefined, "/mcp?from=host"],
    ["/api/tools/", "/api/tools"],
    ["/", "/"]
  ])("path %s serves %s with no redirect", async (path, asked) => {
    expect((await echoWith((await open({ path })).root, {}, asked)).status).toBe(200)
  })

  it.each([
    ["GET", "/mcp", "POST"],
    ["DELETE", "/mcp", "POST"],
    ["PUT", "/mcp", "GET, POST, DELETE"],
    ["POST", "/sse", "GET"],
    ["GET", "/message", "POST"]
  ])("%s %s gets 405 and Allow: %s", async (method, path, allow) => {
    expect(await send((await open()).root + path, { method })).toMatchObject({ status: 405, headers: { allow } })
  })

  it("answers what it does not serve with 404, and logs nothing of it", async () => {
    const { root, logs } = await open({ sse: false, health: false })
    for (const path of ["/", "/%zz", "/sse", "/message", "/health", "/.well-known/oauth-protected-resource"]) {
      expect((await send(root + path)).status).toBe(404)
    }
    expect(logs).toEqual([])
  })

  it("reports its health under any Host", async () => {
    const response = await send(`${(await open()).root}/health`, { headers: { host: "probe.example" } })
    expect(response).toMatchObject({ status: 200, text: '{"status":"ok"}' })
  })
})

describe("Host and Origin", () => {
  const publicUrl = "https://mcp.example/tools"

  it.each([
    [{}, "localhost:1", 200],
    [{}, "[::1]:1", 200],
    [{}, "localhost.mcp.example", 403],
    [{}, "127.0.0.1.mcp.example", 403],
    [{}, "192.0.2.1", 403],
    [{ allowedHosts: ["MCP.example"] }, "mcp.EXAMPLE:8443", 200],
    [{ allowedHosts: ["mcp.example:1"] }, "mcp.example:2", 403],
    [{ allowedHosts: ["*"] }, "mcp.example", 200],
    [{ publicUrl }, "mcp.example", 200]
  ])("with %j, Host: %s gets %i", async (options, host, status) => {
    expect((await echoWith((await open(options)).root, { host })).status).toBe(status)
  })

  it("takes any IP address, and no name, as the Host of a server on every interface", () => {
    const settings = { hosts: new Set([anyAddress]) }
    const allowed = (host) => objectionTo(settings, host, undefined) === undefined
    const hosts = ["192.0.2.1:80", "[2001:db8::1]", "mcp.example"]
    expect(hosts.map(allowed)).toEqual([true, true, false])
  })

  it.each([
    [{}, "http://localhost:6274", 200],
    [{}, "null", 403],
    [{}, "http://localhost.app.example", 403],
    [{ allowedOrigins: ["https://App.example/"] }, "https://app.example", 200],
    [{ allowedOrigins: ["https://app.example"] }, "http://app.example", 403],
    [{ allowedOrigins: ["vscode-webview://abc"] }, "vscode-webview://abc", 200],
    [{ allowedOrigins: ["*"] }, "https://app.example", 200],
    [{ publicUrl }, "https://mcp.example", 200]
  ])("with %j, Origin: %s gets %i, and CORS only if allowed", async (options, origin, status) => {
    const response = await echoWith((await open(options)).root, { origin })
    expect(response.status).toBe(status)
    expect(response.headers["access-control-allow-origin"]).toBe(status === 200 ? origin : undefined)
  })

  it.each(["/mcp", "/sse", "/message"])("a refusal at %s names the option that would allow it", async (path) => {
    const url = (await open()).root + path
    const refused = (words) => ({ status: 403, text: expect.stringContaining(words) })
    expect(await send(url, { headers: { host: "mcp.example" } })).toMatchObject(refused("allowedHosts"))
    expect(await send(url, { headers: { origin: "https://app.example" } })).toMatchObject(refused("allowedOrigins"))
  })

  it("puts the prefix of publicUrl in the endpoint event, also when it is given the endpoint's URL", async () => {
    for (const url of [publicUrl, `${publicUrl}/`, `${publicUrl}/mcp`]) {
      const stream = await openSse((await open({ publicUrl: url })).root)
      expect(stream.events[0].data).toMatch(/^\/tools\/message\?sessionId=/)
    }
  })
})

it.each([undefined, "", "localhost"])("binds only loopback with the host %j", async (host) => {
  expect((await open({ host })).root).toMatch(/^http:\/\/127\.0\.0\.1:/)
})

it.each([
  [{ path: "mcp" }, "path"],
  [{ path: "/sse" }, "path"],
  [{ path: "/:name" }, "path"],
  [{ health: "/mcp/" }, "path"],
  [{ publicUrl: "mcp.example" }, "publicUrl"],
  [{ allowedHosts: ["https://mcp.example"] }, "allowedHosts"],
  [{ allowedOrigins: ["app.example"] }, "allowedOrigins"],
  [{ capacity: { maxRunning: -1 } }, "capacity.maxRunning"],
  [{ capacity: { maxSession: 1 } }, "capacity.maxSession"],
  [{ capacity: { maxBufferedBytes: 2 * 266_240 - 1 } }, "capacity.maxBufferedBytes"],
  [{ capacity: { sessionTimeout: Infinity } }, "capacity.sessionTimeout"]
])("refuses to start with %j", async (options, field) => {
  await expect(open(options)).rejects.toMatchObject({ _tag: "InvalidConfig", field })
})
