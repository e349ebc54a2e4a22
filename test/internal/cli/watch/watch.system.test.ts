import { renameSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { clients, connectClient } from "../../../support/clients.ts"
import { makeFolder } from "../../../support/folder.ts"
import { isRunning, older } from "../../../support/gateway.ts"
import { bin, startHttp, startStdio } from "../../../support/process.ts"
import { fixture, runToEnd } from "../../../support/programs.ts"
import { call, eventually, initialize, notification, request, textOf } from "../../../support/wire.ts"

const args = [bin, "--watch", "server.mjs"]
const moduleOf = (items: string, before = "", options = "") => `
import { Context, Effect, Layer } from "effect"
import { Prompt, Tool } from "sluice-mcp"
const tool = (name, text) => Tool.make(name, { execute: () => text })
${before}
export default { name: "watched", items: [${items}], ${options} }`

const watching = async (files) => {
  const { cwd, save } = makeFolder(files)
  const server = startStdio(args, { cwd })
  await server.ask(initialize())
  server.send(notification("notifications/initialized"))
  let id = 0
  const outcomes = () => server.stderr.match(/(?:Reloaded|Cannot reload) .*/g) ?? []
  /** Gives the line that the log has about it. */
  const after = (change) => {
    const { length } = outcomes()
    change()
    return eventually(() => outcomes()[length])
  }
  return Object.assign(server, {
    cwd,
    save,
    after,
    resave: (name, source) => after(() => save(name, source)),
    text: async (name) => textOf(await server.ask(call(++id, name))),
    names: async (kind) => (await server.ask(request(++id, `${kind}/list`))).result[kind].map(({ name }) => name)
  })
}

describe("--watch", () => {
  it.each([clients[0], clients[3]])("keeps $name connected, and tells it of the change", async (kind) => {
    const { cwd, save } = makeFolder({ "server.mjs": moduleOf('tool("old", "1")') })
    const where = kind.transport === "stdio" ? { args, cwd } : await startHttp(args, { cwd })
    let heard = 0
    const notifications = { "notifications/tools/list_changed": () => heard++ }
    const { client, call } = await connectClient(kind, { ...where, notifications })
    expect((await call("old")).content[0].text).toBe("1")
    save("server.mjs", moduleOf('tool("new", "2"), Prompt.make("first", { execute: () => "hi" })'))
    await eventually(() => heard > 0)
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(["new"])
    expect((await client.listPrompts()).prompts.map(({ name }) => name)).toEqual(["first"])
  })

  it.each([
    ["keeps an upstream that is unchanged", "a", true],
    ["replaces one that has changed", "b", false]
  ])("%s, and loses neither a call nor a subscription", async (_, next, isKept) => {
    const source = (name, more = "") => {
      const target = older({ resources: [{ uri: "notes://a", name: "a" }] }, { NAME: name })
      return moduleOf(
        `Gateway.mount(${JSON.stringify(target)}, { visible: () => true, ${more} })`,
        'import * as Gateway from "sluice-mcp/Gateway"'
      )
    }
    const server = await watching({ "server.mjs": source("a") })
    const seen = async () => JSON.parse(await server.text("seen"))
    await server.ask(request("subscribe", "resources/subscribe", { uri: "notes://a" }))
    const before = await seen()
    const reply = server.ask(call("held", "chat", { tag: "", times: 0, linger: true }))
    await eventually(async () => (await seen()).calls.includes("chat"))
    expect(await server.resave("server.mjs", source(next, 'exclude: ["crash"]'))).toContain("Reloaded")
    expect(await server.names("tools")).not.toContain("crash")
    expect((await seen()).pid === before.pid).toBe(isKept)

    await eventually(async () => (await seen()).subscribed.length === 1)
    const updates = () =>
      server.inbox.messages.filter(({ method }) => method === "notifications/resources/updated").length
    const earlier = updates()
    await server.ask(
      call("notify", "notify", { method: "notifications/resources/updated", params: { uri: "notes://a" } })
    )
    await eventually(() => updates() > earlier)

    process.kill(before.pid, "SIGUSR2")
    expect(textOf(await reply)).toBe("[]")
    await eventually(() => isRunning(before.pid) === isKept)
  })

  it("keeps the tasks in memory within reach of Task.Tasks", async () => {
    const source = (word) =>
      moduleOf(
        `Tool.make("job", { task: true, execute: () => "done" }),
        Tool.make("count", { handler: () => Task.Tasks.use(({ list }) => Effect.map(list(), ({ length }) => length + " ${word}")) })`,
        'import { Task } from "sluice-mcp"; export const services = Task.layer({ url: "memory:" })'
      )
    const server = await watching({ "server.mjs": source("before") })
    await server.text("job")
    await server.resave("server.mjs", source("after"))
    await server.text("job")
    expect(await server.text("count")).toBe("2 after")
  })

  it("follows imports of imports, CommonJS, a replaced file and one that was missing", async () => {
    const server = await watching({
      "server.mjs": moduleOf('tool("say", text)', 'import { text } from "./lib/a b.mjs"'),
      "lib/a b.mjs": 'import c from "./c.cjs"; import { d } from "./d.mjs"; export const text = c + d',
      "lib/c.cjs": 'module.exports = require("./c.json")',
      "lib/c.json": '"c1"',
      "lib/d.mjs": 'export const d = "d1"'
    })
    await server.resave("lib/c.json", '"c2"')
    expect(await server.text("say")).toBe("c2d1")
    await server.after(() => renameSync(server.save("swap", 'export const d = "d2"'), join(server.cwd, "lib/d.mjs")))
    expect(await server.text("say")).toBe("c2d2")
    expect(await server.resave("lib/c.cjs", 'throw new Error("oops")')).toContain("oops")
    await server.resave("lib/c.cjs", 'module.exports = "c3"')
    expect(await server.resave("lib/d.mjs", 'export { d } from "./e.mjs"')).toContain("Cannot reload")
    await server.resave("lib/e.mjs", 'export const d = "e"')
    expect(await server.text("say")).toBe("c3e")
  })

  it.each(['Promise.reject(new Error("oops"))', 'setTimeout(() => { throw new Error("oops") })'])(
    "reports %s, and serves on",
    async (stray) => {
      const server = await watching({ "server.mjs": moduleOf('tool("say", "1")') })
      await server.resave("server.mjs", moduleOf('tool("say", "2")', stray))
      await eventually(() => /(?:serves|goes) on: .*oops/.test(server.stderr))
      expect(await server.text("say")).toBe("2")
    }
  )

  it("reports each broken save, serves the last good one, and recovers", async () => {
    const server = await watching({ "server.mjs": moduleOf('tool("say", "good")') })
    for (const [source, why] of [
      ["export default {", "Unexpected end of input"],
      ["", "default export"],
      [moduleOf('tool("say", "bad"), tool("a b", "")'), "a b"],
      [moduleOf('tool("say", "bad"), tool("say", "")'), "say"],
      [moduleOf('tool("say", "bad")', "", "limtis: {}"), "limtis"],
      [
        moduleOf("", 'export const services = Layer.effectDiscard(Effect.fail(new Error("no database")))'),
        "no database"
      ]
    ]) {
      expect(await server.resave("server.mjs", source)).toMatch(new RegExp(`^Cannot reload server.mjs.*: .*${why}`))
      expect([await server.names("tools"), await server.text("say")]).toEqual([["say"], "good"])
    }
    server.save("server.mjs", 'console.log("hanging"); await new Promise(() => {})')
    await eventually(() => server.stderr.includes("hanging"))
    await server.resave("server.mjs", moduleOf('tool("say", "mended")', "", 'instructions: "new"'))
    expect(await server.text("say")).toBe("mended")
    await eventually(() => server.stderr.includes("A change to instructions needs a restart"))
    server.child.stdin.end()
    expect(await server.exited).toBe(0)
  })

  it("gives each version its services and middleware, and closes those after its last call", async () => {
    const version = (n: number) =>
      moduleOf(
        `Tool.make("which", { handler: () => Db }),
         Tool.make("slow", { handler: () => Effect.andThen(Effect.promise(() => new Promise((go) => (globalThis.go = go))), Db) }),
         Tool.make("go", { execute: () => (globalThis.go(), "gone") })`,
        `const Db = Context.Service("Db")
         export const services = Layer.effect(Db, Effect.acquireRelease(Effect.succeed("db ${n}"), () => Effect.log("closed ${n}")))`,
        `middleware: (run) => Effect.andThen(Effect.log("middleware ${n}"), run)`
      )
    const server = await watching({ "server.mjs": version(1) })
    await server.resave("server.mjs", version(2))
    const slow = server.text("slow")
    await server.resave("server.mjs", version(3))
    expect(await server.text("which")).toBe("db 3")
    expect(server.stderr).not.toContain("closed")
    await server.text("go")
    expect(await slow).toBe("db 2")
    await eventually(() => server.stderr.includes("closed 2"))
    expect(server.stderr.match(/middleware \d/g)).toEqual(["middleware 2", "middleware 3", "middleware 3"])
  })

  it("takes up a new access and around", async () => {
    const version = (name) =>
      moduleOf(
        'tool("a", "a"), tool("b", "b")',
        "",
        `access: (_, item) => (item.name === "${name}" ? "allow" : "deny"), around: (next) => (console.error("around ${name}"), next())`
      )
    const server = await watching({ "server.mjs": version("a") })
    expect([await server.names("tools"), await server.text("a")]).toEqual([["a"], "a"])
    await server.resave("server.mjs", version("b"))
    expect([await server.names("tools"), await server.text("b")]).toEqual([["b"], "b"])
    await eventually(() => server.stderr.includes("around b"))
    expect(server.stderr.match(/around \w|needs a restart/g)).toEqual(["around a", "around b"])
  })

  it("replaces a mount, and keeps it and the server's own tools through a broken save", async () => {
    const target = JSON.stringify({ command: process.execPath, args: [fixture("plain-sdk")] })
    const version = (prefix: string, more = "") =>
      moduleOf(
        `mount(${target}, { prefix: "${prefix}", include: ["motto"] }), ${more}`,
        'import { mount } from "sluice-mcp/Gateway"',
        "paging: true"
      )
    const server = await watching({ "server.mjs": version("a_") })
    expect(await server.text("a_motto")).toBe("go with the flow")
    await server.resave("server.mjs", version("b_"))
    for (const broken of [version("not a prefix"), version("c_", 'tool("read_more", "")')]) {
      expect(await server.resave("server.mjs", broken)).toContain("Cannot reload")
      expect(await server.names("tools")).toEqual(["read_more", "b_motto"])
    }
  })

  it("needs a module, which must load the first time", async () => {
    expect(await runToEnd([bin, "--watch"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("needs a module")
    })
    const outcome = await runToEnd(args, [], makeFolder({ "server.mjs": "export default {" }))
    expect(outcome).toMatchObject({ code: 1, stderr: expect.stringContaining("cannot serve server.mjs") })
  })
})
