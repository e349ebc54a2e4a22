/** Swagger 2.0 gives the tools and the requests that the same API gives in OpenAPI 3. */
import { expect, it } from "vitest"
import { readDocument } from "../../../../src/internal/features/openapi/document.ts"
import { refusalOf, serveApi } from "../../../support/documents.ts"

const swagger = (item, more = {}) => ({ swagger: "2.0", host: "127.0.0.1:1", paths: { "/": item }, ...more })
const inputOf = async (document) => (await (await serveApi(document)).list())[0].inputSchema
const upgraded = async (document) => (await readDocument(document)).value
const field = (name, more = {}) => ({ name, in: "formData", type: "string", ...more })

it("keeps the rules of a parameter and of a form's field", async () => {
  const rules = { type: "array", items: { type: "string", enum: ["a"] }, maxItems: 2, default: ["a"] }
  const parameters = [{ name: "q", in: "query", ...rules }, field("f", { ...rules, required: true })]
  expect(await inputOf(swagger({ post: { parameters } }))).toEqual({
    type: "object",
    properties: { q: rules, body: { type: "object", properties: { f: rules }, required: ["f"] } },
    required: ["body"]
  })
})

it("takes a body and fields by reference, and joins a path's fields with an operation's", async () => {
  const parameters = { pet: { name: "pet", in: "body", schema: { type: "integer" } }, a: field("a") }
  const posting = (post, shared) => inputOf(swagger({ post: { parameters: post }, parameters: shared }, { parameters }))
  expect((await posting([{ $ref: "#/parameters/pet" }], [])).properties).toEqual({ body: { type: "integer" } })
  const { body } = (await posting([field("b", { type: "boolean" })], [{ $ref: "#/parameters/a" }, field("b")]))
    .properties
  expect(body.properties).toEqual({ a: { type: "string" }, b: { type: "boolean" } })
})

it("reads the extensions of a schema, and leaves its data alone", async () => {
  const Pet = {
    type: "object",
    default: { type: "file" },
    properties: { a: { "x-oneOf": [{ type: "string", "x-nullable": true }, { type: "integer" }] } },
    "x-required": ["a"]
  }
  const parameters = [{ name: "pet", in: "body", schema: { $ref: "#/definitions/Pet" } }]
  expect((await inputOf(swagger({ post: { parameters } }, { definitions: { Pet } }))).properties.body).toEqual({
    type: "object",
    default: { type: "file" },
    properties: { a: { anyOf: [{ type: ["string", "null"] }, { type: "integer" }] } },
    required: ["a"]
  })
})

it("prefers an operation's media types to the document's", async () => {
  const parameters = [{ name: "b", in: "body", schema: {} }]
  const responses = { 200: { $ref: "#/responses/ok" } }
  const { paths } = await upgraded(
    swagger(
      { put: { parameters, responses }, post: { parameters, responses, consumes: ["a/own"], produces: ["b/own"] } },
      { consumes: ["a/all"], produces: ["b/all"], responses: { ok: { schema: {} } } }
    )
  )
  const typesOf = ({ requestBody, responses }) => Object.keys({ ...requestBody.content, ...responses[200].content })
  expect(typesOf(paths["/"].put)).toEqual(["a/all", "b/all"])
  expect(typesOf(paths["/"].post)).toEqual(["a/own", "b/own"])
})

it.each([
  [{ host: "a.test", basePath: "/v1/", schemes: ["wss", "https"] }, ["https://a.test/v1"]],
  [{ host: "a.test" }, ["//a.test"]],
  [{ basePath: "/v1" }, ["/v1"]],
  [{ "x-ms-parameterized-host": { hostTemplate: "{name}.test" }, schemes: ["https"] }, ["https://{name}.test"]],
  [{}, []]
])("finds the servers of %j", async (given, urls) => {
  const { servers } = await upgraded({ swagger: "2.0", ...given })
  expect(servers.map(({ url }) => url)).toEqual(urls)
})

it("leaves out only the operation whose parameter is lost", async () => {
  const get = { parameters: [{ $ref: "#/parameters/lost" }] }
  expect(await (await serveApi(swagger({ get, post: {} }))).list()).toMatchObject([{ name: "post" }])
  expect(await refusalOf(swagger({ get }))).toContain('refers to "#/parameters/lost", which does not exist')
})

it("counts a shared parameter for each operation that refers to it", async () => {
  const parameters = { big: { name: "q", in: "query", enum: Array.from({ length: 100_000 }, (_, at) => at) } }
  const get = { parameters: Array.from({ length: 51 }, () => ({ $ref: "#/parameters/big" })) }
  await expect(upgraded(swagger({ get }, { parameters }))).rejects.toThrow("has references that expand to over")
})
