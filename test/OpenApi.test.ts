import { once } from "node:events"
import { createServer } from "node:http"
import { text } from "node:stream/consumers"
import { HttpApi, HttpApiEndpoint, HttpApiGroup } from "effect/http-api"
import * as Schema from "effect/Schema"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { stringify } from "yaml"
import { connectClient, stdioClients } from "./support/clients.ts"
import { documentOf, posting, ref, refusalOf, serveApi } from "./support/documents.ts"
import { makeFolder } from "./support/folder.ts"
import { bin } from "./support/process.ts"
import { runToEnd } from "./support/programs.ts"
import { listen as listenAsApi } from "./support/restApi.ts"

vi.setConfig({ testTimeout: 60_000 })

/** An API that answers with the request that it got, and has `document` at `/api.yaml`. */
const echoing = async (document = {}) => {
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request
    response.setHeader("content-type", "application/json")
    const echo = { method, url, body: await text(request), hasKey: headers["x-key"] === "a-long-secret" }
    response.end(url === "/api.yaml" ? stringify(document) : JSON.stringify(echo))
  }).listen(0, "127.0.0.1")
  await once(server, "listening")
  onTestFinished(() => server.close().closeAllConnections())
  return `http://127.0.0.1:${server.address().port}`
}

const said = ({ result }) => result.content[0].text
const listed = async (document, options?) => (await serveApi(document, options)).list()
const names = async (document, options?) => (await listed(document, options)).map(({ name }) => name)
const bodyOf = async (...given) => (await listed(posting(...given)))[0].inputSchema.properties.body

const pets = documentOf({
  "/pets/{id}": {
    parameters: [{ name: "id", in: "path", schema: { type: "integer" } }],
    get: {
      operationId: "pets/get",
      summary: "Get a pet",
      description: "By its id.",
      parameters: [
        { name: "id", in: "query", schema: { type: "string" } },
        { name: "X-Key", in: "header", required: true, schema: { type: "string" } }
      ],
      requestBody: { content: { "application/json": {} } }
    },
    delete: {}
  }
})

describe("a tool", () => {
  it("has the operation's words, hints and parameters, but for the headers that are set", async () => {
    const [get, remove] = await listed(pets, { headers: { "x-key": "a-long-secret" } })
    expect(get).toEqual({
      name: "pets_get",
      title: "Get a pet",
      description: "Get a pet\n\nBy its id.",
      annotations: { readOnlyHint: true },
      inputSchema: {
        type: "object",
        properties: { id: { type: "integer" }, query_id: { type: "string" }, body: {} },
        required: ["id"]
      }
    })
    expect(remove).toMatchObject({ name: "delete_pets_id", annotations: { destructiveHint: true } })
  })

  it("has a short name of its own, whatever the order of the document", async () => {
    const paths = ["a.b", "a/b", "x".repeat(65)].map((operationId, at) => [`/${at}`, { get: { operationId } }])
    const found = await names(documentOf(Object.fromEntries(paths)))
    expect(new Set(found).size).toBe(3)
    expect(found[2]).toHaveLength(64)
    expect(await names(documentOf(Object.fromEntries(paths.toReversed())))).toEqual(found.toReversed())
  })

  it("is chosen by name, id and method, and takes the policy", async () => {
    expect(await names(pets, { include: ["pets/*"] })).toEqual(["pets_get"])
    expect(await names(pets, { exclude: ["pets_*"] })).toEqual(["delete_pets_id"])
    expect(await names(pets, { readOnly: true })).toEqual(["pets_get"])
    expect(await names(pets, { visible: async () => false })).toEqual([])
  })

  it("repairs and checks its arguments", async () => {
    const peer = await serveApi(pets, { baseUrl: `${await echoing()}/v1/` })
    expect(JSON.parse(said(await peer.call("delete_pets_id", { id: "5" }))).url).toBe("/v1/pets/5")
    expect(said(await peer.call("delete_pets_id", { id: "five" }))).toContain("id: must be integer")
  })

  it("adds to the query only the names that an object declares", async () => {
    const parameters = [{ name: "page", in: "query", schema: { type: "object", properties: { size: {} } } }]
    const peer = await serveApi(documentOf({ "/": { get: { parameters } } }), { baseUrl: await echoing() })
    expect(JSON.parse(said(await peer.call("get", { page: { size: 1 } }))).url).toBe("/?size=1")
    expect(said(await peer.call("get", { page: { size: 1, admin: 1 } }))).toContain("cannot have the property")
  })

  it("keeps Swagger's formats of lists", async () => {
    const list = (name, where, collectionFormat) => ({ name, in: where, type: "array", items: {}, collectionFormat })
    const parameters = [list("a", "query", "tsv"), list("b", "formData"), list("c", "formData", "multi")]
    const host = (await echoing()).slice("http://".length)
    const peer = await serveApi({ swagger: 2, host, schemes: ["http"], paths: { "/": { post: { parameters } } } })
    const sent = JSON.parse(said(await peer.call("post", { a: [1, 2], body: { b: [1, 2], c: [1, 2] } })))
    expect([sent.url, decodeURIComponent(sent.body)]).toEqual(["/?a=1%092", "b=1,2&c=1&c=2"])
  })

  it.each(["\n", "\r\n", "\r"])("is made from YAML whose lines end in %j", async (end) => {
    expect(await listed(stringify(pets).replaceAll("\n", end))).toEqual(await listed(pets))
  })

  it("is made from an HttpApi", async () => {
    const add = HttpApiEndpoint.post("add", "/pets/:id", {
      params: { id: Schema.String },
      payload: Schema.Struct({ name: Schema.String })
    })
    const api = HttpApi.make("api").add(HttpApiGroup.make("pets").add(add))
    const peer = await serveApi(api, { baseUrl: await echoing() })
    const sent = JSON.parse(said(await peer.call("pets_add", { id: "a", body: { name: "Rex" } })))
    expect(sent).toMatchObject({ method: "POST", url: "/pets/a", body: '{"name":"Rex"}' })
  })
})

