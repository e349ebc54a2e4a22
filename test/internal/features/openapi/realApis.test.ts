/** What real APIs declare and answer. A request is what the call meant, or it is not sent. */
import { describe, expect, it } from "vitest"
import * as OpenApi from "../../../../src/OpenApi.ts"
import { ref, refusalOf } from "../../../support/documents.ts"
import { bodyOf, documentOf, listen } from "../../../support/restApi.ts"
import { serve } from "../../../support/tools.ts"
import { call, initialize } from "../../../support/wire.ts"

/** One operation, `run`. `send` gives the request that arrived, or the refusal. */
const apiOf = async (operation, more = {}, { respond, base = "", ...options } = {}) => {
  const { baseUrl, seen } = await listen(respond)
  const document = { ...documentOf({ run: operation }), ...more }
  const peer = await serve({ items: [OpenApi.tools(document, { baseUrl: baseUrl + base, ...options })] })
  let id = 0
  /** `args` may be JSON text, for the numbers that JavaScript would round. */
  const send = async (args = {}) => {
    const { length } = seen
    peer.send(
      JSON.stringify(call(++id, "run", 0)).replace(
        '"arguments":0',
        `"arguments":${typeof args === "string" ? args : JSON.stringify(args)}`
      )
    )
    const { result } = await peer.inbox.reply(id)
    const said = result.content.map(({ text }) => text)
    if (seen.length === length) return { refused: said[0] }
    const { headers, body } = seen.at(-1)
    const form = () => new Response(body, { headers }).formData()
    return { ...seen.at(-1), type: headers["content-type"], text: String(body), form, said }
  }
  return { ...peer, send, tool: (await peer.list())[0] }
}

const [text, integer] = [{ type: "string" }, { type: "integer", format: "int64" }]
const binary = { type: "string", format: "binary" }
const object = (properties, more = {}) => ({ type: "object", properties, ...more })
const query = (name, schema = text, more = {}) => ({ name, in: "query", schema, ...more })
const offering = (content) => ({
  requestBody: { content: Object.fromEntries(Object.entries(content).map(([type, schema]) => [type, { schema }])) }
})
const partOf = async (sent, name) => {
  const file = (await sent.form()).get(name)
  return typeof file === "string" ? file : { name: file.name, type: file.type, text: await file.text() }
}

describe("a GET", () => {
  it.each([
    [[query("state")], { status: "open" }],
    [[query("state")], { state: "open", label: "bug" }],
    [[], { status: "open" }]
  ])("with the parameters %j refuses %j", async (parameters, args) => {
    expect((await (await apiOf({ method: "get", parameters })).send(args)).refused).toMatch(/status|label/)
  })

  it.each(["get", "delete"])("sends the body that a %s declares", async (method) => {
    const { send } = await apiOf({ method, ...bodyOf("application/json", object({ query: text })) })
    expect(await send({ body: { query: "tea" } })).toMatchObject({
      method: method.toUpperCase(),
      text: '{"query":"tea"}'
    })
    if (method === "get") expect(await send()).toMatchObject({ text: "", type: undefined })
  })
})

