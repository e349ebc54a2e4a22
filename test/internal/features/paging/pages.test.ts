import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import fc from "fast-check"
import { describe, expect, it, onTestFinished } from "vitest"
import { Content, Errors, Limits, Server, Tool } from "../../../../src/index.ts"
import { encode } from "../../../../src/internal/base/json.ts"
import { MiB } from "../../../../src/internal/base/bounds.ts"
import { ForwardedResult } from "../../../../src/internal/protocol/forwarded.ts"
import * as Testing from "../../../../src/Testing.ts"
import { revisions } from "../../../support/wire.ts"
import { cursorOf, joined, pagesFrom } from "./reading.ts"

const long = "0123456789".repeat(500)
const small = { pageBytes: 1000 }
const giving = (value, more = {}) => Tool.make("t", { execute: () => value, ...more })
const sizeOf = (result) => encode(result).bytes

const serve = async (options) => {
  const scope = Scope.makeUnsafe()
  const close = () => Effect.runPromise(Scope.close(scope, Exit.void))
  onTestFinished(close)
  const run = (effect) => Effect.runPromise(Scope.provide(effect, scope))
  const server = await run(Server.make(options))
  /** In this revision, the server adds nothing to a result. */
  const as = async (who = {}) => {
    const client = await run(Testing.connect(server, { revision: "2025-11-25", ...who }))
    const call = (name, input = {}) => run(client.request("tools/call", { name, arguments: input }))
    const names = async () => (await run(client.list("tools"))).map(({ name }) => name)
    return { call, names, read: async (name = "t") => pagesFrom(await call(name), call) }
  }
  return { ...(await as()), as, run, server, close }
}
const read = async (tool, paging = small) => (await serve({ items: [tool], paging })).read()

it("cuts any text, at any page size, into pages that are within it and join to the text", async () => {
  const odd = [
    "\\",
    '"',
    "\n",
    "\0",
    "\x7f",
    "\x85",
    "é",
    "雷",
    "\u2028",
    "\ufeff",
    "🍵",
    "\ud83c",
    "\udf75",
    "\\ud83c"
  ]
  const unit = fc.oneof(fc.constantFrom(...odd), fc.string({ unit: "binary", maxLength: 3 }), fc.string())
  const runs = fc.array(fc.tuple(unit, fc.integer({ min: 1, max: 700 })), { maxLength: 12 })
  const sizes = fc.oneof(fc.integer({ min: 512, max: 530 }), fc.integer({ min: 512, max: 6000 }))
  let paged = 0
  const property = fc.asyncProperty(runs, sizes, fc.boolean(), async (parts, pageBytes, isError) => {
    const text = parts.map(([each, times]) => each.repeat(times)).join("")
    const pages = await read(giving(isError ? Tool.result({ content: text, isError }) : text), { pageBytes })
    expect(joined(pages)).toBe(text.toWellFormed())
    expect(Math.max(...pages.map(sizeOf))).toBeLessThanOrEqual(pageBytes)
    // Only the digits of the notice, and a character that does not fit, are left unused.
    expect(Math.min(pageBytes, ...pages.slice(0, -1).map(sizeOf))).toBeGreaterThan(pageBytes - 16)
    if (pages.length > 1) paged++
  })
  await fc.assert(property, { seed: 1, numRuns: 200 })
  expect(paged).toBeGreaterThan(100)
}, 60_000)

