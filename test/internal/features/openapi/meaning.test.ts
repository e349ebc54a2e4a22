import { once } from "node:events"
import { createServer } from "node:http"
import { text } from "node:stream/consumers"
import { expect, it, onTestFinished } from "vitest"
import { documentOf, posting, ref, serveApi } from "../../../support/documents.ts"

/** Calls the only tool of a document, and gives the request that the API got, or the refusal. */
const sent = async (document, args) => {
  const server = createServer(async (request, response) =>
    response.end(`${request.url} ${request.headers["content-type"] ?? ""} ${await text(request)}`.trim())
  ).listen(0, "127.0.0.1")
  await once(server, "listening")
  onTestFinished(() => server.close().closeAllConnections())
  const peer = await serveApi(document, { baseUrl: `http://127.0.0.1:${server.address().port}` })
  return (await peer.call((await peer.list())[0].name, args)).result.content[0].text
}
const parameter = (name, where, type = "string") => ({ name, in: where, schema: { type } })

it("refuses an integer that parsing may have rounded", async () => {
  const document = documentOf({ "/{id}": { delete: { parameters: [parameter("id", "path", "integer")] } } })
  expect(await sent(document, { id: 2 ** 53 - 1 })).toBe("/9007199254740991")
  expect(await sent(document, { id: 2 ** 53 })).toMatch(/id: .*exactly/)
  expect(await sent(posting({}), { body: { ids: [-(2 ** 63)] } })).toMatch(/not sent.*as a string/)
  expect(await sent(posting({}), { body: 1e30 })).toBe("/ application/json 1e+30")
})

it("makes no change without an argument that it does not know", async () => {
  const operation = { parameters: [parameter("status", "query")] }
  expect(await sent(documentOf({ "/": { delete: operation } }), { Status: "old" })).toMatch(/Status: Unexpected key/)
  expect(await sent(documentOf({ "/": { delete: operation } }), { status: "old", a: 1 })).toMatch(/not sent: "a"/)
  expect(await sent(posting({}), { name: "Rex" })).toMatch(/The declared keys are body/)
  expect(await sent(posting({}), { body: {}, name: "Rex" })).toMatch(/go in "body"/)
  expect(await sent(documentOf({ "/": { get: operation } }), { Status: "old" })).toMatch(/Status: Unexpected key/)
})

it.each(["query", "path"])("fills a variable in a path's query from a parameter in the %s", async (where) => {
  const document = documentOf({ "/find?v=1&q={q}": { get: { parameters: [parameter("q", where)] } } })
  expect(await sent(document, { q: "a&b=#" })).toBe("/find?v=1&q=a%26b%3D%23")
})

it("reads the parameters beside a path's reference", async () => {
  const paths = { "/": { $ref: "#/x-item", parameters: [parameter("tenant", "query")] } }
  expect(await sent(documentOf(paths, { "x-item": { get: {} } }), { tenant: "a" })).toBe("/?tenant=a")
})

it("requires no read-only property through allOf", async () => {
  const Id = { type: "integer", readOnly: true }
  const schemas = { Id, Pet: { properties: { id: Id, owner: { allOf: [ref("Id")] } }, required: ["owner"] } }
  const document = posting({ allOf: [ref("Pet"), { required: ["id", "name"] }] }, schemas)
  expect(await sent(document, { body: { name: "Rex" } })).toBe('/ application/json {"name":"Rex"}')
  expect(await sent(document, { body: {} })).toMatch(/body\.name/)
})

it("sends the body of a Swagger path, and a file whose media type is not declared", async () => {
  const swagger = (given) => ({ swagger: "2.0", paths: { "/": { parameters: [given], post: {} } } })
  const body = { name: "pet", in: "body", schema: { type: "object" } }
  expect(await sent(swagger(body), { body: { a: 1 } })).toBe('/ application/json {"a":1}')
  const file = { name: "photo", in: "formData", type: "file" }
  expect(await sent(swagger(file), { body: { photo: "aGk=" } })).toMatch(/multipart\/form-data.*\r\n\r\nhi\r\n/s)
})
