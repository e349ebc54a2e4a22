import { Readable } from "node:stream"
import { gzipSync } from "node:zlib"
import { describe, expect, it } from "vitest"
import * as Limits from "../../../../src/Limits.ts"
import { documentOf, listen, toolsOf } from "../../../support/restApi.ts"
import { clock } from "../../../support/clock.ts"
import { eventually } from "../../../support/wire.ts"

const MiB = 1 << 20
const document = documentOf({ op: { method: "get" }, fine: { method: "get" } })

const serve = async (respond, options = {}, serverOptions = {}) => {
  const api = await listen((request, response) =>
    request.url === "/fine" ? response.end("ok") : respond(response, request)
  )
  return { ...api, ...(await toolsOf(document, { baseUrl: api.baseUrl, ...options }, serverOptions)) }
}
const answer =
  (type, body, status = 200, headers = {}) =>
  (response) =>
    response.writeHead(status, { "content-type": type, ...headers }).end(body)
const resultOf = async (...args) => (await serve(...args)).call("op")

describe("a response", () => {
  const json = '{ "id": 9007199254740993, "price": 1.10 }'
  it.each([
    ["application/json", json, json],
    ["text/plain; charset=windows-1252", Buffer.from([0x80, 0xe9]), "€é"],
    ['text/csv; charset="Shift_JIS"', Buffer.from([0x93, 0xfa]), "日"],
    ["text/plain", Buffer.from("\ufeffé", "utf16le"), "é"],
    ["text/plain; charset=unknown", "é", "é"],
    [
      "application/xml",
      Buffer.from('<?xml version="1.0" encoding="latin1"?>é', "latin1"),
      '<?xml version="1.0" encoding="latin1"?>é'
    ],
    ["application/octet-stream", "é", "é"],
    ["image/svg+xml", "<svg/>", "<svg/>"],
    ["text/plain", "", "The API answered with HTTP 200 and no body"]
  ])("of %s is text", async (type, body, text) => {
    expect(await resultOf(answer(type, body))).toMatchObject({ isError: false, text })
  })

  it.each([
    ["image/png", { type: "image", mimeType: "image/png", data: "iQD/" }],
    ["audio/wav", { type: "audio", mimeType: "audio/wav", data: "iQD/" }],
    ["application/zip", { type: "resource", resource: { mimeType: "application/zip", blob: "iQD/" } }]
  ])("of %s keeps its bytes", async (type, block) => {
    expect((await resultOf(answer(type, Buffer.from([0x89, 0, 0xff])))).content).toMatchObject([block])
  })

  it("with a failing status is an error with its body, and is not retried", async () => {
    const { call, seen } = await serve(answer("application/json", json, 503, { "retry-after": "2" }))
    const text = `The API answered with HTTP 503 (retry after 2 seconds):\n${json}`
    expect(await call("op")).toMatchObject({ isError: true, text })
    expect(seen).toHaveLength(1)
  })

  it.each([
    [{}, {}, 1000],
    [{ paging: false }, { paging: true }, 1000],
    [{ paging: true }, {}, 8 * MiB],
    [{}, { paging: true }, 8 * MiB]
  ])(
    "with the options %j on a server with %j is read up to %i bytes",
    async (options, serverOptions, bound) => {
      const limits = { maxOutputBytes: 1000 }
      const outcome = (length) =>
        resultOf(answer("text/plain", Buffer.alloc(length, "a")), options, { limits, ...serverOptions }).then(
          ({ text }) => text.slice(0, 200),
          ({ message }) => message
        )
      expect(await outcome(bound)).not.toContain("its response is longer")
      expect(await outcome(bound + 1)).toContain(`its response is longer than ${bound} bytes`)
    },
    30_000
  )

  it("longer than maxOutputBytes is read in pages", async () => {
    const long = "é0123456789\n".repeat(200_000)
    const { call } = await serve(answer("text/plain", long), {}, { paging: true })
    const pages = [await call("op")]
    for (let cursor; (cursor = pages.at(-1)._meta?.["sluice-mcp/nextCursor"]);)
      pages.push(await call("read_more", { cursor }))
    expect(pages.length).toBeGreaterThan(1)
    expect(pages.map(({ content }) => content[0].text).join("") === long).toBe(true)
  })
})