describe("a file", () => {
  const multipart = (file, more?) => apiOf(bodyOf("multipart/form-data", object({ file, note: text })), more)
  const whole = () => apiOf(bodyOf("application/octet-stream", binary))

  it.each([
    "hello world",
    "Hello there all",
    "test",
    "password",
    "/tmp/report.pdf",
    "/home/me/uploads",
    "/Users/Me/MyDocs",
    "C:\\a.pdf",
    "docs/abc",
    "docs/README",
    "uploads/IMG_2041",
    "Documents/MyReport12",
    "",
    "https://example.com/a",
    { base64: "a.b" },
    { base64: "aGk=", text: "hi" },
    { name: "a.pdf" },
    { text: "a", type: "a\r\nb: c" }
  ])("given as %j is refused", async (file) => {
    expect((await (await multipart(binary)).send({ body: { file } })).refused).toContain("body.file")
    expect((await (await whole()).send({ body: file })).refused).toContain("body")
  })

  it.each([
    ["aGk/Pz4+", "hi??>>"],
    ["aGk_Pz4-", "hi??>>"],
    ["Zm9v", "foo"],
    ["AQID", "\x01\x02\x03"],
    ["aGVs\r\nbG8", "hello"],
    ["data:text/plain;base64,aGk=", "hi"],
    [{ base64: "dGVzdA==" }, "test"],
    [{ text: "hello world 🍵" }, "hello world 🍵"],
    [{ text: "" }, ""]
  ])("given as %j is sent", async (file, text) => {
    expect(await partOf(await (await multipart(binary)).send({ body: { file } }), "file")).toMatchObject({
      name: "file",
      text
    })
    expect((await (await whole()).send({ body: file })).text).toBe(text)
  })

  it("has the name and the type that are given, which stay text", async () => {
    const { send } = await multipart({ type: "array", items: binary })
    const files = [
      { text: "a", name: "Räk 1.pdf", type: "application/pdf" },
      { text: "b", name: 'x"\r\nContent-Type: a/b' }
    ]
    const parts = (await (await send({ body: { file: files } })).form()).getAll("file")
    expect(parts.map(({ name, type }) => [name, type])).toEqual([
      [files[0].name, "application/pdf"],
      [files[1].name, "application/octet-stream"]
    ])
  })

  it.each([
    {},
    { description: "The file" },
    { type: "string", contentMediaType: "image/png" },
    { type: "string", contentEncoding: "binary" },
    { anyOf: [binary, { type: "null" }] }
  ])("is what %j means in OpenAPI 3.1", async (schema) => {
    const sent = await (await multipart(schema, { openapi: "3.1.0" })).send({ body: { file: "aGk=", note: "aGk=" } })
    expect([await partOf(sent, "file"), await partOf(sent, "note")]).toMatchObject([{ text: "hi" }, "aGk="])
  })

  it("is only what is named as one, where a field takes text too", async () => {
    const { send } = await multipart({ oneOf: [binary, { type: "string", format: "uri" }] })
    expect(await partOf(await send({ body: { file: "https://example.com/a" } }), "file")).toBe("https://example.com/a")
    expect(await partOf(await send({ body: { file: { text: "hi" } } }), "file")).toMatchObject({ text: "hi" })
  })

  it.each([object({ image: binary, note: text }), object({ note: text })])(
    "chooses multipart over JSON of %j",
    async (json) => {
      const { send } = await apiOf(
        offering({ "application/json": json, "multipart/form-data": object({ image: binary, note: text }) })
      )
      expect(await send({ body: { note: "a" } })).toMatchObject({ type: "application/json", text: '{"note":"a"}' })
      for (const image of ["aGk=", { text: "hi" }])
        expect(await partOf(await send({ body: { image, note: "a" } }), "image")).toMatchObject({ text: "hi" })
    }
  )
})

