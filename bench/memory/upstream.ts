/** What `proxy` and `openapi` stand in front of: the same tools on stdio and as a REST API, with no limits of their own. */
import { createServer } from "node:http"
import { createInterface } from "node:readline"
import { json } from "node:stream/consumers"
import { httpPort, identity, sleep, textResult } from "../servers/common.ts"

type Given = Partial<Record<"ms" | "until" | "bytes" | "count", number> & Record<"text" | "row", string>>

/** Every tool waits for `ms` or `until`. It then gives its `text`, `bytes` of text, or `count` times the JSON `row`. */
const run = async ({ ms = 0, until = 0, bytes = 0, text, row, count = 1 }: Given) => {
  await sleep(Math.max(ms, until - Date.now()))
  return row === undefined
    ? (text ?? (ms > 0 ? "slept" : "x".repeat(bytes)))
    : `{"rows":[${`${row},`.repeat(count - 1)}${row}]}`
}

const names = ["echo", "blob", "sleep", "burn", "narrow", "hold", "large"]
const rows = { type: "array", items: { type: "object" } }
const inputSchema = { type: "object", properties: { rows }, additionalProperties: true }

const resultOf = async (method: string, given: Given) => {
  const hello = { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: identity }
  if (method === "initialize") return JSON.stringify(hello)
  if (method === "tools/list") return JSON.stringify({ tools: names.map((name) => ({ name, inputSchema })) })
  if (method !== "tools/call") return undefined
  const text = await run(given)
  return given.row ? `{"content":[],"structuredContent":${text}}` : JSON.stringify(textResult(text))
}

const requestBody = { required: true, content: { "application/json": { schema: inputSchema } } }
const paths = Object.fromEntries(names.map((name) => [`/${name}`, { post: { operationId: name, requestBody } }]))
const document = { openapi: "3.1.0", info: { title: "API", version: "1" }, servers: [{ url: "/" }], paths }

if (httpPort === undefined) {
  const lines = createInterface(process.stdin).on("close", () => process.exit())
  lines.on("line", async (line) => {
    const { id, method, params } = JSON.parse(line)
    const result = await resultOf(method, params?.arguments)
    const member = result ? `"result":${result}` : `"error":{"code":-32601,"message":"Method not found"}`
    if (id !== undefined) console.log(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},${member}}`)
  })
} else {
  createServer(async (request, response) => {
    if (request.method === "GET") return void response.end(JSON.stringify(document))
    const given = (await json(request).catch(() => ({}))) as Given
    response.setHeader("content-type", given.row ? "application/json" : "text/plain").end(await run(given))
  }).listen(httpPort, "127.0.0.1")
}