describe("a result", () => {
  const shell = sizeOf({ content: [{ type: "text", text: "" }] })

  it("is whole at pageBytes, and paged one byte past it", async () => {
    const text = "x".repeat(1000 - shell)
    expect(await read(giving(text))).toEqual([{ content: [{ type: "text", text }] }])
    const [first, last, ...more] = await read(giving(`${text}x`))
    expect(first.content[1].text).toContain(`call read_more with ${JSON.stringify({ cursor: cursorOf(first) })}`)
    expect([last.content.length, last._meta, more]).toEqual([1, undefined, []])
  })

  it("is paged at 32 MiB, and refused one byte past it", async () => {
    const text = "x".repeat(32 * MiB - shell)
    const { call } = await serve({ items: [Tool.make("t", { execute: ({ more }) => text + more })], paging: true })
    const first = await call("t", { more: "" })
    expect(first.content[1].text).toContain(`of ${text.length}.`)
    expect(sizeOf(first)).toBeGreaterThan(Limits.defaults.maxOutputBytes - 16)
    await expect(call("t", { more: "x" })).rejects.toMatchObject({ code: Errors.codes.OutputLimit })
  })

  it.each(revisions)("is paged in %s", async (revision) => {
    const { as } = await serve({ items: [giving(long)], paging: small })
    expect(joined(await (await as({ revision })).read())).toBe(long)
  })

  it.each([
    ["a handler", () => Effect.succeed(long), undefined],
    [
      "another server",
      () => Effect.succeed(new ForwardedResult({ content: [{ type: "text", text: long }] })),
      undefined
    ],
    ["isError", () => Effect.succeed(Tool.result({ content: long, isError: true })), true],
    ["a ToolError", () => Effect.fail(new Errors.ToolError({ message: long })), true]
  ])("of %s is paged", async (_, handler, isError) => {
    const pages = await read(Tool.make("t", { handler }))
    expect(joined(pages)).toBe(long)
    expect(pages.slice(0, 2).map((page) => page.isError)).toEqual([isError, undefined])
  })

  it("has its text blocks joined, and all else sent with the first page", async () => {
    const image = { type: "image", data: "A".repeat(4000), mimeType: "image/png" }
    const aside = { type: "text", text: "For the user", annotations: { audience: ["user"] } }
    const content = [image, { type: "text", text: long }, aside, { type: "text", text: "end" }]
    const pages = await read(giving({ content, _meta: { mine: 1 } }))
    expect(joined(pages)).toBe(`${long}\nend`)
    expect(pages[0]).toMatchObject({ content: [{}, {}, image, aside], _meta: { mine: 1 } })
  })

  it("counts the braces of many short blocks", async () => {
    const lines = Array(100).fill("a")
    expect(await read(giving(lines))).toEqual([{ content: [{ type: "text", text: lines.join("\n") }] }])
  })

  it("may have an image longer than a page, but not than its tool's bound", async () => {
    const limits = { maxOutputBytes: 5000 }
    const image = (length) => Content.image({ data: "A".repeat(length), mimeType: "image/png" })
    expect(await read(giving([image(4000), "Short"], { limits }))).toMatchObject([{ content: [{}, { text: "Short" }] }])
    expect(joined(await read(giving([image(4400), long], { limits })))).toBe(long)
    await expect(read(giving([image(5000), long], { limits }))).rejects.toThrow("The tool did run")
  })

  it("of a tool with output comes as an error, even at the least page size", async () => {
    const tool = giving({ long }, { output: Schema.Struct({ long: Schema.String }) })
    const pages = await read(tool, { pageBytes: 512 })
    expect(JSON.parse(joined(pages))).toEqual({ long })
    expect([pages[0].isError, pages[0].structuredContent]).toEqual([true, undefined])
    expect(pages[0].content[1].text).toContain("The tool succeeded")
    expect(sizeOf(pages[0])).toBeLessThanOrEqual(512)
  })

  it("that is too long only with its structured content is sent without it", async () => {
    const tool = giving({ long }, { output: Schema.Struct({ long: Schema.String }), limits: { maxOutputBytes: 6000 } })
    const pages = await read(tool, true)
    expect(pages).toMatchObject([{ isError: true, content: [{ text: JSON.stringify({ long }) }, {}] }])
  })

  it("of a tool with a raised bound goes on in pages within the server's", async () => {
    const text = "x".repeat(MiB)
    const pages = await read(giving(text, { limits: Limits.raised({ maxOutputBytes: MiB / 2 }) }), true)
    expect(pages.map((page) => Math.round(sizeOf(page) / 1024))).toEqual([512, 256, 256, 1])
    expect(joined(pages) === text).toBe(true)
  })
})

