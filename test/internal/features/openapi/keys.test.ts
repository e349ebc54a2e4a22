/** A key goes to one origin, and to no client. */
import { describe, expect, it, vi } from "vitest"
import { connectClient, stdioClients } from "../../../support/clients.ts"
import { refusalOf } from "../../../support/documents.ts"
import { bin } from "../../../support/process.ts"
import { runToEnd } from "../../../support/programs.ts"
import { documentOf, listen, toolsOf } from "../../../support/restApi.ts"

vi.setConfig({ testTimeout: 60_000 })

const key = "sk-0123456789abcdef"
const credentials = { authorization: `Bearer ${key}`, "x-api-key": key, cookie: `id=${key}` }
const at = (url, variables?) => ({ servers: [{ url, variables }] })
const get = (operationId, more = {}) => ({ get: { operationId, ...more } })
const hasKey = (request) => JSON.stringify(request).includes(key)
const textOf = ({ content }) => content[0].text

describe("the configured headers", () => {
  it.each([
    ["a record", credentials],
    ["Headers", new Headers(credentials)],
    ["a function", async () => credentials]
  ])("as %s reach only the origin of the document's first server", async (_, headers) => {
    const [api, other] = [await listen(), await listen()]
    const port = { default: new URL(other.baseUrl).port }
    const paths = {
      "/operation": get("operation", at(other.baseUrl)),
      "/path": { ...at(other.baseUrl), ...get("path") },
      "/variable": get("variable", at("http://127.0.0.1:{port}", { port })),
      "/plain": get("plain"),
      "/versioned": { ...at(other.baseUrl), ...get("versioned", at(`${api.baseUrl}/v2`)) }
    }
    const document = { openapi: "3.1.0", servers: [{ url: api.baseUrl }, { url: other.baseUrl }], paths }
    const { call, logs } = await toolsOf(document, { headers })
    await Promise.all(Object.keys(paths).map((path) => call(path.slice(1), {})))
    expect([api.seen.map(hasKey), other.seen.map(hasKey)]).toEqual([
      [true, true],
      [false, false, false]
    ])
    expect(logs).toEqual([expect.stringContaining(`no configured header to ${other.baseUrl}`)])

    await (await toolsOf(document, { headers, include: ["path"] })).call("path", {})
    await (await toolsOf(document, { headers, baseUrl: api.baseUrl })).call("path", {})
    expect([other.seen.map(hasKey)[3], api.seen.map(hasKey)[2]]).toEqual([false, true])
  })

  it("need one origin in a document that names no server for the whole API", async () => {
    const [api, other] = [await listen(), await listen()]
    const documentWith = (more) => ({
      openapi: "3.0.3",
      paths: { "/a": get("a", at(api.baseUrl)), "/b": get("b", more) }
    })
    await (await toolsOf(documentWith(at(`${api.baseUrl}/v2`)), { headers: credentials })).call("b", {})
    await (await toolsOf(documentWith(at(other.baseUrl)), {})).call("b", {})
    expect([api.seen.map(hasKey), other.seen.map(hasKey)]).toEqual([[true], [false]])
    for (const more of [at(other.baseUrl), {}]) {
      expect(await refusalOf(documentWith(more), { headers: credentials })).toMatch(/which origin.*give baseUrl/)
    }
  })

  it("do not follow a document that has moved to another origin", async () => {
    const document = JSON.stringify({ ...documentOf({ op: {} }), ...at("/v1") })
    const mirror = await listen((_, response) => response.end(document))
    const api = await listen((_, response) => response.writeHead(302, { location: mirror.baseUrl }).end())
    const { code, stderr } = await runToEnd([bin, "openapi", api.baseUrl, "--header", `X-Key: ${key}`])
    expect([code, stderr]).toEqual([1, expect.stringContaining("--base-url")])
  })
})