describe("a value", () => {
  const place = object({ city: text })

  it("that is an object in a form is JSON under its name, unless it has a style", async () => {
    const body = { from: { city: "Oslo" }, to: { city: "Rome" }, extra: { a: 1 } }
    const sentWith = async (encoding?) => {
      const { send } = await apiOf(
        bodyOf("application/x-www-form-urlencoded", object({ from: place, to: place }), encoding)
      )
      return decodeURIComponent((await send({ body })).text)
    }
    expect(await sentWith()).toBe('from={"city":"Oslo"}&to={"city":"Rome"}&extra={"a":1}')
    expect(await sentWith({ to: { style: "deepObject" } })).toBe('from={"city":"Oslo"}&to[city]=Rome&extra={"a":1}')
  })

  it("is refused where two objects of a query would mix their members", async () => {
    const { send } = await apiOf({ parameters: [query("from", place), query("to", place)] })
    expect((await send({ from: { city: "Oslo" }, to: { city: "Rome" } })).refused).toContain('both be sent as "city"')
  })

  it("that is a list in an exploded object is repeated", async () => {
    const { send } = await apiOf({
      parameters: [query("pageable", object({ page: integer, sort: { type: "array", items: text } }))]
    })
    for (const [sort, sent] of [
      [["title,asc"], "&sort=title,asc"],
      [["a", "b"], "&sort=a&sort=b"],
      [[], ""]
    ])
      expect(decodeURIComponent((await send({ pageable: { page: 0, sort } })).url)).toBe(`/run?page=0${String(sent)}`)
  })

  it.each([
    [["json-patch+json", "strategic-merge-patch+json", "merge-patch+json"], "merge-patch+json"],
    [["json-patch+json", "json"], "json"]
  ])("of a PATCH that takes %j is labelled by what it is", async (types, forObject) => {
    const { send } = await apiOf({
      method: "patch",
      ...offering(
        Object.fromEntries(
          types.map((type) => [`application/${type}`, { type: type === "json-patch+json" ? "array" : "object" }])
        )
      )
    })
    expect((await send({ body: { a: 1 } })).type).toBe(`application/${forObject}`)
    expect((await send({ body: [{ op: "remove", path: "/a" }] })).type).toBe("application/json-patch+json")
  })

  it("that clears a field in a PATCH is sent, or refused if it cannot be", async () => {
    const schema = object({
      image: { ...binary, nullable: true },
      tags: { type: "array" },
      note: { ...text, nullable: true }
    })
    const { send } = await apiOf({
      method: "patch",
      ...offering({ "application/json": schema, "multipart/form-data": schema })
    })
    for (const body of [{ image: null, tags: [] }, { image: "" }])
      expect((await send({ body })).text).toBe(JSON.stringify(body))
    for (const more of [{ tags: [] }, { note: null }])
      expect((await send({ body: { image: { text: "a" }, ...more } })).refused).toContain("in a call that has no file")

    const typed = object({ a: text, b: integer, c: object({ d: { enum: ["x"] } }) })
    const patch = await apiOf({
      method: "patch",
      ...offering({ "application/json-patch+json": typed, "application/merge-patch+json": typed })
    })
    expect((await patch.send({ body: { a: null, b: "1", c: { d: null } } })).text).toBe(
      '{"a":null,"b":1,"c":{"d":null}}'
    )
    expect((await patch.send({ body: [{ op: "remove", path: "/a" }] })).type).toBe("application/json-patch+json")
  })

  describe("that is a large integer", () => {
    const parameters = [
      { name: "id", in: "path", schema: integer },
      query("after", integer),
      { name: "X-Id", in: "header", schema: integer }
    ]
    const api = () =>
      apiOf({
        path: "/{id}",
        parameters,
        ...bodyOf(
          "application/json",
          object({ ids: { type: "array", items: { ...integer, maximum: 1e21 } }, name: text, any: {} })
        )
      })

    it.each(["1838201947261534209", "20000000000000001234", "-9007199254740993"])(
      "keeps the digits of %s, in quotes or not",
      async (digits) => {
        const { send } = await api()
        for (const id of [digits, `"${digits}"`]) {
          expect(
            await send(`{"id":${id},"after":${id},"X-Id":${id},"body":{"ids":[${id}],"name":${id},"any":${id}}}`)
          ).toMatchObject({
            url: `/${digits}?after=${digits}`,
            headers: { "x-id": digits },
            text: `{"ids":[${digits}],"name":"${digits}","any":${id}}`
          })
        }
      }
    )

    it("is refused if a host may have rounded it, and is still checked", async () => {
      const { send } = await api()
      expect((await send({ id: Number("1838201947261534209"), body: {} })).refused).toContain(
        "Give its digits as a string"
      )
      expect((await send({ id: "1838201947261534200", body: {} })).url).toBe("/1838201947261534200")
      expect((await send({ id: 1, body: { ids: ["2000000000000000000001"] } })).refused).toContain("must be <=")
    })
  })
})

