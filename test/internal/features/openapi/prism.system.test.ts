/** Prism checks each request against the document that the tools were made from. It is at `PRISM_BIN`, and needs Node 24. */
import { spawn } from "node:child_process"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { bodyOf, documentOf, toolsOf } from "../../../support/restApi.ts"

const { PRISM_BIN, PRISM_NODE = process.execPath } = process.env

/** Each schema takes one value only, so Prism accepts a request only if it reads back what was given. */
const only = (value) => {
  if (Array.isArray(value)) {
    return { type: "array", items: { type: "string", enum: value }, minItems: value.length, uniqueItems: true }
  }
  if (typeof value !== "object") return { type: typeof value, enum: [value] }
  const properties = Object.fromEntries(Object.entries(value).map(([key, member]) => [key, only(member)]))
  return { type: "object", properties, required: Object.keys(value) }
}

const values = { text: "teal", list: ["teal", "plum"], object: { hue: "teal", shade: "dark" } }
const all = Object.keys(values)
/**
 * Prism 5.16 crashes on a comma in a path, splits an exploded label's object at commas, and looks for `%20` in a query that it
 * has decoded. request.test.ts has those cases.
 */
const styles = [
  ...[false, true].flatMap((explode) => [
    ["path", "simple", explode, ["text"]],
    ["path", "label", explode, explode ? ["text", "list"] : ["text"]],
    ["path", "matrix", explode, explode ? all : ["text"]],
    ["query", "form", explode, all],
    ["query", "spaceDelimited", explode, explode ? ["list"] : []],
    ["query", "pipeDelimited", explode, ["list"]],
    ["header", "simple", explode, all]
  ]),
  ["query", "deepObject", true, ["object"]]
]

const parameterCases = styles.flatMap(([place, style, explode, kinds]) =>
  kinds.map((kind) => {
    const name = [place, style, explode ? "exploded" : "joined", kind].join("_")
    const parameters = [{ name: "color", in: place, style, explode, required: true, schema: only(values[kind]) }]
    return [name, { path: place === "path" ? `/${name}/{color}` : `/${name}`, parameters }, { color: values[kind] }]
  })
)

const awkward = "a b&c=d/é?#"
const fields = { note: awkward, tags: values.list }
const cases = [
  ...parameterCases,
  ["escaped", { parameters: [{ name: "q", in: "query", required: true, schema: only(awkward) }] }, { q: awkward }],
  ["json", bodyOf("application/json", only({ ...fields, count: 3 })), { body: { ...fields, count: 3 } }],
  ["form", bodyOf("application/x-www-form-urlencoded", only({ note: "a b", n: 3 })), { body: { note: "a b", n: 3 } }],
  ["multipart", bodyOf("multipart/form-data", only(values.object)), { body: values.object }],
  ["text", bodyOf("text/plain", only(awkward)), { body: awkward }]
]
const document = documentOf(Object.fromEntries(cases))

describe.skipIf(PRISM_BIN === undefined)("Prism", () => {
  let folder, prism, baseUrl
  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), "prism-"))
    const file = join(folder, "api.json")
    writeFileSync(file, JSON.stringify(document))
    const flags = ["--host", "127.0.0.1", "--port", "0", "--multiprocess=false"]
    prism = spawn(PRISM_NODE, [PRISM_BIN, "mock", file, ...flags], { stdio: ["ignore", "pipe", "inherit"] })
    baseUrl = await new Promise((resolve, reject) => {
      let output = ""
      prism.on("error", reject).on("exit", () => reject(new Error(output)))
      prism.stdout.on("data", (chunk) => {
        const found = /listening on (http:\/\/127\.0\.0\.1:\d+)\s/.exec((output += chunk))
        if (found) resolve(found[1])
      })
    })
  }, 60_000)
  afterAll(() => {
    prism.kill()
    rmSync(folder, { recursive: true })
  })

  it.each(cases)("accepts %s", async (name, _, args) => {
    const { call } = await toolsOf(document, { baseUrl })
    expect((await call(name, args)).text).toBe("The API answered with HTTP 200 and no body")
  })

  it.each([
    ["path_simple_joined_text", "style", "label"],
    ["query_form_joined_list", "explode", true],
    ["query_pipeDelimited_joined_list", "style", "spaceDelimited"],
    ["query_deepObject_exploded_object", "style", "form"],
    ["header_simple_exploded_object", "explode", false]
  ])("refuses %s when it is sent with the %s %s", async (name, key, wrong) => {
    const [, operation, args] = cases.find(([each]) => each === name)
    const parameters = [{ ...operation.parameters[0], [key]: wrong }]
    const { call } = await toolsOf(documentOf({ [name]: { ...operation, parameters } }), { baseUrl })
    expect(await call(name, args)).toMatchObject({ isError: true, text: expect.stringContaining("HTTP 422") })
  })

  it.each(["json", "form", "multipart", "text"])("refuses a wrong %s body", async (name) => {
    const [type] = Object.keys(document.paths[`/${name}`].post.requestBody.content)
    const body = name === "text" ? "other" : { hue: "other" }
    const { call } = await toolsOf(documentOf({ [name]: bodyOf(type, only(body)) }), { baseUrl })
    expect(await call(name, { body })).toMatchObject({ isError: true, text: expect.stringContaining("HTTP 422") })
  })
})
