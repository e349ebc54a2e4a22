import { readdirSync, readFileSync } from "node:fs"
import { ListToolsResultSchema } from "@modelcontextprotocol/sdk/types.js"
import { Ajv2020 } from "ajv/dist/2020.js"
import { expect, it } from "vitest"
import { parse } from "yaml"
import { resolve, subschemasOf } from "../../../../src/internal/schema/publish.ts"
import { serveApi } from "../../../support/documents.ts"
import { fromRoot } from "../../../support/process.ts"

const root = fromRoot("node_modules/@readme/oas-examples")
const files = readdirSync(root, { recursive: true, encoding: "utf8" }).filter((file) =>
  /^\d.*\.(?:json|yaml)$/.test(file)
)
const methods = new Set(["get", "put", "post", "patch", "delete", "head", "options"])
const ajv = new Ajv2020()

it("finds the examples", () => expect(files.length).toBeGreaterThan(100))

it.each(files)("serves every operation of %s", { timeout: 60_000 }, async (file) => {
  const text = readFileSync(`${root}/${file}`, "utf8")
  const document = file.endsWith("json") ? JSON.parse(text) : parse(text)
  const operations = Object.values(document.paths ?? {})
    .flatMap((item) => Object.keys({ ...resolve(document, item.$ref), ...item }))
    .filter((key) => methods.has(key))
  const peer = await serveApi(text, { baseUrl: "http://127.0.0.1:1" })
  const tools = await peer.list()
  expect(ListToolsResultSchema.parse({ tools }).tools).toHaveLength(operations.length)
  for (const { name, inputSchema } of tools) {
    expect(name).toMatch(/^[\w-]{1,64}$/)
    expect(ajv.validateSchema(inputSchema), name).toBe(true)
    for (const { $ref } of subschemasOf(inputSchema)) if ($ref) expect(resolve(inputSchema, $ref)).toBeDefined()
  }
})
