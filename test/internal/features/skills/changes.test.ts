/** What is never served, and folders that change under a running server. */
import { renameSync, rmSync, symlinkSync } from "node:fs"
import { dirname } from "node:path"
import { expect, it } from "vitest"
import * as Skill from "../../../../src/Skill.ts"
import { digestOf, host, skillFolder, skillText } from "../../../support/skills.ts"

const start = async (prepare?, revision?) => {
  const folder = skillFolder({ "a/SKILL.md": skillText("a"), "a/d/f.txt": "public", "b/SKILL.md": skillText("b") })
  const secret = folder.outside("private/f.txt", "secret")
  prepare?.({ ...folder, secret })
  return { ...folder, secret, client: await host([Skill.directory(folder.root)], {}, revision) }
}
const uri = "skill://a/d/f.txt"

it("serves no hidden file, and follows only the links that stay in the folder", async () => {
  const { client } = await start(({ save, at, secret }) => {
    for (const name of ["a/.env", "a/.git/config", "a/Thumbs.db", ".c/SKILL.md"]) save(name, "secret")
    save("common/terms.md", "terms")
    const links = {
      out: secret,
      outer: dirname(secret),
      env: ".env",
      git: ".git",
      loop: "..",
      gone: "nothing",
      self: "self",
      common: "../common"
    }
    for (const [name, target] of Object.entries(links)) symlinkSync(target, at(`a/${name}`))
  })
  expect(Object.keys(await client.load())).toEqual([
    "skill://a/SKILL.md",
    "skill://a/common/terms.md",
    uri,
    "skill://b/SKILL.md"
  ])
  for (const path of [
    ".env",
    "out",
    "outer/f.txt",
    "env",
    "git/config",
    "../../private/f.txt",
    "%2E%2E%2Fcommon/terms.md"
  ])
    expect((await client.read(`skill://a/${path}`)).error.code).toBe(-32602)
  expect((await client.directory("skill://a")).result.resources).toHaveLength(3)
  expect(client.logs.filter((line) => line.includes("out is a link out of the folder"))).toHaveLength(1)
})

it.each(["a/d/f.txt", "a/d", ""])("does not follow a link that later takes the place of %j", async (name) => {
  const { client, at, outside } = await start()
  outside("other/a/SKILL.md", skillText("a"))
  const other = outside("other/a/d/f.txt", "secret").slice(0, -"a/d/f.txt".length)
  rmSync(at(name), { recursive: true })
  symlinkSync(other + name, at(name))
  expect((await client.read(uri)).error.code).toBe(-32602)
  expect(Object.values(await client.load()).map(String)).not.toContain("secret")
})

it("has a file's new digest by the time that it serves the new bytes, and tells subscribers", async () => {
  const { client, save } = await start(undefined, "2025-11-25")
  await client.request("resources/subscribe", { uri })
  save("a/d/f.txt", "PUBLIC")
  expect((await client.read(uri)).result.contents[0].text).toBe("PUBLIC")
  expect(await client.heard("notifications/resources/updated")).toEqual([{ uri }])
  save("a/d/f.txt", "Public")
  expect((await client.get("skill://a/SKILL.md")).result.skill.resources[1].digest).toBe(digestOf("Public"))
})

it("follows skills that come and go, and withdraws only one that is broken", async () => {
  const { client, save, at } = await start()
  save("c/SKILL.md", skillText("c"))
  save("a/SKILL.md", "---\nname: a\n---\n")
  expect((await client.read("skill://a/SKILL.md")).error.code).toBe(-32602)
  expect(await client.uris()).toEqual(["skill://b/SKILL.md", "skill://c/SKILL.md"])
  expect(client.logs).toEqual([expect.stringMatching(/no longer served: .*SKILL.md needs a "description"/)])
  save("a/SKILL.md", skillText("a"))
  save("c/big", "x".repeat(300_000))
  renameSync(at("b"), at(".b"))
  expect(Object.keys(await client.load())).toEqual(["skill://a/SKILL.md", uri])
})

it("answers every one of many requests at once", async () => {
  const { client } = await start()
  const replies = await Promise.all(Array.from({ length: 200 }, () => client.uris()))
  expect(new Set(replies.map(String))).toEqual(new Set(["skill://a/SKILL.md,skill://b/SKILL.md"]))
  await client.holds()
})