describe("the option", () => {
  it("of a tool takes the place of the server's", async () => {
    const options = { off: false, same: true, own: { pageBytes: 4000 } }
    const items = Object.entries(options).map(([name, paging]) => Tool.make(name, { paging, execute: () => long }))
    const server = await serve({ items, paging: small })
    const counts = await Promise.all(Object.keys(options).map(async (name) => (await server.read(name)).length))
    expect(counts).toEqual([1, 7, 2])
  })

  it("of one tool adds read_more, and pages no other", async () => {
    const server = await serve({ items: [giving(long, { paging: small }), Tool.make("u", { execute: () => long })] })
    expect(await server.names()).toEqual(["read_more", "t", "u"])
    expect([(await server.read()).length, (await server.read("u")).length]).toEqual([7, 1])
  })

  it("may come with a tool that is registered later", async () => {
    const { names, run, server, read: readAll } = await serve({ listChanged: true, paging: false })
    expect(await names()).toEqual([])
    await run(server.registry.register(giving(long, { paging: small })))
    expect(joined(await readAll())).toBe(long)
  })

  const clash = Tool.make("read_more", { execute: () => "" })
  it.each([
    [{ paging: { pageBytes: 511 } }, "paging.pageBytes must be at least 512"],
    [{ paging: { pageBytes: 1000.5 } }, "paging.pageBytes must be a positive whole number"],
    [{ paging: { pagebytes: 1000 } }, "paging.pagebytes is not one of pageBytes"],
    [{ paging: 1000 }, "paging must be of type boolean or object"],
    [{ items: [giving("", { paging: { pageBytes: 511 } })] }, "t.paging.pageBytes must be at least 512"],
    [{ paging: true, limits: { maxOutputBytes: 511 } }, "limits.maxOutputBytes must be at least 512"],
    [{ paging: true, items: [clash] }, "read_more"],
    [{ items: [clash, giving("", { paging: true })] }, "paging cannot add read_more, which exists"]
  ])("is refused at the start (%#)", (options, message) => expect(serve(options)).rejects.toThrow(message))
})

describe("a cursor", () => {
  const unknown = { isError: true, content: [{ text: expect.stringContaining("not known") }] }

  it("gives the same page twice, to its caller alone", async () => {
    const server = await serve({ items: [giving(long)], paging: small })
    const [ann, annAgain, bob] = await Promise.all(["ann", "ann", "bob"].map((caller) => server.as({ caller })))
    const [first, second] = await ann.read()
    const cursor = cursorOf(first)
    expect(await annAgain.call("read_more", { cursor })).toEqual(second)
    for (const other of [bob, server]) expect(await other.call("read_more", { cursor })).toMatchObject(unknown)
  })

  it("that is changed is not known", async () => {
    const { call } = await serve({ items: [giving(long)], paging: small })
    const good = cursorOf(await call("t"))
    const changed = [...good].map((old, at) => good.slice(0, at) + (old === "1" ? "2" : "1") + good.slice(at + 1))
    for (const cursor of [...changed, "", `${good}\n`, good.replace(".", ".0")])
      expect(await call("read_more", { cursor })).toMatchObject(unknown)
  })

  it("needs the scopes of its tool, and the tool to be visible", async () => {
    let shown = true
    const tool = giving(long, { scopes: ["read"], visible: () => shown })
    const { as, run, server } = await serve({ items: [tool], paging: small, listChanged: true })
    const [allowed, barred] = await Promise.all([["read"], []].map((scopes) => as({ caller: "ann", scopes })))
    const cursor = cursorOf((await allowed.read())[0])
    await expect(barred.call("read_more", { cursor })).rejects.toMatchObject({ code: Errors.codes.InsufficientScope })
    shown = false
    expect(await allowed.call("read_more", { cursor })).toMatchObject(unknown)
    shown = true
    await run(server.registry.remove(tool))
    expect(await allowed.call("read_more", { cursor })).toMatchObject(unknown)
  })

  it("of a quiet caller outlasts a greedy one's flood", async () => {
    const big = Tool.make("big", { execute: () => "x".repeat(8 * MiB) })
    const { as } = await serve({ items: [giving(long), big], paging: small })
    const [quiet, greedy] = await Promise.all(["quiet", "greedy"].map((caller) => as({ caller })))
    const first = await quiet.call("t")
    const flood = await Promise.all(Array.from({ length: 10 }, () => greedy.call("big")))
    expect(joined(await pagesFrom(first, quiet.call))).toBe(long)
    expect(await greedy.call("read_more", { cursor: cursorOf(flood[0]) })).toMatchObject(unknown)
  })
})

it("keeps of 16 results of 31 MiB at once only what limits.memory has room for, and gives that up at the end", async () => {
  const limits = Limits.raised({ memory: 64 * MiB, maxConcurrentRequests: 16 })
  const { call, server, close } = await serve({ items: [giving("x".repeat(31 * MiB))], paging: true, limits })
  const { memory } = server.core
  const cursors = (await Promise.all(Array.from({ length: 16 }, () => call("t")))).map(cursorOf)
  expect(Math.floor(memory.total / MiB)).toBe(31)
  const pages = await Promise.all(cursors.map((cursor) => call("read_more", { cursor })))
  expect(pages.map(({ isError }) => isError === true)).toEqual([...Array(15).fill(true), false])
  await close()
  expect(memory.total).toBe(0)
})
