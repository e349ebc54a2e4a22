/** The built command, while its config file and its key file change. */
import { renameSync, rmSync } from "node:fs"
import { describe, expect, it } from "vitest"
import { clients, connectClient } from "../../../support/clients.ts"
import { makeFolder } from "../../../support/folder.ts"
import { isRunning } from "../../../support/gateway.ts"
import { openSession, openSse, postStateless, readEvents, replyIn } from "../../../support/http.ts"
import { bin, startHttp, startStdio } from "../../../support/process.ts"
import { fixture, runToEnd } from "../../../support/programs.ts"
import { documentOf, listen } from "../../../support/restApi.ts"
import { call, eventually, initialize, request, textOf } from "../../../support/wire.ts"

const keyOf = (name) => `${name}-0123456789abcdef`
const bearer = (name) => ({ authorization: `Bearer ${keyOf(name)}` })
const entry = (more = {}, file = fixture("plain-sdk")) =>
  JSON.stringify({ command: process.execPath, args: [file], isolation: "shared", ...more })
const keysOf = (...names) => `auth:\n  keys:\n${names.map((name) => `    ${name}: ${keyOf(name)}\n`).join("")}`
const servers = `mcpServers:\n  one: ${entry()}\n  two: ${entry()}\n`
const roles = 'roles:\n  all:\n    members: [ada, bob]\n    allow: ["*"]\n    deny:\n      - one_motto\n'

const serving = async (files, args = ["--config", "c.yaml"]) => {
  const { cwd, save } = makeFolder(files)
  const proxy = await startHttp([bin, "proxy", ...args], { cwd })
  const post = (name, message) => postStateless(proxy.root, message, { headers: bearer(name) })
  const ask = async (name, message) => replyIn(await post(name, message))
  /** Does something, and gives what is logged from then until a reload has ended. */
  const after = (act) => {
    const { length } = proxy.stderr
    act()
    return eventually(() => /^.*(?:Reloaded|Cannot reload).*\n/s.exec(proxy.stderr.slice(length))?.[0])
  }
  return Object.assign(proxy, {
    save,
    ask,
    after,
    change: (text, name = "c.yaml") => after(() => save(name, text)),
    statusOf: async (name) => (await post(name, request(1, "tools/list"))).status,
    namesOf: async (name) => (await ask(name, request(1, "tools/list"))).result.tools.map((tool) => tool.name)
  })
}

