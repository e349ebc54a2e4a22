import * as Effect from "effect/Effect"
import fc from "fast-check"
import parseTemplate from "uri-templates"
import { describe, expect, it } from "vitest"
import { Call } from "../../../../src/Call.ts"
import { bodyOf, documentOf, listen, toolsOf } from "../../../support/restApi.ts"
import { seeded } from "../../../support/stages.ts"

const string = { type: "string" }
const parameter = (name, place, more = {}) => ({ name, in: place, required: place === "path", schema: string, ...more })

const serve = async (operation, options = {}, respond?) => {
  const api = await listen(respond)
  const tools = await toolsOf(documentOf({ op: operation }), { baseUrl: api.baseUrl, ...options })
  return { ...api, ...tools, op: (args) => tools.call("op", args) }
}

describe("an argument", () => {
  const pieces = [".", "..", "/", "\\", "%2e", "%2E", "%252e", "%2f", "?", "#", "&admin=1", "; admin=1", "@", ":", "//"]
  const more = ["\r\nx-admin: 1", "\t", "\0", " ", "é", "\ud800", "{id}", "$&", "a", "127.0.0.1"]
  const text = fc.oneof(
    fc.string(),
    fc.array(fc.constantFrom(...pieces, ...more), { maxLength: 3 }).map((parts) => parts.join(""))
  )
  const key = fc.oneof(fc.constantFrom("hue", "admin", "key", "q"), text)
  const value = fc.oneof(text, text, fc.array(text, { maxLength: 2 }), fc.dictionary(key, text, { maxKeys: 2 }))
  const schema = { anyOf: [string, { type: "array", items: string }, { type: "object", properties: { hue: string } }] }

  it.each(
    ["simple", "label", "matrix"].flatMap((style) => [
      [style, false],
      [style, true]
    ])
  )(
    "never changes the host, the path's shape or the set of headers (%s, explode: %s)",
    async (style, explode) => {
      const { baseUrl, seen } = await listen()
      const parameters = [
        parameter("id", "path", { style, explode, schema }),
        parameter("q", "query", { explode, schema }),
        parameter("c", "cookie", { explode, schema }),
        parameter("x-note", "header", { explode, schema })
      ]
      const { call } = await toolsOf(documentOf({ op: { path: "/{id}/end", parameters } }), {
        baseUrl: `${baseUrl}/v1`,
        headers: { "x-key": "configured", cookie: "key=configured" }
      })
      const plain = { id: "a", q: "a", c: "a", "x-note": "a" }
      await call("op", plain)
      const usual = seen.pop().headers
      const counts = { sent: 0, refused: 0 }
      const changes = fc.dictionary(fc.constantFrom("id", ...Object.keys(plain)), value, { minKeys: 1, maxKeys: 2 })
      const property = fc.asyncProperty(changes, async (changed) => {
        const result = await call("op", { ...plain, ...changed })
        counts[result.isError ? "refused" : "sent"]++
        if (result.isError) {
          expect(result.text).toMatch(/^(The request was not sent|Invalid arguments)/)
          expect(seen).toEqual([])
          return
        }
        const { url, headers } = seen.pop()
        const [path, query] = url.split("?")
        expect(path).toMatch(/^\/v1\/[^/\\]+\/end$/)
        expect(new URL(baseUrl + decodeURIComponent(path).replace(/[?#\t\r\n]/g, "_")).pathname).toMatch(
          /^\/v1\/.+\/end$/
        )
        expect(["q", "hue"]).toEqual(expect.arrayContaining([...new URLSearchParams(query).keys()]))
        expect({ ...headers, cookie: "", "x-note": "" }).toEqual({ ...usual, cookie: "", "x-note": "" })
        expect(headers.cookie).toMatch(/^key=configured(; (c|hue)=[^; ]*)*$/)
      })
      await fc.assert(property, seeded(300))
      expect(counts.sent).toBeGreaterThan(100)
      expect(counts.refused).toBeGreaterThan(10)
    },
    90_000
  )

  it.each(["", ".", "..", "%2e%2E", "%252e%252e", "a/../b", "..\\a", "..;a", "/"])(
    "cannot be %j in a path",
    async (id) => {
      const { op, seen } = await serve({ path: "/a/{id}", parameters: [parameter("id", "path")] })
      expect(await op({ id })).toMatchObject({
        isError: true,
        text: expect.stringContaining('"id" is part of the path')
      })
      expect(seen).toEqual([])
    }
  )

  it("cannot make .. together with its neighbour", async () => {
    const { op, seen } = await serve({
      path: "/a/{x}{y}",
      parameters: [parameter("x", "path"), parameter("y", "path")]
    })
    expect((await op({ x: ".", y: "." })).isError).toBe(true)
    await op({ x: "a/b", y: "..c" })
    expect(seen.map(({ url }) => url)).toEqual(["/a/a%2Fb..c"])
  })

  it("that is a free-form object adds any query parameter but the operation's others", async () => {
    const free = parameter("filter", "query", { schema: { type: "object", additionalProperties: true } })
    const { op, seen } = await serve({ parameters: [free, parameter("limit", "query")] })
    for (const name of ["limit", "LIMIT", "limit[]"]) expect((await op({ filter: { [name]: 1 } })).isError).toBe(true)
    await op({ filter: { "a&b": 1 } })
    expect(seen.map(({ url }) => url)).toEqual(["/op?a%26b=1"])
  })

  it("replaces neither a configured header or cookie, nor one that frames the request", async () => {
    const names = ["X-Key", "X_Key", "Host", "Content-Length", "Transfer-Encoding"]
    const parameters = [...names.map((name) => parameter(name, "header")), parameter("sid", "cookie")]
    const { op, seen } = await serve({ parameters }, { headers: { "x-key": "ours", Cookie: "sid=ours" } })
    await op({})
    for (const name of [...names, "sid"]) await op({ [name]: "7" })
    for (const { headers } of seen) expect(headers).toEqual({ ...seen[0].headers, "x-key": "ours", cookie: "sid=ours" })
  })

  it("is joined by a space, or by a tab in Swagger 2.0", async () => {
    const { baseUrl, seen } = await listen()
    const parameters = ["ssv", "tsv"].map((name) => ({
      name,
      in: "query",
      type: "array",
      items: string,
      collectionFormat: name
    }))
    const { info, paths } = documentOf({ op: { parameters } })
    const { call } = await toolsOf({ swagger: "2.0", info, paths }, { baseUrl })
    await call("op", { ssv: ["a", "b"], tsv: ["a", "b"] })
    expect(seen[0].url).toBe("/op?ssv=a%20b&tsv=a%09b")
  })

  it("is written as a document, or nested in brackets, where the parameter says so", async () => {
    const content = { "application/json": { schema: { type: "object" } } }
    const { op, seen } = await serve({
      parameters: [
        { name: "j", in: "query", content },
        { name: "x-j", in: "header", content },
        parameter("d", "query", { style: "deepObject", schema: { type: "object" } })
      ]
    })
    await op({ j: { a: "&" }, "x-j": { a: "é" }, d: { a: { b: [1] } } })
    expect([...new URLSearchParams(seen[0].url.slice(4))]).toEqual([
      ["j", '{"a":"&"}'],
      ["d[a][b][0]", "1"]
    ])
    expect(JSON.parse(seen[0].headers["x-j"])).toEqual({ a: "é" })
  })
})

describe.each([
  ["simple", ""],
  ["label", "."],
  ["matrix", ";"]
])("the style %s", (style, operator) => {
  const values = ["a b/é", ["a,b", "c=d"], { hue: "a;b", shade: "c" }]
  it.each([false, true])("agrees with a library for RFC 6570 (explode: %s)", async (explode) => {
    const { op, seen } = await serve({
      path: "/{id}",
      parameters: [parameter("id", "path", { style, explode, schema: {} })]
    })
    for (const id of values) await op({ id })
    const template = parseTemplate(`/{${operator}id${explode ? "*" : ""}}`)
    expect(seen.map(({ url }) => url)).toEqual(values.map((id) => template.fill({ id })))
  })
})

describe("a body", () => {
  it("that a GET declares is not sent", async () => {
    const { op, seen } = await serve({ method: "get", ...bodyOf("application/json", { type: "object" }) })
    expect((await op({})).text).toBe("ok")
    expect(seen).toMatchObject([{ method: "GET", body: Buffer.alloc(0) }])
  })

  it("that is binary must be base64", async () => {
    const { op, seen } = await serve(bodyOf("image/png", { type: "string", format: "binary" }))
    expect((await op({ body: "not base64!" })).isError).toBe(true)
    expect(seen).toEqual([])
  })

  it("keeps a field's name inside its part, and gives an object's part its type", async () => {
    const { op, seen } = await serve(bodyOf("multipart/form-data", { type: "object" }))
    await op({ body: { 'a"\r\nX-Part: 1': "x", meta: { a: 1 } } })
    const [{ body, headers }] = seen
    expect([...(await new Response(body, { headers }).formData()).values()]).toEqual(["x", '{"a":1}'])
    expect(
      String(body)
        .match(/^[\w-]+: .*/gm)
        .filter((line) => !line.includes("form-data"))
    ).toEqual(["Content-Type: application/json"])
  })
})

describe("the option headers", () => {
  const keyOf = ({ caller }) => ({ "x-key": `key-of-${caller}`, "x-none": undefined })
  it.each([
    ["a plain function", keyOf],
    ["an async function", async (call) => keyOf(call)],
    ["a function that gives an Effect", () => Effect.map(Call, keyOf)],
    ["an Effect", Effect.map(Call, keyOf)]
  ])("gives each caller its own key from %s", async (_, headers) => {
    const { as, seen } = await serve({ parameters: [parameter("who", "query")] }, { headers })
    await Promise.all(["a", "b"].map(async (who) => (await as(who))("op", { who })))
    expect(seen.map((each) => `${each.url} ${each.headers["x-key"]}`).sort()).toEqual([
      "/op?who=a key-of-a",
      "/op?who=b key-of-b"
    ])
    expect(seen[0].headers).not.toHaveProperty("x-none")
  })

  it("does not quote a value that HTTP does not allow", async () => {
    const { op, logs, seen } = await serve({}, { headers: () => ({ "x-key": "hunter2\nhunter2" }) })
    const outcome = await op({}).catch((error) => error)
    expect(JSON.stringify([outcome, logs])).not.toContain("hunter2")
    expect(seen).toEqual([])
  })
})

describe("a redirect", () => {
  const headers = { "x-key": "configured", authorization: "Bearer configured", cookie: "a=configured" }
  const redirect = (response, status, location) => response.writeHead(status, { location }).end()

  it.each([
    [307, "POST", "hello"],
    [308, "POST", "hello"],
    [302, "GET", ""],
    [303, "GET", ""]
  ])("with %i keeps the headers within the origin", async (status, method, body) => {
    const { op, seen } = await serve(bodyOf("text/plain", string), { headers }, ({ url }, response) =>
      url === "/op" ? redirect(response, status, "/next") : response.end("ok")
    )
    expect((await op({ body: "hello" })).text).toBe("ok")
    expect(seen[1]).toMatchObject({ method, headers, body: Buffer.from(body) })
  })

  it("drops them at another origin, also on the way back", async () => {
    const other = await listen((_, response) => redirect(response, 307, `${api.baseUrl}/back`))
    const api = await serve({}, { headers }, ({ url }, response) =>
      url === "/op" ? redirect(response, 307, other.baseUrl) : response.end("ok")
    )
    expect((await api.op({})).text).toBe("ok")
    expect(JSON.stringify([other.seen[0].headers, api.seen[1].headers])).not.toContain("configured")
  })

  it.each([
    [5, false],
    [6, true]
  ])("%i times over fails: %s", async (count, isError) => {
    const { op, seen } = await serve({}, {}, (_, response) =>
      seen.length > count ? response.end("ok") : redirect(response, 302, "/op")
    )
    expect(await op({})).toMatchObject({ isError })
    expect(seen).toHaveLength(6)
  })

  it("to another scheme is not followed", async () => {
    const { op } = await serve({}, {}, (_, response) => redirect(response, 302, "data:,hello"))
    expect((await op({})).text).toContain("not safe to follow")
  })
})
