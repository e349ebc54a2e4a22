/** Outbound HTTP on Node, through the commands that use it. Every proxy and server here is on loopback. */
import { once } from "node:events"
import { createServer } from "node:http"
import { createRequire } from "node:module"
import { brotliCompressSync, gzipSync } from "node:zlib"
import { describe, expect, it, onTestFinished } from "vitest"
import { request } from "../../../src/internal/base/undici.ts"
import { readBody } from "../../../src/internal/limits/body.ts"
import { makeFolder } from "../../support/folder.ts"
import { bin } from "../../support/process.ts"
import { repliesIn, runToEnd, runUntilAnswered } from "../../support/programs.ts"
import { documentOf, listen } from "../../support/restApi.ts"
import { call, eventually, textOf } from "../../support/wire.ts"

const get = (url, method = "GET") =>
  request(new URL(url), { method, headers: {}, signal: new AbortController().signal })
const bodyOf = async ({ body }) => String(Buffer.from(await readBody(body, 1000)))

it("waits for a response, and for its body, for longer than five minutes", async () => {
  const { tick } = createRequire(import.meta.url)("undici/lib/util/timers.js")
  const wait = () => [0, 320_000, 1000].forEach((millis) => tick(millis))
  const responses = []
  const { baseUrl } = await listen((_, response) => responses.push(response))
  const coming = get(baseUrl)
  await eventually(() => responses.length > 0)
  wait()
  responses[0].write("a")
  const body = bodyOf(await coming)
  wait()
  responses[0].end("b")
  expect(await body).toBe("ab")
})

it.each([
  ["gzip", gzipSync],
  ["br", brotliCompressSync]
])("decompresses %s, unless there is no body", async (encoding, compress) => {
  const { baseUrl } = await listen((_, response) =>
    response.writeHead(200, { "content-encoding": encoding }).end(compress("tea"))
  )
  expect([await bodyOf(await get(baseUrl)), await bodyOf(await get(baseUrl, "HEAD"))]).toEqual(["tea", ""])
})

describe("a proxy", () => {
  /** It answers each request itself, and opens no tunnel. */
  const startProxy = async () => {
    const seen = []
    const server = createServer(
      ({ url, headers }, response) => (seen.push([url, headers["proxy-authorization"]]), response.writeHead(418).end())
    )
    server.on("connect", ({ url }, socket) => (seen.push([url]), socket.end("HTTP/1.1 403 Forbidden\r\n\r\n")))
    await once(server.listen(0, "127.0.0.1"), "listening")
    onTestFinished(() => server.close().closeAllConnections())
    return { host: `127.0.0.1:${server.address().port}`, seen }
  }
  const none = { http_proxy: "", https_proxy: "", no_proxy: "", HTTP_PROXY: "", HTTPS_PROXY: "", NO_PROXY: "" }
  const callApi = async (baseUrl, env) => {
    const path = makeFolder().save("a.json", JSON.stringify(documentOf({ run: {} })))
    const { stdout } = await runUntilAnswered([bin, "openapi", path, "--base-url", baseUrl], [call(1, "run")], {
      env: { ...none, ...env }
    })
    return textOf(repliesIn(stdout)[0])
  }

  it("gets the requests for an API and for an upstream, with or without a scheme in its variable", async () => {
    const { host, seen } = await startProxy()
    expect(await callApi("http://api.invalid", { HTTP_PROXY: `http://me:pw@${host}` })).toContain("HTTP 418")
    expect(await callApi("https://api.invalid", { https_proxy: host })).toContain("so the request was not sent")
    const { stderr } = await runToEnd([bin, "list", "--url", "http://mcp.invalid/mcp"], [], {
      env: { ...none, HTTP_PROXY: host }
    })
    expect(stderr).toContain("HTTP 418")
    expect(seen.slice(0, 3)).toEqual([
      ["http://api.invalid/run", `Basic ${btoa("me:pw")}`],
      ["api.invalid:443"],
      ["http://mcp.invalid/mcp", undefined]
    ])
  })

  it("gets none for loopback, or for a host in NO_PROXY", async () => {
    const [{ host, seen }, { baseUrl }] = [await startProxy(), await listen()]
    // This spelling of the loopback address is not known as one.
    const mapped = baseUrl.replace("127.0.0.1", "[::ffff:7f00:1]")
    expect(await callApi(baseUrl, { HTTP_PROXY: host })).toBe("ok")
    await callApi(mapped, { HTTP_PROXY: host, NO_PROXY: "example.com,[::ffff:7f00:1]" })
    expect(seen).toEqual([])
    expect(await callApi(mapped, { HTTP_PROXY: host })).toContain("HTTP 418")
  })
})