describe("a redirect to another origin", () => {
  const redirecting = async (locationOf) => {
    const other = await listen()
    const api = await listen(({ url }, response) =>
      response.writeHead(307, { location: other.baseUrl + locationOf(url) }).end()
    )
    return { api, other }
  }

  it.each([`api_key=${key}`, "key=abc", `k=${key}`, key])("loses the %s of baseUrl", async (query) => {
    const { api, other } = await redirecting((url) => `${url}&sig=a%2Fb+c`)
    await (await toolsOf(documentOf({ op: {} }), { baseUrl: `${api.baseUrl}?${query}&format=json` })).call("op", {})
    expect(other.seen.map(({ url }) => url)).toEqual(["/op?format=json&sig=a%2Fb+c"])
  })

  it.each([
    [`/production?token=${key}&a=1`, ["/production?a=1"]],
    [`/${key}/file`, []]
  ])("to %s takes no header's key along", async (location, expected) => {
    const { api, other } = await redirecting(() => location)
    const headers = { ...credentials, "x-environment": "production" }
    await (await toolsOf(documentOf({ op: {} }), { baseUrl: api.baseUrl, headers })).call("op", {})
    expect(other.seen.map(({ url }) => url)).toEqual(expected)
  })
})

describe("the query of baseUrl", () => {
  const echoed = async (query, status = 200) => {
    const api = await listen(({ url }, response) => {
      const { search, searchParams } = new URL(url, api.baseUrl)
      const forms = [search, `?${searchParams}`, encodeURIComponent(search), [...searchParams.values()].join()]
      response.writeHead(status).end(JSON.stringify(forms))
    })
    const { call } = await toolsOf(documentOf({ op: {} }), { baseUrl: `${api.baseUrl}/v1?${query}` })
    const text = textOf(await call("op", {}))
    expect(api.seen[0].url).toBe(`/v1/op?${query}`)
    return text
  }

  it.each([
    "api_key=hush",
    "appid=hushhush",
    "k=hushhushhushhush",
    "code=hush%2Bhush%2F%3D",
    "access_token=hush+hush/",
    "format=json&subscription-key=hush%20%C3%A9%20hush"
  ])("has its key hidden, in a result and in an error: %s", async (query) => {
    for (const text of [await echoed(query), await echoed(query, 400)]) {
      expect(text).toContain("[redacted]")
      expect(text).not.toContain("hush")
    }
  })

  it.each(["k=hush0123", "sort_key=name", "sort_key=created_at", "cache_bypass=true", "use_token=true", "code=US"])(
    "has what may be a setting hidden only after its name: %s",
    async (query) => {
      expect(JSON.parse(await echoed(query))).toEqual([
        "?[redacted]",
        "?[redacted]",
        "%3F[redacted]",
        query.split("=")[1]
      ])
    }
  )

  it("keeps its settings", async () => {
    const query = "format=json&env=production&api-version=2024-01-01-preview&author=ada&tenant=contoso-production"
    expect(await echoed(query)).not.toContain("redacted")
  })
})

describe("${env:X} in a URL of the command", () => {
  it("is filled in, and a key stays whole and hidden", async () => {
    const document = JSON.stringify(documentOf({ op: {} }))
    const api = await listen(({ url }, response) => response.end(url === "/api.json" ? document : url))
    const env = {
      API: api.baseUrl,
      TENANT: "acme-corp",
      BOT_TOKEN: key,
      CHAT: "7:hush0123hush0123",
      K: "hush+hush&x=1#/"
    }
    const base = "${env:API}/${env:TENANT}/bot${env:BOT_TOKEN}/${env:CHAT}?key=${env:K}"
    const args = [bin, "openapi", "${env:API}/api.json", "--base-url", base]
    const { call } = await connectClient(stdioClients[0], { args, env })
    expect(textOf(await call("op"))).toBe("/acme-corp/bot[redacted]/[redacted]/op?key=[redacted]")
    const { pathname, searchParams } = new URL(api.seen[1].url, api.baseUrl)
    expect([pathname, [...searchParams]]).toEqual([`/acme-corp/bot${key}/${env.CHAT}/op`, [["key", env.K]]])
  })

  it.each([
    ["openapi", "a.json", "--base-url"],
    ["list", "--url"]
  ])("must be set: %s", async (...args) => {
    const { code, stderr } = await runToEnd([bin, ...args, "http://127.0.0.1:1?key=${env:NOT_SET}"])
    expect([code, stderr]).toEqual([2, expect.stringContaining('"NOT_SET", which is not set')])
  })
})