describe("a save of the config file", () => {
  it("exchanges servers, lets calls finish, and leaves the unchanged ones running", async () => {
    const api = await listen()
    const document = JSON.stringify(documentOf({ cats: {} }))
    const proxy = await serving({ "c.yaml": `${servers}  old: ${entry()}\n${keysOf("ada")}`, "pets.json": document })
    const told = []
    const notifications = { "notifications/tools/list_changed": () => told.push(1) }
    const ada = await connectClient(clients[3], { root: proxy.root, headers: bearer("ada"), notifications })
    const gauge = async (name) => JSON.parse((await ada.call(`${name}_gauge`)).content[0].text)
    const running = ["one", "two", "old"].map((name) => ada.call(`${name}_sleep`, { ms: 2500 }))
    for (const name of ["one", "two", "old"]) await eventually(async () => (await gauge(name)).peak === 1)

    let isLoading = true
    const load = async () => {
      const texts = new Set()
      while (isLoading)
        for (const name of ["one", "two"]) texts.add(textOf(await proxy.ask("ada", call(1, `${name}_motto`))))
      return [...texts]
    }
    const loads = Promise.all([load(), load()])
    const apis = `apis:\n  pets: { document: pets.json, baseUrl: "${api.baseUrl}" }\n`
    const next = `mcpServers:\n  one: ${entry({ timeout: 30 })}\n  two: ${entry({ env: { V: "2" } })}\n  new: ${entry()}\n`
    expect(await proxy.change(next + apis + keysOf("ada"))).toContain("Reloaded c.yaml")
    const names = await proxy.namesOf("ada")
    isLoading = false
    expect(await loads).toEqual([["go with the flow"], ["go with the flow"]])
    expect(names.filter((name) => /echo|cats/.test(name)).sort()).toEqual([
      "new_echo",
      "one_echo",
      "pets_cats",
      "two_echo"
    ])
    expect([(await gauge("one")).peak, (await gauge("two")).peak]).toEqual([1, 0])
    expect((await Promise.all(running)).map(({ content }) => content[0].text)).toEqual(["slept", "slept", "slept"])
    expect((await ada.call("pets_cats")).content[0].text).toContain("ok")
    await eventually(() => told.length > 0)
  })

  it("ends every kind of stream of a revoked key, after its calls, and no other's", async () => {
    const proxy = await serving({ "c.yaml": servers + keysOf("ada", "bob") })
    const streamsOf = async (name) => {
      const headers = bearer(name)
      const listening = request(1, "subscriptions/listen", { notifications: { toolsListChanged: true } })
      return [
        await openSse(proxy.root, headers),
        readEvents(await (await openSession(proxy.root, { headers })).get()),
        readEvents(await postStateless(proxy.root, listening, { headers }))
      ]
    }
    const [ofAda, ofBob] = [await streamsOf("ada"), await streamsOf("bob")]
    const [sse] = ofBob
    await sse.post(initialize("2024-11-05"))
    await sse.post(call(7, "one_sleep", { ms: 1500 }))
    await eventually(async () => JSON.parse(textOf(await proxy.ask("ada", call(1, "one_gauge")))).peak === 1)
    await proxy.change(servers + keysOf("ada"))
    expect([await proxy.statusOf("ada"), await proxy.statusOf("bob")]).toEqual([200, 401])
    await eventually(() => ofBob.every(({ ended }) => ended))
    expect(textOf(await sse.inbox.reply(7))).toBe("slept")
    expect(ofAda.map(({ ended }) => ended)).toEqual([false, false, false])
  })

  it("never widens access while it is broken or half-saved, and revokes keys even then", async () => {
    const good = servers + keysOf("ada", "bob", "cy", "di") + roles
    const proxy = await serving({ "c.yaml": good })
    const state = async () => ({
      motto: (await proxy.namesOf("ada")).includes("one_motto"),
      keys: await Promise.all(["bob", "cy", "di", "eve"].map(proxy.statusOf))
    })
    const unchanged = { motto: false, keys: [200, 200, 200, 401] }
    expect(await state()).toEqual(unchanged)
    const withEve = servers + keysOf("ada", "bob", "cy", "di", "eve")
    for (const [text, reason] of [
      ["", "c.yaml is empty"],
      [servers, "to remove auth, restart the proxy"],
      [withEve, "to remove roles, restart the proxy"],
      [withEve + roles.replace("deny", "denny"), "c.yaml:15:5: roles.all.denny is not known"],
      [withEve + roles.split("    deny")[0], "it may be half-saved, since it ends before roles.all.deny"],
      [withEve + roles.replace("deny:\n      - one_motto", "deny: []") + "audit: a.jsonl\n", "to add audit, restart"],
      [good.replace("    bob", "\tbob"), "this is not YAML"],
      [good.replace("keys:", "kyes:"), "auth.kyes is not known"],
      [`${good}apis: { a: { document: lost.json } }\n`, "apis.a.document cannot be used"]
    ]) {
      expect(await proxy.change(text)).toContain(reason)
      expect(await state()).toEqual(unchanged)
    }
    await proxy.change(servers + keysOf("ada", "cy", "di", "eve") + roles.replace("deny", "denny"))
    expect(await state()).toEqual({ motto: false, keys: [401, 200, 200, 401] })
    await proxy.change(servers + keysOf("ada", "di", "eve") + roles.replace("]", ""))
    expect(await state()).toEqual({ motto: false, keys: [401, 401, 200, 401] })

    // Bob is still a member, and has no key.
    await proxy.change(servers + keysOf("ada", "eve") + roles.split("    deny")[0])
    expect(await proxy.after(() => proxy.child.kill("SIGHUP"))).toContain("Reloaded c.yaml")
    expect(await state()).toEqual({ motto: true, keys: [401, 401, 401, 200] })
  })

  it("revokes keys that are gone as a whole, and while a document is slow to come", async () => {
    const proxy = await serving({
      "c.yaml": `${servers + keysOf("ada", "bob")}  keyFile: keys.txt\n`,
      "keys.txt": `cy=${keyOf("cy")}`
    })
    const statuses = () => Promise.all(["ada", "bob", "cy"].map(proxy.statusOf))
    const api = await listen(() => {})
    const slow = `apis: { slow: { document: "${api.baseUrl}" } }\n`
    proxy.save("c.yaml", `${servers + slow + keysOf("ada", "bob")}  keyFile: keys.txt\n`)
    await eventually(() => api.seen.length === 1)
    await proxy.change(`${servers}rols: {}\n${keysOf("ada", "bob")}`)
    expect([await statuses(), api.seen[0].closed]).toEqual([[200, 200, 401], false])

    expect(await proxy.change(`${servers}auth: { keyFile: new.txt }\n`)).toContain("new.txt does not exist")
    expect(await statuses()).toEqual([401, 401, 401])
    expect(await proxy.change(`bob=${keyOf("bob")}\n`, "new.txt")).toContain("Reloaded")
    expect(await statuses()).toEqual([401, 200, 401])
  })

  it("loses no call that waits for its server to start, and ends a revoked caller's process", async () => {
    // It says that it has begun, and waits for a file before it serves.
    const wait = `console.error("begun"); while (!fs.existsSync(process.env.GO)) await timers.promises.setTimeout(20)`
    const program = `import fs from "node:fs"; import timers from "node:timers"; ${wait}; await import(process.argv[1])`
    const args = ["--input-type=module", "-e", program, fixture("upstream-older")]
    const file = (GO, ...names) =>
      `mcpServers:\n  s: ${entry({ args, env: { GO }, isolation: undefined })}\n${keysOf(...names)}`
    const proxy = await serving({ "c.yaml": file("a", "ada", "bob"), a: "" })
    const pidOf = async (name) => JSON.parse(textOf(await proxy.ask(name, call(1, "seen")))).pid
    const begun = (count) => eventually(() => proxy.stderr.split("wrote: begun").length > count)
    await proxy.namesOf("ada")
    rmSync(proxy.save("a", ""))
    const ofOldProcess = pidOf("bob")
    await begun(2)
    await proxy.change(file("b", "ada", "bob"))
    const betweenSaves = pidOf("ada")
    await begun(3)
    await proxy.change(file("c", "ada", "bob"))
    for (const name of ["a", "c"]) proxy.save(name, "")
    const [old, ada, bob] = [await ofOldProcess, await betweenSaves, await pidOf("bob")]
    await proxy.change(file("c", "ada"))
    await eventually(() => !isRunning(old) && !isRunning(bob))
    expect(await pidOf("ada")).toBe(ada)
  })

  it("keeps the last good servers if a new one cannot be opened, and says what needs a restart", async () => {
    const proxy = await serving({ "c.yaml": servers + keysOf("ada"), "pets.json": "{}" })
    const before = await proxy.namesOf("ada")
    const broken = `mcpServers:\n  one: ${entry()}\napis:\n  pets: { document: pets.json }\n${keysOf("ada")}`
    expect(await proxy.change(broken)).toContain("c.yaml:4:3: apis.pets cannot be used: The OpenAPI document")
    expect((await proxy.namesOf("ada")).sort()).toEqual(before.sort())
    expect(await proxy.change(`${servers}toolSearch: true\n${keysOf("ada", "bob")}`)).toContain(
      "toolSearch needs a restart"
    )
  })

  it("leaves a URI that two servers have with the one that the file has first", async () => {
    const env = { DEFINES: JSON.stringify({ resources: [{ uri: "notes://one", name: "one" }] }) }
    const [older, newer] = [
      (more) => entry({ env, ...more }, fixture("upstream-older")),
      entry({}, fixture("upstream-newer"))
    ]
    const file = (...entries) => `mcpServers:\n  ${entries.join("\n  ")}\n${keysOf("ada")}`
    const proxy = await serving({ "c.yaml": file(`a: ${older()}`, `b: ${newer}`) })
    const read = async () => {
      await proxy.ask("ada", request(1, "resources/list"))
      return (await proxy.ask("ada", request(1, "resources/read", { uri: "notes://one" }))).result.contents[0].text
    }
    const first = await read()
    expect(first).not.toBe("newer")
    await proxy.change(file(`a: ${older({ timeout: 9 })}`, `b: ${newer}`))
    expect(await read()).toBe(first)
    await proxy.change(file(`b: ${newer}`, `a: ${older({ timeout: 9 })}`))
    expect(await read()).toBe("newer")
  })

  it("ends a subscription that a role no longer gives", async () => {
    const file = (members) =>
      `mcpServers:\n  bench: ${entry({}, fixture("upstream-newer"))}\n${keysOf("ada", "bob")}roles:\n  all: { members: [${members}], allow: ["*"] }\n`
    const proxy = await serving({ "c.yaml": file("ada, bob") })
    const heard = { ada: [], bob: [] }
    for (const name of ["bob", "ada"]) {
      const notifications = {
        "notifications/resources/updated": () => heard[name].push("updated"),
        "notifications/resources/list_changed": () => heard[name].push("list")
      }
      const { client } = await connectClient(clients[6], { root: proxy.root, headers: bearer(name), notifications })
      await client.subscribeResource({ uri: "notes://one" })
    }
    const touch = () => proxy.ask("ada", call(1, "notify", { params: { uri: "notes://one" } }))
    await eventually(async () => (await touch()) && heard.bob.includes("updated") && heard.ada.includes("updated"))
    await proxy.change(file("ada"))
    await eventually(() => heard.bob.at(-1) === "list" && heard.ada.at(-1) === "list")
    for (const _ of [1, 2]) {
      const { length } = heard.ada
      await touch()
      await eventually(() => heard.ada.length > length)
    }
    expect(heard.bob.at(-1)).toBe("list")
  })

  it("reloads a host's file on stdio, when an editor replaces it", async () => {
    const json = (...names) =>
      `{"mcpServers":{${names.map((name) => `"${name}":${entry({ isolation: undefined })}`).join()}}}`
    const { cwd, save } = makeFolder({ "c.json": json("one", "two") })
    const proxy = startStdio([bin, "proxy", "--config", "c.json", "--exclude", "motto"], { cwd })
    expect(textOf(await proxy.ask(call(1, "two_echo", { text: "a" })))).toBe("a")
    renameSync(save("next.json", json("one", "three")), `${cwd}/c.json`)
    await eventually(() => proxy.stderr.includes("Reloaded c.json"))
    const { tools } = (await proxy.ask(request(2, "tools/list"))).result
    expect(tools.map(({ name }) => name).filter((name) => /echo|motto/.test(name))).toEqual(["one_echo", "three_echo"])
  })
})