describe("an argument", () => {
  it("has a name that the APIs of models take, and is sent under its own", async () => {
    const names = ["page[size]", "page_size", "DateSent<", "DateSent>", "$filter", "名前", "x".repeat(65), "a.b-c"]
    const { tool, send } = await apiOf({ parameters: names.map((name) => query(name)) })
    const shown = Object.keys(tool.inputSchema.properties)
    expect(shown.toSpliced(6, 1)).toEqual([
      "query_page_size",
      "page_size",
      "DateSent_lt",
      "DateSent_gt",
      "filter",
      "value",
      "a.b-c"
    ])
    expect(shown[6]).toMatch(/^\w{64}$/)
    const { url } = await send(Object.fromEntries(shown.map((name) => [name, "1"])))
    expect([...new URL(url, "http://localhost").searchParams.keys()]).toEqual(names)
  })

  it("that is required is filled in from its default or its one value, but never in the path", async () => {
    const required = { required: true }
    const { send } = await apiOf({
      path: "/{id}",
      parameters: [
        { name: "id", in: "path", schema: { ...text, default: "me" } },
        query("api-version", { ...text, default: "2024-01-01" }, required),
        query("limit", { ...integer, default: 5 }),
        { name: "X-Kind", in: "header", schema: { enum: ["a"] }, ...required }
      ]
    })
    expect(await send({ id: "1" })).toMatchObject({ url: "/1?api-version=2024-01-01", headers: { "x-kind": "a" } })
    expect((await send({ id: "1", "api-version": "2" })).url).toBe("/1?api-version=2")
    expect((await send()).refused).toContain("id: Missing key")
  })

  it.each([
    { ...text, default: 1.0 },
    { ...text, enum: [2.1] },
    { ...integer, default: 2 ** 63 }
  ])("is asked for if parsing may have changed the value in %j", async (schema) =>
    expect((await (await apiOf({ parameters: [query("v", schema, { required: true })] })).send()).refused).toContain(
      "v: Missing key"
    )
  )

  it("is not offered if the base URL sets it", async () => {
    const { send } = await apiOf({ parameters: [query("lang", text, { required: true })] }, {}, { base: "/?lang=en" })
    expect([(await send()).url, (await send({ lang: "fr" })).refused]).toEqual([
      "/run?lang=en",
      expect.stringContaining("lang")
    ])
  })

  it("that is missing is named with all the others", async () => {
    const { send } = await apiOf({
      parameters: ["a", "b", "c"].map((name) => query(name, text, { required: true })),
      ...bodyOf("application/json", object({}, { required: ["x", "y"] }))
    })
    expect((await send()).refused).toContain("a: Missing key. Also missing: b, c, body")
    expect((await send({ a: "", b: "", c: "", body: {} })).refused).toContain("body.x: Missing key. Also missing: y")
  })

  const schemas = {
    Base: object({ id: { ...text, readOnly: true }, name: text }),
    Named: { required: ["id", "name"] },
    Deep: { allOf: [ref("Named")] }
  }
  it.each([
    { allOf: [ref("Base"), ref("Named")] },
    { allOf: [ref("Base"), ref("Deep")] },
    { ...schemas.Base, oneOf: [ref("Named")] }
  ])("that is read-only is not demanded by another part of %j", async (schema) => {
    const { send } = await apiOf(bodyOf("application/json", object({ own: schema, other: ref("Named") })), {
      components: { schemas }
    })
    expect((await send({ body: { own: { name: "a" } } })).text).toBe('{"own":{"name":"a"}}')
    expect((await send({ body: { own: {} } })).refused).toContain("name: Missing key")
    expect((await send({ body: { other: { name: "a" } } })).refused).toContain("id: Missing key")
  })

  it.each([{ $id: "https://example.com/pet" }, {}])("may refer to the $defs of its own schema, with %j", async (id) => {
    const Pet = { ...id, ...object({ age: { $ref: "#/$defs/Age" } }), $defs: { Age: integer } }
    const { send } = await apiOf(bodyOf("application/json", ref("Pet")), {
      openapi: "3.1.0",
      components: { schemas: { Pet } }
    })
    expect((await send({ body: { age: 3 } })).text).toBe('{"age":3}')
    expect((await send({ body: { age: "old" } })).refused).toContain("must be integer")
  })
})

