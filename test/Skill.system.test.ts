import { mkdirSync, readFileSync } from "node:fs"
import { pathToFileURL } from "node:url"
import { describe, expect, it } from "vitest"
import { z } from "zod"
import * as Skill from "../src/Skill.ts"
import { clients, connectClient } from "./support/clients.ts"
import { fromRoot, startHttp } from "./support/process.ts"
import { digestOf, host, skillFolder, skillText } from "./support/skills.ts"

const id = "io.modelcontextprotocol/skills"

describe.each(["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"])("in %s", (revision) => {
  it("lists, gets and reads skills, and their directories", async () => {
    const text = skillText("a", "license: MIT\n")
    const { root, at } = skillFolder({
      "a/SKILL.md": text,
      "a/run/x.ts": "1",
      "team/b/SKILL.md": skillText("b"),
      "README.md": ""
    })
    mkdirSync(at("a/empty"))
    const client = await host([Skill.directory(root)], {}, revision)
    expect(client.offers).toMatchObject({ resources: {}, extensions: { [id]: { directoryRead: true } } })
    const { result } = await client.request("skills/list")
    const a = {
      uri: "skill://a/SKILL.md",
      frontmatter: { name: "a", description: "About a", license: "MIT" },
      resources: [
        { uri: "skill://a/SKILL.md", digest: digestOf(text), size: text.length },
        { uri: "skill://a/run/x.ts", digest: digestOf("1"), size: 1 }
      ]
    }
    expect(result.skills).toEqual([a, expect.objectContaining({ uri: "skill://team/b/SKILL.md" })])
    expect(result.cacheScope).toBe(revision === "2026-07-28" ? "private" : undefined)
    expect((await client.get(a.uri)).result.skill).toEqual(a)
    expect(Object.keys(await client.load())).toHaveLength(3)

    const children = async (uri) => (await client.directory(uri)).result.resources
    expect(await children("skill://a")).toEqual([
      { uri: a.uri, name: "a", description: "About a", mimeType: "text/markdown", size: text.length },
      { uri: "skill://a/empty", name: "empty", mimeType: "inode/directory" },
      { uri: "skill://a/run", name: "run", mimeType: "inode/directory" }
    ])
    expect(await children("skill://a/empty")).toEqual([])
    expect(await children("skill://a/run/")).toMatchObject([{ mimeType: "text/plain" }])
    expect(await children("skill://team")).toMatchObject([{ uri: "skill://team/b" }])
    expect((await client.request("resources/templates/list")).result.resourceTemplates).toEqual([])

    for (const uri of ["skill://a/run/x.ts", "skill://z/SKILL.md", "skill://%", 7, undefined]) {
      expect([(await client.get(uri)).error.code, (await client.directory(uri)).error.code]).toEqual([-32602, -32602])
    }
    expect((await client.request("skills/list", { cursor: "x" })).error.code).toBe(-32602)
  })
})

it.each([String, pathToFileURL, (path) => pathToFileURL(path).href])(
  "takes one skill's own folder, of any name",
  async (as) => {
    const { root } = skillFolder({ "SKILL.md": skillText("one") })
    expect(await (await host([Skill.directory(as(root))])).uris()).toEqual(["skill://one/SKILL.md"])
  }
)

it("serves several folders, and hides one from a caller", async () => {
  const folders = ["a", "b"].map((name) => skillFolder({ [`team/${name}/SKILL.md`]: skillText(name) }).root)
  let isShown = true
  const client = await host([
    Skill.directory(folders[0], { visible: async () => isShown }),
    Skill.directory(folders[1])
  ])
  const team = async () => (await client.directory("skill://team")).result.resources.map(({ name }) => name)
  expect(await client.uris()).toEqual(["skill://team/a/SKILL.md", "skill://team/b/SKILL.md"])
  expect(await team()).toEqual(["a", "b"])
  isShown = false
  expect(await client.uris()).toEqual(["skill://team/b/SKILL.md"])
  expect(await team()).toEqual(["b"])
  expect((await client.request("resources/list")).result.resources).toHaveLength(1)
  const uri = "skill://team/a/SKILL.md"
  for (const reply of [client.get(uri), client.read(uri), client.directory("skill://team/a")])
    expect((await reply).error.code).toBe(-32602)
})

it("pages long lists across folders, and never splits a skill", async () => {
  const names = (prefix) => Array.from({ length: 40 }, (_, n) => `${prefix}${n + 10}`)
  const items = ["a", "b"].map((prefix) =>
    Skill.directory(
      skillFolder(Object.fromEntries(names(prefix).map((name) => [`t/${name}/SKILL.md`, skillText(name)]))).root
    )
  )
  const client = await host(items, { limits: { maxInputBytes: 4096, maxOutputBytes: 4096, maxMessageBytes: 8192 } })
  const all = [...names("a"), ...names("b")]
  const [skills, children] = [
    await client.pages("skills/list"),
    await client.pages("resources/directory/read", { uri: "skill://t" })
  ]
  expect(Math.min(skills.length, children.length)).toBeGreaterThan(2)
  expect(skills.flatMap((page) => page.skills).map(({ frontmatter }) => frontmatter.name)).toEqual(all)
  expect(children.flatMap((page) => page.resources).map(({ name }) => name)).toEqual(all)
})

it("has no methods of skills in a server without them", async () => {
  const client = await host([])
  expect([client.offers.extensions, (await client.request("skills/list")).error.code]).toEqual([undefined, -32601])
})

it.each(clients)("serves the example's skills to $name", async (kind) => {
  const args = [fromRoot("build/examples/everything.js")]
  const { client } = await connectClient(
    kind,
    kind.transport === "stdio" ? { args } : { root: (await startHttp(args)).root }
  )
  const uri = "skill://bug-report/SKILL.md"
  const { skill } = await client.request({ method: "skills/get", params: { uri } }, z.looseObject({}))
  const { text } = (await client.readResource({ uri })).contents[0]
  expect(text).toBe(readFileSync(fromRoot("examples/everything/skills/bug-report/SKILL.md"), "utf8"))
  expect(skill.resources[0].digest).toBe(digestOf(text))
})