describe("a key file", () => {
  const lines = (...names) => names.map((name) => `${name}=${keyOf(name)}\n`).join("")

  it.each([
    ["keyFile", ["--config", "c.yaml"]],
    ["--api-key-file", ["--api-key-file", "keys.txt", "--url", "http://127.0.0.1:1"]]
  ])("is reloaded, as %s", async (_, args) => {
    const proxy = await serving(
      { "c.yaml": `${servers}auth: { keyFile: keys.txt }\n`, "keys.txt": lines("ada", "bob") },
      args
    )
    const statuses = () => Promise.all(["ada", "bob", "cy"].map(proxy.statusOf))
    await proxy.change(lines("bob", "cy"), "keys.txt")
    expect(await statuses()).toEqual([401, 200, 200])
    expect(await proxy.change(`${lines("ada", "cy")}di=two words\n`, "keys.txt")).toContain("keys.txt:3: has a space")
    expect(await statuses()).toEqual([401, 401, 200])
    expect(await proxy.change(`${lines("cy")}di=di`, "keys.txt")).toContain("may be half-saved")
    expect((await postStateless(proxy.root, request(1, "ping"), { headers: { "x-api-key": "di" } })).status).toBe(401)
    await proxy.change("# Nobody.\n", "keys.txt")
    expect(await statuses()).toEqual([401, 401, 401])
  })
})

