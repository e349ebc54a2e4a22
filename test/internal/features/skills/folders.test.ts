/** Folders as people save them, and as they get them wrong. */
import { describe, expect, it } from "vitest"
import * as Limits from "../../../../src/Limits.ts"
import * as Skill from "../../../../src/Skill.ts"
import { host, skillFolder, skillText } from "../../../support/skills.ts"

const serve = (files, options?, server?) => host([Skill.directory(skillFolder(files).root, options)], server)
const many = (count, entry) => Object.fromEntries(Array.from({ length: count }, (_, n) => entry(n)))
const a = { "a/SKILL.md": skillText("a") }

it.each([
  ["a byte order mark", `\uFEFF${skillText("a")}`],
  ["CRLF", skillText("a").replaceAll("\n", "\r\n")],
  ["folded YAML", "---\r\nname: 'a'\r\ndescription: >-\r\n  About\r\n  a\r\n---\r\n"],
  ["spaces after the dashes, and no body", "--- \n# a note\nname: a\ndescription: About a\n--- "]
])("loads a SKILL.md with %s, and serves its very bytes", async (_, text) => {
  const client = await serve({ "a/SKILL.md": text })
  expect((await client.skills())[0].frontmatter).toEqual({ name: "a", description: "About a" })
  expect(await client.load()).toEqual({ "skill://a/SKILL.md": Buffer.from(text) })
})

it("serves files of any name and any bytes", async () => {
  const files = {
    "my notes #1 (100%).md": Buffer.from("x"),
    "latin.txt": Buffer.from("café", "latin1"),
    "wide.txt": Buffer.from("\uFEFFhi", "utf16le"),
    "all.bin": Buffer.from(Array.from({ length: 256 }, (_, n) => n)),
    empty: Buffer.alloc(0)
  }
  const entries = Object.entries(files)
  const client = await serve({ ...a, ...Object.fromEntries(entries.map(([name, bytes]) => [`a/${name}`, bytes])) })
  const loaded = await client.load()
  for (const [name, bytes] of entries) expect(loaded[`skill://a/${encodeURIComponent(name)}`]).toEqual(bytes)
})

it.each(["NFC", "NFD"])("lists a name that is saved in %s in NFC, and reads it by any spelling", async (form) => {
  const client = await serve({ ...a, ["a/mes idées/é.md".normalize(form)]: "x" })
  expect(Object.keys(await client.load())).toContain("skill://a/mes%20id%C3%A9es/%C3%A9.md")
  const written = ["NFC", "NFD"].map((each) => "skill://a/mes idées/é.md".normalize(each))
  for (const uri of [...written, ...written.map(encodeURI)])
    expect((await client.read(uri)).result.contents[0].text).toBe("x")
})

it("lists a nested skill by itself, and among the files of the one around it", async () => {
  const skills = await (await serve({ ...a, "a/more/b/SKILL.md": skillText("b") })).skills()
  expect(skills.map(({ resources }) => resources.map(({ uri }) => uri))).toEqual([
    ["skill://a/SKILL.md", "skill://a/more/b/SKILL.md"],
    ["skill://a/more/b/SKILL.md"]
  ])
})

describe("fails at start", () => {
  it.each([
    ["# a", "must begin with YAML frontmatter"],
    [skillText("a").replaceAll("\n", "\r"), "must have LF or CRLF"],
    ["---\n---\n", 'needs a "name"'],
    ["---\nname: a\n---\n", 'needs a "description"'],
    ["---\n- a\n---\n", "has frontmatter that is not a mapping"],
    ["---\nname: a\ndescription: Use when: x\n---\n", "has frontmatter that cannot be read: .* line 3.*in quotes"],
    [skillText("A_b"), 'has the "name" "A_b", which must be a-z'],
    [skillText("7"), 'has a "name" that is not text'],
    [skillText("b"), `has the "name" "b", which must be its folder's, "a"`],
    [skillText("a", "metadata: x\n"), 'has a "metadata" that is not a mapping'],
    [skillText("a", "name: a\n"), "has frontmatter that cannot be read: duplicated mapping key"],
    [
      skillText(
        "a",
        `x0: &x0 [1]\n${Array.from({ length: 40 }, (_, at) => `x${at + 1}: &x${at + 1} [*x${at}, *x${at}]\n`).join("")}`
      ),
      "has frontmatter that cannot be read: it expands"
    ],
    [skillText("a", "x: .inf\n"), 'has frontmatter that cannot be read: "x"'],
    [skillText("a", "x: &x [*x]\n"), "has frontmatter that cannot be read"],
    [Buffer.from(`\uFEFF${skillText("a")}`, "utf16le"), "must be saved as UTF-8"]
  ])("for %j", (text, problem) =>
    expect(serve({ "a/SKILL.md": text })).rejects.toThrow(new RegExp(`a.SKILL.md ${problem}`))
  )

  it("for a folder that is wrong, or a wrong option", async () => {
    await expect(serve({ ...a, "b/skill.md": skillText("b") })).rejects.toThrow("skill.md must be a file named exactly")
    await expect(serve({ "notes.md": "" })).rejects.toThrow("has no SKILL.md")
    await expect(serve({})).rejects.toThrow(/skills cannot be read: ENOENT/)
    await expect(serve(a, { visibel: () => false })).rejects.toThrow("Skill.directory.visibel is not one of")
    await expect(host([Skill.directory("")])).rejects.toThrow("takes a path or a file URL")
    await expect(host([a, a].map((files) => Skill.directory(skillFolder(files).root)))).rejects.toThrow(
      "would be skill://a/SKILL.md, which the server has already"
    )
  })

  it.runIf(process.platform === "linux")("for two names that would have one URI", () =>
    expect(serve({ ...a, "a/\u00e9": "", "a/e\u0301": "" })).rejects.toThrow("how an accent is encoded")
  )
})