describe("a configured header that the API echoes", () => {
  const token = "s3cr3t/T0ken+x=="
  const basic = `Basic ${btoa("user:pa55word!")}`
  const headers = { authorization: `Bearer ${token}`, "x-auth": basic, cookie: "a=1; sid=c00kie-value", "x-key": "k3y" }

  it.each([
    `Bearer ${token}`,
    token,
    token.replace("/", "\\/"),
    token.replace("+", "\\u002B"),
    token.replace("/", "&#x2F;"),
    encodeURIComponent(token),
    btoa(token),
    basic.slice(6),
    "pa55word!",
    "c00kie-value",
    "k3y"
  ])("is hidden as %s", async (echo) => {
    expect((await resultOf(answer("text/plain", `<${echo}>`), { headers })).text).toBe("<[redacted]>")
    expect((await resultOf(answer("text/plain", `<${echo}>`, 401), { headers })).text).toMatch(/401:\n<\[redacted\]>$/)
  })

  it("withholds binary data", async () => {
    const result = await resultOf(answer("image/png", `\0${token}`), { headers })
    expect(result).toMatchObject({ isError: true, content: [{ text: expect.stringContaining("is not shown") }] })
  })

  it("is left alone if it is a version, a media type or a short setting", async () => {
    const plain = { "x-api-version": "2022-11-28", accept: "application/json", "x-page": "2" }
    const body = JSON.stringify(plain)
    expect((await resultOf(answer("application/json", body), { headers: plain })).text).toBe(body)
  })

  it("is hidden however long it is", async () => {
    const long = Array.from({ length: 1500 }, (_, index) => `a-${index}_.`).join("")
    expect((await resultOf(answer("text/plain", long), { headers: { "x-key": long } })).text).toMatch(
      /^(\[redacted\])+$/
    )
  })
})

describe("one call is the cost of a response that", () => {
  const endless = function* () {
    for (;;) yield Buffer.alloc(65_536, "a")
  }
  const drip = (response) => {
    const timer = setInterval(() => response.write("a"), 5)
    response.on("close", () => clearInterval(timer))
  }
  const bomb = Buffer.concat(Array(1024).fill(gzipSync(Buffer.alloc(1 << 20, "a"))))
  const brief = { timeout: 2000 }
  /** A tool's own timeout is an error of the protocol. */
  const asResult = (error) => ({ isError: true, text: error.message })

  it.each([
    ["never starts", () => {}, brief, /2000 ms/],
    ["drips for ever", drip, brief, /2000 ms/],
    ["pours for ever", (response) => Readable.from(endless()).pipe(response), {}, /is longer than/],
    ["inflates to 1 GiB", answer("text/plain", bomb, 200, { "content-encoding": "gzip" }), {}, /is longer than/],
    [
      "cannot be inflated",
      answer("text/plain", "plain text", 200, { "content-encoding": "gzip" }),
      {},
      /could not be decoded/
    ],
    ["breaks off", (response) => response.write("a", () => response.destroy()), {}, /connection to the API failed/]
  ])("%s", async (_, respond, options, message) => {
    const { call, as, seen } = await serve(respond, options)
    const other = await as("other")
    clock.stop()
    const [bad, good] = [call("op").catch(asResult), await other("fine")]
    await eventually(() => seen.length === 2)
    await clock.advance(options.timeout ?? 0)
    expect(await bad).toMatchObject({ isError: true, text: expect.stringMatching(message) })
    expect([good.text, (await call("fine")).text]).toEqual(["ok", "ok"])
    expect(seen).toHaveLength(3)
    await eventually(() => seen.every(({ closed }) => closed))
  })

  it("is cancelled, which closes its connection", async () => {
    const { call, seen } = await serve(drip)
    const controller = new AbortController()
    const calling = call("op", {}, controller.signal).catch(() => {})
    await eventually(() => seen.length === 1)
    controller.abort()
    await calling
    await eventually(() => seen[0].closed)
  })
})

it("says that the API is down, and not where it is", async () => {
  const { call, close } = await serve(() => {})
  await close()
  const text = "The API refused the connection, so the request was not sent (ECONNREFUSED)"
  expect(await call("op")).toMatchObject({ isError: true, text })
})

it("50 responses of 7 MiB at once stay within limits.memory, and those with no room say that the tool ran", async () => {
  const waiting = []
  const limits = Limits.raised({ memory: 32 * MiB, maxConcurrentRequests: 64 })
  const { call, server } = await serve((response) => waiting.push(response), {}, { limits, paging: true })
  const { memory } = server.core
  const results = Array.from({ length: 50 }, () => call("op"))
  await eventually(() => waiting.length === 50)
  let refused = 0
  for (const result of results) void result.then(({ text }) => (refused += /did run.*no room/.test(text)))
  const body = Buffer.alloc(7 * MiB, "x")
  for (const response of waiting) response.writeHead(200, { "content-type": "text/plain" }).write(body)
  await eventually(() => refused >= 46)
  expect(memory.total).toBeLessThanOrEqual(limits.memory)
  for (const response of waiting) response.end()
  const served = (await Promise.all(results)).filter(({ isError }) => !isError)
  expect(served.length).toBe(50 - refused)
  expect(served.length).toBeGreaterThan(0)
  expect((await call("fine")).text).toBe("ok")
})