describe("a file that the command line does not suit", () => {
  it.each([
    [keysOf("ada"), [], "c.yaml:4:1: auth needs -t http"],
    [keysOf("ada"), ["-t", "http", "--no-auth"], "c.yaml:4:1: auth cannot go with --no-auth"],
    [roles, ["-t", "http"], "c.yaml:4:1: roles needs auth"],
    ["admin: 0.0.0.0:0", [], "c.yaml:4:1: admin cannot be used: "]
  ])("is refused: %j with %j", async (text, args, message) => {
    const { cwd } = makeFolder({ "c.yaml": servers + text })
    const { code, stderr } = await runToEnd([bin, "proxy", "--config", "c.yaml", ...args], [], { cwd, replies: 1 })
    expect([code, stderr]).toEqual([1, expect.stringContaining(message)])
  })
})

describe("list --config", () => {
  const list = async (text, ...args) => {
    const { cwd } = makeFolder({ "c.yaml": text })
    const { code, stdout, stderr } = await runToEnd([bin, "list", "--json", "--config", "c.yaml", ...args], [], { cwd })
    return {
      code,
      stderr,
      names:
        stdout &&
        JSON.parse(stdout)
          .tools.map(({ name }) => name)
          .filter((name) => name.endsWith("motto"))
    }
  }
  const file = `${servers + keysOf("ada") + roles}  more: { members: ["group:eng"], allow: [one_*] }\n`

  it.each([
    [[], ["one_motto", "two_motto"]],
    [["--as", "ada"], ["two_motto"]],
    [["--as", "group:eng"], ["one_motto"]]
  ])("with %j shows %j", async (args, names) => expect(await list(file, ...args)).toMatchObject({ code: 0, names }))

  it.each([
    [file.replace("one_motto", "one_moto"), "c.yaml:12:9: roles.all.deny[0] matches nothing that one has"],
    [`${servers}  lost: { command: ./lost }`, 'The server "lost" has not started'],
    [`${servers}audit: lost/audit.jsonl`, "c.yaml:4:1: audit cannot be used: "],
    [`${servers}admin: 0.0.0.0:0`, "c.yaml:4:1: admin cannot be used: "],
    [`${servers}rols: {}`, "c.yaml:4:1: rols is not known"]
  ])("fails for a fault: case %#", async (text, message) =>
    expect(await list(text)).toMatchObject({ code: 1, stderr: expect.stringContaining(message) })
  )
})