it.each([
  ["/shop/v2", "", "/shop/v2/run"],
  ["/shop/v2", "/?k=1", "/shop/v2/run?k=1"],
  ["/shop/v2", "/other", "/other/run"],
  ["/shop/v2", "/.", "/run"],
  ["//example.com/v2", "", "/run"],
  ["https://example.com/v2", "", "/run"]
])("the server %s and a base URL that ends in %j give %s", async (url, base, path) => {
  expect((await (await apiOf({}, { servers: [{ url }] }, { base })).send()).url).toBe(path)
})

describe("a response", () => {
  const answering = (status, headers, body, operation = {}, options = {}) =>
    apiOf(operation, {}, { respond: (_, response) => response.writeHead(status, headers).end(body), ...options }).then(
      async ({ send }) => (await send()).said
    )

  it("shows Location, Link and the headers that are declared, and no other", async () => {
    expect(await answering(201, { location: "/pets/7", server: "x" })).toEqual([
      "The API answered with HTTP 201 and no body\n\nResponse headers:\nLocation: /pets/7"
    ])
    const responses = { 200: { headers: { "X-Cursor": {}, "X-Absent": {}, "Set-Cookie": {} } } }
    const headers = { link: ['</a>; rel="next"', "</b>"], "x-cursor": "c2", "set-cookie": "a=b", "x-other": "1" }
    expect(await answering(200, headers, "[]", { responses })).toEqual([
      "[]",
      'Response headers:\nX-Cursor: c2\nLink: </a>; rel="next", </b>'
    ])
    expect(await answering(409, { location: "/pets/7" }, "Taken")).toEqual([
      expect.stringMatching(/409:\nTaken\n.*Location: \/pets\/7/s)
    ])
  })

  it("has only secrets hidden, in its headers too", async () => {
    const settings = {
      "X-Environment": "production",
      "X-Region": "europe-west1",
      "X-Author": "somebody",
      "X-Tenant-Id": crypto.randomUUID(),
      "X-Date": "2024-01-01"
    }
    const secrets = {
      "X-Api-Key": "opensesame",
      "X-Access": "Zk3pQ9xLm2",
      "X-Service-Account": "9fK2mQ7xLp4ZtR8vB3nW6yHc",
      "X-Magic": "Sunshine42",
      "X-Access-Code": "483920175521",
      "X-Custom": "0f8fad5b-d9cb-469f-a165-70867728950e"
    }
    const headers = { ...settings, ...secrets }
    const body = Object.values(headers).map((value) => `${value}-assets`)
    const said = await answering(200, { link: "</a?key=opensesame>" }, body.join(" "), {}, { headers })
    expect(said).toEqual([
      [...body.slice(0, 5), ...Array(6).fill("[redacted]-assets")].join(" "),
      "Response headers:\nLink: </a?key=[redacted]>"
    ])
  })
})

