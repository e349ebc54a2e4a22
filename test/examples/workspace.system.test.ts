import { execFileSync } from "node:child_process"
import { symlinkSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { connectClient, stdioClients } from "../support/clients.ts"
import { example, makeFolder } from "../support/examples.ts"

/** Files named 0, 1, 2 and so on. */
const numbered = (texts: Array<string>) => Object.fromEntries(texts.entries())

const open = async (cwd: string, kind = stdioClients[0]) => {
  const { client, call } = await connectClient(kind, { args: [example("workspace")], cwd })
  /** The structured content of every page. */
  const pages = async (name: string, input = {}) => {
    const all = []
    do {
      const result = await call(name, { ...input, cursor: all.at(-1)?.nextCursor })
      if (result.isError) throw new Error(result.content[0].text)
      all.push(result.structuredContent)
    } while (all.at(-1).nextCursor !== undefined)
    return all
  }
  return {
    client,
    pages,
    read: async (path: string) => (await pages("read_file", { path })).map(({ text }) => text).join(""),
    list: async (path?: string) => (await pages("list_files", { path })).flatMap<string>(({ files }) => files),
    search: async (query: string, path?: string) =>
      (await pages("search", { query, path })).flatMap(({ matches }) => matches)
  }
}

describe("read_file", () => {
  it.each([stdioClients[0], stdioClients[2]])("gives $name 10 MB of mixed scripts whole", async (kind) => {
    const text = `\ufeff${Array.from({ length: 130_000 }, (_, n) => `${n} plain, русский, 雷鳴, العربية, हिन्दी, 👩‍🔬 "\\\r\n`).join("")}`
    expect(Buffer.byteLength(text)).toBeGreaterThan(10_000_000)
    const { read } = await open(makeFolder({ "big.txt": text }), kind)
    expect((await read("big.txt")) === text).toBe(true)
  })

  it("fits the limit, and splits no character, whatever the text", async () => {
    const units = ["x", "\u0001", '"', "\\", "\n", "\u0085", "\u2028", "\ufeff", "é", "😀", "😀\u0001", "a雷"]
    const texts = [...units.map((unit) => unit.repeat(150_000)), "", `${"\u0001".repeat(30_000)}${"x".repeat(200_000)}`]
    const { read } = await open(makeFolder(numbered(texts)))
    for (const [index, text] of texts.entries())
      expect((await read(String(index))) === text, `text ${index}`).toBe(true)
  })

  it("refuses what is not text, and says why", async () => {
    const root = makeFolder({
      nul: "a\0b",
      latin1: Buffer.from("caf\xe9!", "latin1"),
      cut: Buffer.from("雷").subarray(0, 2),
      "dir/a": ""
    })
    execFileSync("mkfifo", [join(root, "pipe")])
    const { read, list, search } = await open(root)
    for (const path of ["nul", "latin1", "cut"]) await expect(read(path)).rejects.toThrow("is a binary file")
    await expect(read("dir")).rejects.toThrow('"dir" is a folder')
    await expect(read("pipe")).rejects.toThrow('"pipe" is not a regular file')
    expect(await list()).toEqual(["cut", "dir/a", "latin1", "nul"])
    expect(await search("a")).toEqual([])
  })

  it("refuses a cursor that it could not have given", async () => {
    const { client } = await open(makeFolder({ a: "雷" }))
    const at = (offset) => Buffer.from(`${offset}:1:0:`).toString("base64url")
    for (const cursor of ["junk", at(-1), at(1), at(4)]) {
      const { content } = await client.callTool({ name: "read_file", arguments: { path: "a", cursor } })
      expect(content[0].text).toContain("The cursor is not one")
    }
  })
})

it("lets no path or link lead outside", async () => {
  const root = makeFolder({ "../secret": "hunter2", "../root2/secret": "hunter2", "..dots": "in", "sub/a": "in" })
  const links = { out: "../secret", up: "..", dangling: "../nothing", loop: "loop", self: ".", alias: "sub/a" }
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(root, name))
  const { client, read, list, search } = await open(root)

  const ways = [
    "../secret",
    "../root2/secret",
    join(root, "../secret"),
    "sub/../../secret",
    "out",
    "up/secret",
    "up/nothing"
  ]
  for (const path of [...ways, "dangling", "loop", "a\0"]) {
    const refusal = `${JSON.stringify(path)} does not exist, or is outside the workspace`
    for (const attempt of [read, list, (path) => search("hunter2", path)])
      await expect(attempt(path)).rejects.toThrow(refusal)
    await expect(client.readResource({ uri: `workspace:///${encodeURIComponent(path)}` })).rejects.toMatchObject({
      code: -32002
    })
  }
  for (const value of ["../", "up/", join(root, "../")]) {
    const ref = { type: "ref/resource", uri: "workspace:///{+path}" }
    expect((await client.complete({ ref, argument: { name: "path", value } })).completion.values).toEqual([])
  }
  expect(await list()).toEqual(["..dots", "alias", "sub/a"])
  expect(await search("hunter2")).toEqual([])
  for (const path of ["..dots", "alias", "self/sub/a", join(root, "sub/a")]) expect(await read(path)).toBe("in")
})

