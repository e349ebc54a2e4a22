/** Requests as hosts, proxies and frameworks really pass them on. */
import { brotliCompressSync, gzipSync } from "node:zlib"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Http from "../../../../src/Http.ts"
import { listen, openSession, openSse, post, postStateless, replyIn } from "../../../support/http.ts"
import { captureLogs } from "../../../support/memory.ts"
import { makeTools, openSocket, rawPost, send } from "../../../support/site.ts"
import { tool } from "../../../support/tools.ts"
import { call, initialize, notification, request, textOf, toText } from "../../../support/wire.ts"

const { items } = makeTools()
const long = call(7, "echo", { text: "x".repeat(300_000) })
const deep = call(7, "echo", { text: JSON.parse(`${"[".repeat(200)}${"]".repeat(200)}`) })

describe.each([
  ["maxMessageBytes", long, 413],
  ["maxDepth", deep, 400]
])("a call past %s", (limit, message, status) => {
  const refusal = { id: 7, error: { code: -32600, message: expect.stringContaining(limit) } }

  it.each(["application/json", "text/event-stream"])(
    "is an ordinary error in a session that takes %s",
    async (accept) => {
      const session = await openSession((await listen({ items })).root)
      const response = await session.post(message, {
        headers: { ...session.headers, accept, "content-type": "application/json" }
      })
      expect([response.status, response.headers.get("content-type")]).toEqual([200, accept])
      expect(await replyIn(response)).toMatchObject(refusal)
      expect(textOf(await session.ask(call(8, "echo", { text: "next" })))).toBe("next")
    }
  )

  it("is answered on the stream of HTTP+SSE", async () => {
    const sse = await openSse((await listen({ items })).root)
    expect((await sse.post(message)).status).toBe(202)
    expect(await sse.inbox.reply(7)).toMatchObject(refusal)
  })

  it("keeps its status with no session, and with no id", async () => {
    const { root } = await listen({ items })
    const unnamed = notification("tools/call", message.params)
    const responses = [
      await postStateless(root, message),
      await post(`${root}/mcp`, message),
      await (await openSession(root)).post(unnamed),
      await (await openSse(root)).post(unnamed)
    ]
    expect(responses.map((response) => response.status)).toEqual(Array(4).fill(status))
  })
})

describe("Content-Encoding", () => {
  const handshake = toText(initialize())

  it.each([
    ["gzip", gzipSync(handshake)],
    ["identity, BR", brotliCompressSync(handshake)]
  ])("%s gets 415 on both transports", async (coding, body) => {
    const { root } = await listen({})
    for (const url of [`${root}/mcp`, (await openSse(root)).endpoint]) {
      const response = await post(url, "", { "content-encoding": coding }, { body })
      expect([response.status, response.headers.get("accept-encoding")]).toEqual([415, "identity"])
      expect((await response.json()).error.message).toContain("Content-Encoding")
    }
  })

  it.each(["identity", "UTF-8", "none", "gzip"])("%s is served if the body is plain JSON", async (coding) => {
    expect((await post(`${(await listen({})).root}/mcp`, handshake, { "content-encoding": coding })).status).toBe(200)
  })
})

it.each(["localhost", "evil.example"])("refuses a second Host header of %s", async (second) => {
  const peer = await openSocket((await listen({ allowedHosts: ["*"] })).root)
  peer.socket.write(rawPost(request(1, "tools/list"), { HOST: second }))
  await peer.hears("exactly one Host header")
  expect(peer.statuses()).toEqual([400])
})

it.each([
  [400, "no Host header", ""],
  [431, "a Host header after 200 others", `${"x: v\r\n".repeat(200)}host: localhost\r\n`]
])("answers %i to a request with %s", async (status, _, lines) => {
  const peer = await openSocket((await listen({ allowedHosts: ["*"] })).root)
  peer.socket.write(`GET /mcp HTTP/1.1\r\n${lines}\r\n`)
  await peer.hears('"error"')
  expect(peer.statuses()).toEqual([status])
})

describe("a wildcard", () => {
  const statusesFor = async (options, header, values) => {
    const { root, logs } = await listen(options)
    expect(logs).toEqual([])
    const ask = (value) => send(`${root}/mcp`, { method: "OPTIONS", headers: { [header]: value } })
    return (await Promise.all(values.map(ask))).map(({ status }) => status)
  }

  it.each([
    [
      "*.example.com",
      ["a.example.com", "A.b.Example.com:8443", "a.example.com."],
      ["example.com", "aexample.com", "a.example.com.evil.net", "a.exampleXcom", "evil.net/.example.com"]
    ],
    ["*.example.com:8443", ["a.example.com:8443"], ["a.example.com:80", "a.example.com"]],
    ["example.com:*", ["example.com", "example.com:1"], ["a.example.com", "example.com.evil.net:1"]],
    ["münchen.example", ["xn--mnchen-3ya.example"], ["munchen.example"]]
  ])("in the host %s", async (entry, allowed, refused) => {
    const expected = [...allowed.map(() => 204), ...refused.map(() => 403)]
    expect(await statusesFor({ allowedHosts: [entry] }, "host", [...allowed, ...refused])).toEqual(expected)
  })

  it.each([
    [
      "moz-extension://*",
      ["moz-extension://5f1c0b3e-77aa-4d5e-9c11-0e8d2a6b7c90"],
      ["chrome-extension://abc", "https://a.com", "null"]
    ],
    [
      "https://*.example.com",
      ["https://a.example.com"],
      ["http://a.example.com", "https://example.com", "https://a.example.com:8443", "https://evil.net#.example.com"]
    ],
    ["http://dev.example:*", ["http://dev.example:5173", "http://dev.example"], ["http://dev.example.net:1"]]
  ])("in the origin %s", async (entry, allowed, refused) => {
    const expected = [...allowed.map(() => 204), ...refused.map(() => 403)]
    expect(await statusesFor({ allowedOrigins: [entry] }, "origin", [...allowed, ...refused])).toEqual(expected)
  })
})

it.each([
  ["read", (given) => given.json()],
  ["locked", (given) => given.body.getReader()]
])("a web handler names a body that was %s before it got the request", async (_, touch) => {
  const logs = []
  const { handler, dispose } = Http.toWebHandler({}, captureLogs(logs))
  onTestFinished(dispose)
  const headers = { "content-type": "application/json" }
  const given = new Request("http://localhost/mcp", { method: "POST", headers, body: toText(initialize()) })
  await touch(given)
  const response = await handler(given)
  expect([response.status, (await response.json()).error.message]).toEqual([
    500,
    expect.stringContaining("body was read")
  ])
  expect(logs).toEqual([expect.stringContaining("request.clone()")])
})

it("takes an empty header as the mirror of an empty argument that repair drops", async () => {
  const input = { type: "object", properties: { size: { type: "integer", "x-mcp-header": "Size" } } }
  const { root } = await listen({ items: [tool("page", { input })] })
  const ask = (size) => postStateless(root, call(1, "page", { size }), { headers: { "mcp-param-size": "" } })
  expect([(await ask("")).status, (await ask(5)).status]).toEqual([200, 400])
})