describe("a schema", () => {
  it.each([
    [
      { type: "string", nullable: true, enum: [1] },
      { type: ["string", "null"], enum: ["1", null] }
    ],
    [
      { minimum: 1, exclusiveMinimum: true, example: 2, xml: {} },
      { exclusiveMinimum: 1, examples: [2] }
    ],
    [{ type: "date", required: true, pattern: "(", maxLength: "3" }, {}],
    [{ type: "array" }, { type: "array", items: {} }],
    [
      { properties: { id: { readOnly: true } }, required: ["id"] },
      { properties: {}, required: [] }
    ],
    [{ ...ref("a"), nullable: true }, { anyOf: [{ type: "string" }, { type: "null" }] }]
  ])("%j becomes 2020-12", async (given, expected) => {
    expect(await bodyOf(given, { a: { type: "string" } })).toEqual(expected)
  })

  it("may be circular, through properties or through subtypes, and keeps the keys that it does not name", async () => {
    const schemas = {
      Pet: { oneOf: [ref("Cat")], properties: { age: { type: "integer" }, friend: ref("Pet") } },
      Cat: { allOf: [ref("Pet")] }
    }
    const peer = await serveApi(posting(ref("Pet"), schemas), { baseUrl: await echoing() })
    const body = { friend: { age: 1 }, other: true }
    expect(JSON.parse(said(await peer.call("post", { body }))).body).toBe(JSON.stringify(body))
    expect(said(await peer.call("post", { body: { friend: { age: "old" } } }))).toContain("body.friend.age")
  })

  it("shows a pattern, and leaves it to the API", async () => {
    const peer = await serveApi(posting({ type: "string", pattern: "^(a+)+$" }), { baseUrl: await echoing() })
    expect((await peer.list())[0].inputSchema.properties.body.pattern).toBe("^(a+)+$")
    expect((await peer.call("post", { body: `${"a".repeat(64)}!` })).result.isError).toBeUndefined()
  })

  it("checks a body of thousands of properties", async () => {
    const properties = Object.fromEntries(Array.from({ length: 4000 }, (_, at) => [`p${at}`, { type: "integer" }]))
    const peer = await serveApi(posting({ type: "object", properties }), { baseUrl: await echoing() })
    expect(JSON.parse(said(await peer.call("post", { body: { p1: 1 } }))).body).toBe('{"p1":1}')
  })

  it("is shortened to fit a list", async () => {
    const peer = await serveApi(posting({ type: "string", description: "x".repeat(300_000) }))
    expect((await peer.list())[0].inputSchema.properties.body).toEqual({ type: "string" })
    expect(peer.logs.join()).toContain("shortens the schema of post")
  })

  it("in another document is not fetched", async () => {
    const peer = await serveApi(posting({ $ref: `${await echoing({ type: "string" })}/api.yaml` }))
    expect((await peer.list())[0].inputSchema.properties.body).toEqual({})
    expect(peer.logs.join()).toContain("is not read")
  })
})