describe("takes exactly its bound, and no more", { timeout: 60_000 }, () => {
  it.each([
    ["text", '"\n'.repeat(150_000)],
    ["bytes", Buffer.alloc(300_001)]
  ])("of a file of %s, and says what to change", async (_, content) => {
    const files = { ...a, "a/big": content }
    const { message } = await serve(files).catch((error) => error)
    const needed = Number(/a.big is too long .* limits: Limits.raised\({ maxOutputBytes: (\d+) }\)/.exec(message)[1])
    const within = (maxOutputBytes) => serve(files, { limits: Limits.raised({ maxOutputBytes }) })
    expect((await (await within(needed)).load())["skill://a/big"].equals(Buffer.from(content))).toBe(true)
    await expect(within(needed - 1)).rejects.toThrow("is too long")
  })

  const MiB = 1024 * 1024
  const padding = (bytes) => `#${"x".repeat(bytes - skillText("a", "#\n", "").length + "---\n".length)}\n`
  const longPath = (length) => `a/${`${"d".repeat(199)}/`.repeat(5)}${"f".repeat(length - "skill://a/".length - 1000)}`
  it.each([
    ["files in a skill", 512, (n) => ({ ...a, ...many(n - 1, (at) => [`a/${at}`, ""]) })],
    ["bytes in a skill", 16 * MiB, (n) => ({ ...a, "a/big": "x".repeat(n - a["a/SKILL.md"].length) })],
    ["files and folders", 10_000, (n) => ({ ...a, ...many(n - 2, (at) => [`.${at}`, ""]) })],
    ["depth", 16, (n) => ({ ...a, [`a/${"d/".repeat(n - 1)}f`]: "" })],
    ["a URI", 1024, (n) => ({ ...a, [longPath(n)]: "" })],
    ["frontmatter", 16_384, (n) => ({ "a/SKILL.md": skillText("a", padding(n)) })],
    ["a name", 64, (n) => ({ "SKILL.md": skillText("n".repeat(n)) })],
    ["a description", 1024, (n) => ({ "SKILL.md": `---\nname: a\ndescription: ${"😀".repeat(n)}\n---` })]
  ])("of %s", async (_, bound, filesWith) => {
    const options = { limits: Limits.raised({ maxOutputBytes: 17 * MiB }) }
    expect(await (await serve(filesWith(bound), options)).skills()).toHaveLength(1)
    await expect(serve(filesWith(bound + 1), options)).rejects.toThrow(`more than ${bound} `)
  })

  it("of the list", async () => {
    const skill = (n, length) => [`s${n + 1000}/SKILL.md`, skillText(`s${n + 1000}`, `x: ${"x".repeat(length)}\n`)]
    const [sample] = await (await serve(many(1, (n) => skill(n, 10_000)))).skills()
    const length = 10_000 + 16_384 - JSON.stringify(sample).length
    const filesWith = (more) => many(512, (n) => skill(n, length + (n === 0 ? more : 0)))
    expect((await (await serve(filesWith(0))).get("skill://s1511/SKILL.md")).result.skill).toBeDefined()
    await expect(serve(filesWith(1))).rejects.toThrow(`past ${8 * MiB} bytes`)
  })
})
