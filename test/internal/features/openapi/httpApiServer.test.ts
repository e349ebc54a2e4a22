/** Effect's own server decodes each request, and answers with what it read. */
import { readFileSync } from "node:fs"
import { createServer } from "node:http"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import { Effect, Layer, ManagedRuntime, Schema } from "effect"
import { HttpRouter, HttpServer, Multipart } from "effect/http"
import { HttpApi, HttpApiBuilder, HttpApiEndpoint, HttpApiGroup, HttpApiSchema } from "effect/http-api"
import { expect, it, onTestFinished } from "vitest"
import { bodyOf, documentOf, toolsOf } from "../../../support/restApi.ts"

const success = Schema.Unknown
const fields = { note: Schema.String, tags: Schema.Array(Schema.String) }
const taking = (name, payload) => HttpApiEndpoint.post(name, `/${name}`, { payload, success })
const api = HttpApi.make("api").add(
  HttpApiGroup.make("echo", { topLevel: true }).add(
    HttpApiEndpoint.get("parameters", "/things/:id", {
      params: { id: Schema.String },
      query: fields,
      headers: { "x-trace": Schema.String },
      success
    }),
    HttpApiEndpoint.get("cookie", "/cookie", { success }),
    taking("json", Schema.Struct(fields)),
    taking("form", Schema.Struct(fields).pipe(HttpApiSchema.asFormUrlEncoded())),
    taking(
      "multipart",
      Schema.Struct({ ...fields, file: Multipart.SingleFileSchema }).pipe(HttpApiSchema.asMultipart())
    ),
    taking("text", Schema.String.pipe(HttpApiSchema.asText())),
    taking("bytes", Schema.Uint8Array.pipe(HttpApiSchema.asUint8Array()))
  )
)

const echo = ({ payload }) => Effect.succeed(payload)
const handlers = HttpApiBuilder.group(api, "echo", (group) =>
  group
    .handle("parameters", ({ params, query, headers }) => Effect.succeed({ ...params, ...query, ...headers }))
    .handle("cookie", ({ request }) => Effect.succeed(request.cookies))
    .handle("json", echo)
    .handle("form", echo)
    .handle("multipart", ({ payload }) =>
      Effect.sync(() => ({ ...payload, file: readFileSync(payload.file.path, "base64") }))
    )
    .handle("text", echo)
    .handle("bytes", ({ payload }) => Effect.succeed(Buffer.from(payload).toString("base64")))
)

const start = async () => {
  const server = NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: 0 })
  const routes = HttpApiBuilder.layer(api).pipe(Layer.provide(handlers))
  const serving = HttpRouter.serve(routes, { disableLogger: true, disableListenLog: true })
  const runtime = ManagedRuntime.make(Layer.provideMerge(serving, server))
  onTestFinished(() => runtime.dispose())
  const { address } = await runtime.runPromise(HttpServer.HttpServer)
  return { baseUrl: `http://127.0.0.1:${address.port}` }
}

const awkward = 'a b+c&d=e/é?#%41;,"😀'
const given = { note: `${awkward}\nnext`, tags: [awkward, "plum"] }
const everyByte = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte)).toString("base64")

it("reads back parameters in the path, the query and a header", async () => {
  const { call } = await toolsOf(api, await start())
  const args = { id: awkward, ...given, "x-trace": "a, b=c" }
  expect((await call("parameters", args)).text).toBe(JSON.stringify(args))
})

it("reads back cookies", async () => {
  const parameters = ["a", "b"].map((name) => ({ name, in: "cookie", schema: { type: "string" } }))
  const { call } = await toolsOf(documentOf({ cookie: { method: "get", parameters } }), await start())
  const args = { a: awkward, b: "x; admin=1" }
  expect((await call("cookie", args)).text).toBe(JSON.stringify(args))
})

it.each([
  ["json", given],
  ["form", given],
  ["multipart", { ...given, file: everyByte }],
  ["text", given.note],
  ["bytes", everyByte]
])("reads back a body of the kind %s", async (name, body) => {
  const { call } = await toolsOf(api, await start())
  expect((await call(name, { body })).text).toBe(JSON.stringify(body))
})

it("refuses a request that is wrong", async () => {
  const { call } = await toolsOf(documentOf({ json: bodyOf("application/json", { type: "object" }) }), await start())
  expect(await call("json", { body: { note: 1 } })).toMatchObject({
    isError: true,
    text: expect.stringContaining("HTTP 400")
  })
})