describe("a fault", () => {
  it.each([
    ['{\n"a": 1\n"b": 2}', "is not valid JSON: comma expected at line 3, column 1"],
    ["a: 1\n\tb: 2", /is not valid YAML: .* at line \d/],
    ["pets.yaml", "not a path or a URL"],
    [" \n", "is empty"],
    [{}, 'has no version under "openapi" or "swagger"'],
    [{ openapi: "4.0.0" }, 'at #/openapi: "4.0.0" is not one of'],
    [documentOf([]), "at #/paths: must be an object, not array"],
    [{ swagger: "2.0", paths: { "/": { get: { parameters: 1 } } } }, "at #/paths/~1/get/parameters: must be an array"],
    [posting(ref("Lost")), 'application~1json/schema: refers to "#/components/schemas/Lost", which does not exist'],
    [{ ...pets, servers: [{ url: "/v1" }] }, 'at #/servers/0: "/v1" is not a whole http or https URL; give baseUrl']
  ])("in %j is refused by its place and cause", async (document, cause) => {
    expect(await refusalOf(document)).toMatch(cause)
  })

  it("in one operation is logged, and the others are served", async () => {
    const peer = await serveApi(documentOf({ "/a": { get: {}, put: { parameters: [{ in: "query" }] } } }))
    expect(await peer.list()).toHaveLength(1)
    expect(peer.logs).toEqual([
      "OpenApi.tools leaves out PUT /a, for a fault at #/paths/~1a/put/parameters/0: a parameter needs a name"
    ])
  })

  it.each([{ readonly: true }, { baseUrl: "example.com" }, { headers: "a: b" }, { include: [1] }, { timeout: "soon" }])(
    "in the options %j stops the start",
    async (options) => expect(await refusalOf(pets, options)).toContain(`OpenApi.tools.${Object.keys(options)[0]}`)
  )
})

describe("sluice-mcp openapi", () => {
  it.each(stdioClients)("serves a URL, whose server is relative, to $name", async (kind) => {
    const url = `${await echoing({ ...pets, servers: [{ url: "/v2" }] })}/api.yaml`
    const args = [bin, "openapi", url, "--read-only", "--header", "X-Key: ${env:KEY}"]
    const { client, call } = await connectClient(kind, { args, env: { KEY: "a-long-secret" } })
    expect((await client.listTools()).tools.map(({ name }) => name).toSorted()).toEqual(["pets_get", "read_more"])
    const { content } = await call("pets_get", { id: 1 })
    expect(JSON.parse(content[0].text)).toMatchObject({ url: "/v2/pets/1", hasKey: true })
  })

  it("ends a call at --timeout", async () => {
    const path = makeFolder().save("a.json", JSON.stringify(pets))
    const { baseUrl } = await listenAsApi(() => {})
    const args = [bin, "openapi", path, "--base-url", baseUrl, "--timeout", "0.2"]
    const { call } = await connectClient(stdioClients[0], { args })
    const outcome = await call("pets_get", { id: 1, "X-Key": "k" }).catch(({ message }) => message)
    expect(JSON.stringify(outcome)).toContain("200 ms")
  })

  it("serves a file in UTF-16, with comments", async () => {
    const path = makeFolder().save("a.json", Buffer.from(`\ufeff// Pets\r\n${JSON.stringify(pets)}`, "utf16le"))
    const args = [bin, "openapi", path, "--base-url", await echoing(), "--exclude", "pets*"]
    const { call } = await connectClient(stdioClients[0], { args })
    expect(JSON.parse((await call("delete_pets_id", { id: 1 })).content[0].text).method).toBe("DELETE")
  })

  it.each([
    [[], 2, "Give the file or the URL"],
    [["lost.yaml"], 1, "lost.yaml does not exist"],
    [["a.yaml", "--base-url", "example.com"], 2, "--base-url must be"],
    [["a.yaml", "--timeout", "soon"], 2, "a number of seconds"]
  ])("refuses %j", async (args, code, cause) => {
    expect(await runToEnd([bin, "openapi", ...args])).toMatchObject({ code, stderr: expect.stringContaining(cause) })
  })
})