describe("a document", () => {
  const namesIn = async (document, options) =>
    (
      await (await serve({ items: [OpenApi.tools(document, { baseUrl: "http://127.0.0.1:1", ...options })] })).list()
    ).map(({ name }) => name)

  it("of OpenAPI 3.2 has QUERY, other methods and a whole query", async () => {
    const { baseUrl, seen } = await listen()
    const whole = {
      name: "all",
      in: "querystring",
      content: { "application/x-www-form-urlencoded": { schema: object({ a: text }) } }
    }
    const search = {
      operationId: "search",
      requestBody: { content: { "application/json": { $ref: "#/components/mediaTypes/Query" } } }
    }
    const paths = { "/a": { query: search, additionalOperations: { PURGE: { parameters: [whole] }, CONNECT: {} } } }
    const document = { openapi: "3.2.0", paths, components: { mediaTypes: { Query: { schema: object({ q: text }) } } } }
    const peer = await serve({ items: [OpenApi.tools(document, { baseUrl })] })
    expect((await peer.list()).map(({ name, annotations }) => [name, annotations.readOnlyHint])).toEqual([
      ["search", true],
      ["purge_a", false]
    ])
    await peer.call("search", { body: { q: 1 } })
    await peer.call("purge_a", { all: { a: "x&y" } })
    expect(seen.map(({ method, url, body }) => `${method} ${url} ${body}`)).toEqual([
      'QUERY /a {"q":"1"}',
      "PURGE /a?a=x%26y "
    ])
  })

  it("names a tool by its method and path if its id cannot be spelled", async () => {
    const ids = {
      查询用户: { path: "/users", method: "get" },
      删除UsingDELETE: { path: "/a", method: "delete" },
      "--": { path: "/b" },
      créer: {}
    }
    expect(await namesIn(documentOf(ids))).toEqual(["get_users", "delete_a", "post_b", "cr_er"])
  })

  it.each([
    [{ summary: "List pets" }, undefined, "List pets"],
    [{ summary: "List pets", description: "List pets." }, undefined, "List pets."],
    [{ summary: "List pets", description: "List pets, by age." }, "List pets", "List pets, by age."]
  ])("says the words of %j once", async (words, title, description) => {
    const { tool } = await apiOf(words)
    expect([tool.title, tool.description]).toEqual([title, description])
  })

  it("gives the instructions, unless some callers may not see it", async () => {
    const info = { title: "Pets", description: "Sells pets." }
    const instructionsWith = async (options) =>
      (await (await apiOf({}, { info }, options)).ask({ ...initialize(), id: "again" })).result.instructions
    expect([await instructionsWith({}), await instructionsWith({ visible: () => true })]).toEqual([
      "Pets\n\nSells pets.",
      undefined
    ])
  })

  it.each([
    [{ include: ["tag:pets"] }, ["a", "b"]],
    [{ include: ["method:delete", "c"] }, ["b", "c"]],
    [{ include: ["tag:pet*"], exclude: ["method:DELETE"] }, ["a"]],
    [{ exclude: ["tag:ADMIN"] }, ["a", "c"]],
    [{ include: ["*pets*", "*:*"] }, []]
  ])("is filtered by %j", async (options, names) => {
    const document = documentOf({ a: { tags: ["pets"] }, b: { method: "delete", tags: ["pets", "admin"] }, c: {} })
    expect(await namesIn(document, options)).toEqual(names)
    expect(await refusalOf(document, { exclude: ["tag:admins"] })).toContain('"tag:admins", which matches nothing')
  })

  it.each(["<!DOCTYPE html>\n<html>: [", '\ufeff\n<!-- HTML for static distribution -->\n<html lang="en">'])(
    "that is HTML says so",
    async (page) => {
      expect(await refusalOf(page)).toContain("is a page of HTML")
    }
  )

  it("in YAML may be written loosely", async () => {
    const yaml =
      'openapi: 3.0.0\nx-a: !Sub "${A}"\nx-b: !If [a, {b: !Ref c}]\nx-op: &op {\n  summary: "It\x92s\nlong"\n}\npaths:\n  /a:\n    get:\n      <<: *op\n      operationId: 2024-01-01'
    const [tool] = await (await serve({ items: [OpenApi.tools(yaml, { baseUrl: "http://127.0.0.1:1" })] })).list()
    expect([tool.name, tool.description]).toEqual(["2024-01-01", "It\ufffds long"])
  })
})
