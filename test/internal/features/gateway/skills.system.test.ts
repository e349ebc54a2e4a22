import { expect, it } from "vitest"
import * as Gateway from "../../../../src/Gateway.ts"
import * as Skill from "../../../../src/Skill.ts"
import { newer } from "../../../support/gateway.ts"
import { eras } from "../../../support/peer.ts"
import { fixture } from "../../../support/programs.ts"
import { host, skillFolder, skillText } from "../../../support/skills.ts"

const folderOf = (names, body?) =>
  skillFolder(Object.fromEntries(names.map((name) => [`${name}/SKILL.md`, skillText(name, "", body)])))
const mount = ({ root }, options?) =>
  Gateway.mount({ command: process.execPath, args: [fixture("skills")], env: { SKILLS: root } }, options)
const urisOf = (names) => names.map((name) => `skill://${name}/SKILL.md`)

it.each(eras)("passes skills on in %s, and follows their changes", async (revision) => {
  const folder = folderOf(["a"])
  const client = await host([mount(folder), Gateway.mount(newer())], {}, revision)
  expect(await client.uris()).toEqual(urisOf(["a"]))
  const { capabilities } = (await client.request("server/discover")).result
  expect(capabilities.extensions).toEqual({ "io.modelcontextprotocol/skills": { directoryRead: true } })
  const bytes = Buffer.from([0, 255])
  folder.save("a/d/new.bin", bytes)
  expect((await client.load())["skill://a/d/new.bin"]).toEqual(bytes)
  expect((await client.get("skill://a/SKILL.md")).result.skill.resources).toHaveLength(2)
  expect((await client.directory("skill://a/d")).result.resources).toMatchObject([{ name: "new.bin" }])
  expect((await client.get("skill://z/SKILL.md")).error.code).toBe(-32602)
})

it("pages over its own skills and two upstreams', and lists a URI only for the server that is read", async () => {
  const names = Array.from({ length: 30 }, (_, n) => `s${n + 10}`)
  const client = await host([
    Skill.directory(folderOf(["own"]).root),
    mount(folderOf([...names, "own"], "first")),
    mount(folderOf(["last"], "second"))
  ])
  expect((await client.pages("skills/list")).length).toBeGreaterThan(2)
  expect(await client.uris()).toEqual(urisOf(["own", ...names, "last"]))
  expect(String((await client.load())["skill://own/SKILL.md"])).toBe(skillText("own"))
  expect((await client.get("skill://last/SKILL.md")).result.skill.frontmatter.name).toBe("last")
  expect((await client.directory("skill://last")).result.resources).toHaveLength(1)
})

it("keeps to a mount's exclude and visible", async () => {
  const folder = folderOf(["a", "b", "c"])
  folder.save("c/key.pem", "")
  let isShown = true
  const client = await host([mount(folder, { exclude: ["skill://b/*", "*.pem"], visible: () => isShown })])
  const isUnknown = async (name) => {
    const replies = [await client.get(`skill://${name}/SKILL.md`), await client.directory(`skill://${name}`)]
    return replies.every(({ error }) => error?.code === -32602)
  }
  expect(await client.uris()).toEqual(urisOf(["a"]))
  expect([await isUnknown("a"), await isUnknown("b")]).toEqual([false, true])
  expect((await client.directory("skill://c")).result.resources).toHaveLength(1)
  isShown = false
  expect([await client.uris(), await isUnknown("a")]).toEqual([[], true])
})

it.each(eras)("serves no excluded file or directory by another spelling of its URI, in %s", async (era) => {
  const folder = folderOf(["a", "b"])
  for (const name of ["key.pem", "café.md", "c++.md", "naïve.md"]) folder.save(`a/${name}`, name)
  const exclude = ["*.pem", "skill://a/caf%C3%A9.md", "skill://a/c%2B%2B.md", "skill://b/*"]
  const client = await host([mount(folder, { exclude })], {}, era)
  for (const name of ["key.pem/", "cafe%CC%81.md", "c++.md"]) {
    expect([name, (await client.read(`skill://a/${name}`)).error?.message]).toEqual([name, "Resource not found"])
  }
  expect((await client.directory("skill://%62")).error?.code).toBe(-32602)
  expect((await client.read("skill://a/nai%CC%88ve.md")).result.contents[0].text).toBe("naïve.md")
})

it("has no skills if no upstream has", async () => {
  const client = await host([Gateway.mount(newer())])
  expect((await client.request("skills/list")).error.code).toBe(-32601)
})
