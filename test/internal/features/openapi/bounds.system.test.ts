import { describe, expect, it, vi } from "vitest"
import * as bounds from "../../../../src/internal/features/openapi/bounds.ts"
import { parseText, SizeCheck } from "../../../../src/internal/features/openapi/parse.ts"
import { readDocument } from "../../../../src/internal/features/openapi/document.ts"
import { Located } from "../../../../src/internal/features/openapi/place.ts"
import { routesOf } from "../../../../src/internal/features/openapi/routes.ts"
import { documentOf, posting, ref, refusalOf, serveApi } from "../../../support/documents.ts"
import { makeFolder } from "../../../support/folder.ts"
import { bin } from "../../../support/process.ts"
import { runToEnd } from "../../../support/programs.ts"

vi.setConfig({ testTimeout: 120_000 })

const checkSize = (value) => new SizeCheck().value(value)
const recordOf = (length, entry) => Object.fromEntries(Array.from({ length }, (_, at) => entry(at)))
const chain = (length, link) => ({ ...recordOf(length, (at) => [at, link(ref(at + 1))]), [length]: { type: "string" } })
const doubling = (first, level) =>
  [first, ...Array.from({ length: 40 }, (_, at) => level(at + 1, `*a${at}`))].join("\n")

describe("exactly at its bound a document passes, and one past it is refused", () => {
  it("bytes, of a document and its files together", () => {
    const check = new SizeCheck()
    for (const half of [0, 1]) check.text(String(half).padEnd(bounds.maxDocumentBytes / 2))
    expect(() => check.text("x")).toThrow("is longer than")
  })

  it("values and characters", () => {
    checkSize(Array(bounds.maxValues - 1).fill(0))
    expect(() => checkSize(Array(bounds.maxValues).fill(0))).toThrow("values")
    const half = "x".repeat(bounds.maxDocumentBytes / 2)
    checkSize([half, half])
    expect(() => checkSize([half, half, "x"])).toThrow("characters")
  })

  it("depth", async () => {
    const nested = (levels) => `${'{"a":'.repeat(levels)}1${"}".repeat(levels)}`
    checkSize(await parseText(nested(bounds.maxDepth)))
    await expect(parseText(nested(bounds.maxDepth + 1))).rejects.toThrow("levels deep")
    checkSize(await parseText(`${"- ".repeat(bounds.maxDepth)}1`))
    await expect(parseText(`${"- ".repeat(bounds.maxDepth + 1)}1`).then(checkSize)).rejects.toThrow("levels deep")
  })

  it("elements of YAML", async () => {
    expect(await parseText("- 1\n".repeat(bounds.maxYamlMarks))).toHaveLength(bounds.maxYamlMarks)
    await expect(parseText("- 1\n".repeat(bounds.maxYamlMarks + 1))).rejects.toThrow("give it as JSON")
  })

  it("files", async () => {
    const folder = { documentUrl: "file:///api/api.json", read: async () => "{}" }
    const read = (length) =>
      readDocument({ openapi: "3.0.0", a: Array.from({ length }, (_, at) => ({ $ref: `${at}.json` })) }, folder)
    await read(bounds.maxFiles)
    await expect(read(bounds.maxFiles + 1)).rejects.toThrow("files")
  })

  it("operations", () => {
    const routes = (count) => routesOf(new Located({ paths: recordOf(count, (at) => [`/${at}`, { get: {} }]) }))
    expect(routes(bounds.maxOperations)).toHaveLength(bounds.maxOperations)
    expect(() => routes(bounds.maxOperations + 1)).toThrow("operations")
  })

  it("reads", () => {
    const root = new Located({})
    root.countReads(bounds.maxReads - 1)
    expect(() => root.at("a")).toThrow("expand")
  })

  it("references in a row, and for one value", async () => {
    const inRow = (count) =>
      posting(
        ref(0),
        chain(count, (next) => next)
      )
    expect(await (await serveApi(inRow(bounds.maxHops - 1))).list()).toHaveLength(1)
    expect(await refusalOf(inRow(bounds.maxHops))).toContain("64 steps")
    const wide = (count) => posting(ref("a"), { a: { allOf: Array(count).fill(ref("b")) }, b: {} })
    expect(await (await serveApi(wide(bounds.maxFanOut))).list()).toHaveLength(1)
    expect(await refusalOf(wide(bounds.maxFanOut + 1))).toContain("at #/components/schemas/a: expands")
  })
})

it("refuses an object that holds itself", async () => {
  const document = documentOf({})
  document.paths.again = document
  expect(await refusalOf(document)).toContain("levels deep")
})

const shared = (schema) => ({
  ...posting({}),
  paths: recordOf(5000, (at) => [`/${at}`, { $ref: "#/x-item" }]),
  "x-item": posting(schema).paths["/"]
})

it.each([
  ["aliases", "aliases expanded", () => doubling("a0: &a0 [1]", (n, a) => `a${n}: &a${n} [${a}, ${a}]`)],
  [
    "merges",
    "merge keys",
    () => `a: &a {${Array.from({ length: 10_000 }, (_, at) => at).join()}}\nb:\n${"- <<: *a\n".repeat(10_000)}`
  ],
  ["many lines in a text", "lines and escapes", () => `a: |\n${" x\n".repeat(10_000_000)}`],
  ["many escapes", "lines and escapes", () => `a: "${"\\n".repeat(15_000_000)}"`],
  ["many quotes", "lines and escapes", () => `a: '${"''".repeat(15_000_000)}'`],
  ["a large text of YAML", "give it as JSON", () => "- a: 1\n".repeat(4_000_000)],
  ["the densest YAML that is parsed", "has no version", () => `a: [${"a: ,".repeat(bounds.maxYamlMarks / 2 - 2)}]`],
  ["dense keys of YAML", "has no version", () => `a: {${"a,".repeat(bounds.maxYamlMarks - 2)}}`],
  [
    "dense lists of YAML",
    "has no version",
    () => `a:\n${"- - - - - - - - - - 1\n".repeat(bounds.maxYamlMarks / 10 - 1)}`
  ],
  ["an alias in its anchor", "levels deep", () => "a: &a [*a]"],
  ["aliases of a long text", "characters", () => `b:\n- &a ${"x".repeat(1e6)}\n${"- *a\n".repeat(5000)}`],
  ["nested YAML", "levels deep", () => "[".repeat(400_000)],
  ["nested lists of YAML", "levels deep", () => "- ".repeat(400_000)],
  ["many mistakes in YAML", "not valid YAML", () => `a: [${",".repeat(300_000)}]`],
  ["many empty objects", "values", () => `{"a":[${"{},".repeat(1e7)}{}]}`],
  ["too many bytes", "longer than", () => " ".repeat(bounds.maxDocumentBytes + 1)],
  [
    "doubling references",
    "references",
    () =>
      posting(
        ref(0),
        chain(40, (next) => ({ allOf: [next, next] }))
      )
  ],
  ["a circle of references", "without end", () => posting(ref("a"), { a: ref("b"), b: ref("a") })],
  ["a long text in every tool", "bytes of tools", () => shared({ description: "x".repeat(100_000) })],
  ["a long list in every tool", "references that expand", () => shared({ required: Array(100_000).fill("a") })]
])("refuses %s in a heap of 160 MiB", async (_, cause, make) => {
  const made = make()
  const path = makeFolder().save("api", typeof made === "string" ? made : JSON.stringify(made))
  const { code, stderr } = await runToEnd(["--max-old-space-size=160", bin, "openapi", path])
  expect(stderr).toContain(cause)
  expect(code).toBe(1)
})