it("lists each file of a big tree once, as a tool and as resources", async () => {
  const long = "\u0001".repeat(100)
  const paths = Array.from(
    { length: 2500 },
    (_, n) => `d${n % 7}${n % 2 ? "" : `/e${n % 3}`}/${n < 600 ? long : "f"}${n}`
  )
  const { client, pages, list } = await open(
    makeFolder({ ...Object.fromEntries(paths.map((path) => [path, ""])), ".git/HEAD": "" })
  )
  const all = await pages("list_files")
  expect(all.length).toBeGreaterThan(3)
  expect(all.flatMap<string>(({ files }) => files).sort()).toEqual(paths.toSorted())
  expect((await list("d3/")).sort()).toEqual(paths.filter((path) => path.startsWith("d3/")).sort())

  const listed = [await client.listResources()]
  while (listed.at(-1).nextCursor) listed.push(await client.listResources({ cursor: listed.at(-1).nextCursor }))
  expect(listed.length).toBeGreaterThan(1)
  expect(listed.flatMap(({ resources }) => resources.map(({ name }) => name)).sort()).toEqual(paths.toSorted())
})

describe("search", () => {
  it("finds plain text in any case, never a pattern", async () => {
    const { search } = await open(
      makeFolder({ a: "one\r\nA Needle.\r\n(a+)+$\r\nΟΔΟΣ", "b/c": `${"İ".repeat(500)}needle` })
    )
    expect(await search("NEEDLE")).toEqual([
      { path: "a", line: 2, text: "A Needle." },
      { path: "b/c", line: 1, text: `${"İ".repeat(100)}needle` }
    ])
    expect(await search("needle", "b")).toHaveLength(1)
    expect(await search("(a+)+$")).toEqual([{ path: "a", line: 3, text: "(a+)+$" }])
    expect(await search("Σ")).toMatchObject([{ line: 4 }])
  })

  it("reports each matching line once, over pages and files", async () => {
    const text = `hit${"\u0001".repeat(150)}\nmiss\n`.repeat(700)
    const { search } = await open(makeFolder({ a: text, b: text }))
    const lines = (path) => Array.from({ length: 700 }, (_, n) => `${path}:${2 * n + 1}`)
    expect((await search("hit")).map(({ path, line }) => `${path}:${line}`)).toEqual([...lines("a"), ...lines("b")])
  })

  it("finds a match across any boundary of a huge line, and counts the line once", async () => {
    const shifted = Array.from(
      { length: 12 },
      (_, n) => `${"x".repeat(n)}${"😀".repeat(16_381)}nee雷dle${"😀".repeat(40_000)}\nnee雷dle`
    )
    const { search } = await open(makeFolder({ ...numbered(shifted), many: "nee雷dle ".repeat(300_000) }))
    const found = await search("nee雷dle")
    expect(found.map(({ line }) => line)).toEqual([...shifted.flatMap(() => [1, 2]), 1])
    expect(found.every(({ text }) => text.includes("nee雷dle") && text.isWellFormed() && text.length <= 207)).toBe(true)
  })

  it("stops after a bounded amount of work, and goes on from there", async () => {
    const { pages } = await open(makeFolder({ ...numbered(Array(2100).fill("hay")), last: "needle" }))
    const all = await pages("search", { query: "needle" })
    expect(all.map(({ matches }) => matches)).toEqual([[], [{ path: "last", line: 1, text: "needle" }]])
  })
})

it("serves files as resources, and completes their paths", async () => {
  const files = { "docs/a b#?%.md": "\ufeff雷", "docs/img/x.bin": Uint8Array.of(0, 255), long: "\u0001".repeat(50_000) }
  const { client } = await open(makeFolder(files))
  const [text, binary, long] = (await client.listResources()).resources.map(({ uri }) => ({ uri }))
  expect((await client.readResource(text)).contents).toEqual([{ ...text, mimeType: "text/plain", text: "\ufeff雷" }])
  expect((await client.readResource(binary)).contents).toMatchObject([{ blob: "AP8=" }])
  await expect(client.readResource(long)).rejects.toThrow("use the read_file tool")

  const ref = { type: "ref/resource", uri: "workspace:///{+path}" }
  const complete = async (value) =>
    (await client.complete({ ref, argument: { name: "path", value } })).completion.values
  expect(await complete("d")).toEqual(["docs/"])
  expect(await complete("docs/")).toEqual(["docs/a b#?%.md", "docs/img/"])
})
