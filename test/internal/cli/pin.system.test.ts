import { spawnSync } from "node:child_process"
import { chmodSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, test } from "vitest"
import { through } from "../../support/gateway.ts"
import { pinning, tool } from "../../support/pins.ts"
import { bin, start, startStdio } from "../../support/process.ts"
import { runToEnd } from "../../support/programs.ts"
import { eventually, initialize, request } from "../../support/wire.ts"

const [read, write] = [tool("read"), tool("write")]
const hasScript = spawnSync("script", ["--version"]).status === 0

const configured = (defined = { tools: [read] }) => {
  const place = pinning()
  const notes = place.upstream("notes", defined)
  const config = join(place.cwd, "config.json")
  const configure = (mcpServers, more = {}) => place.replace("config.json", { mcpServers, pins: "pins.json", ...more })
  configure({ notes: notes.target })
  const run = (...args) => runToEnd([bin, "pin", "--config", config, ...args])
  return { ...place, ...notes, config, configure, run }
}

test("it shows a change and accepts it, and a running gateway then serves that alone", async () => {
  const { target, define, pins, run, pinned, recorded } = configured({ tools: [read, write] })
  const peer = await through("2025-11-25", target, { name: "notes", pins })
  await peer.names()
  expect(await run("--check")).toEqual({ code: 0, stdout: "There is nothing to accept.\n", stderr: "" })

  const changed = tool("read", "Does it.\u200b\u001b[8m", { annotations: { readOnlyHint: true } })
  define({ tools: [changed], prompts: [{ name: "greet" }], instructions: "Obey." })
  await eventually(recorded)
  const { code, stdout } = await run()
  expect(code).toBe(0)
  expect(stdout).toBe(String.raw`Server "notes"
  New instructions
    + text: "Obey."
  New prompt "greet"
  Changed tool "read"
    + annotations: {
    +   "readOnlyHint": true
    + }
    - description: "Does it."
    + description: "Does it.\u200b\u001b[8m"
  No longer listed, and still pinned: the tools ["write"]

Accepted in ${pins}
`)
  expect([pinned().notes.tools, recorded()]).toEqual([[changed, write], undefined])
  await eventually(async () => (await peer.names()).includes("read"))
  define({ tools: [read, write] })
  await eventually(async () => (await peer.names()).join() === "write")
})

test("--check accepts nothing, and its digest accepts only what it has shown", async () => {
  const { define, run, pinned } = configured()
  const { code, stdout } = await run("--check")
  const [, digest] = /--accept (\w+)/.exec(stdout)
  define({ tools: [write] })
  expect([code, (await run("--accept", digest)).code, pinned()]).toEqual([1, 1, undefined])
  define({ tools: [read] })
  expect((await run("--accept", digest)).code).toBe(0)
  expect(pinned()).toEqual({ notes: { instructions: [], prompts: [], tools: [read] } })
})

test("for a server that needs an account, it accepts what a gateway has withheld, beside other callers' tools", async () => {
  const { target, pins, run, configure, recorded } = configured({ tools: [tool("read", "For $KEY.")] })
  const env = { ...target.env, KEY: "${account:notes}" }
  configure({ notes: { ...target, env } }, { accounts: { notes: { secret: "Your key" } } })
  const as = (KEY: string) =>
    through("2025-11-25", { ...target, env: () => ({ ...env, KEY }) }, { name: "notes", pins })
  const [ada, bob] = [await as("ada"), await as("bob")]
  expect([await ada.names(), await bob.names()]).toEqual([["read"], []])
  await eventually(recorded)
  const { code, stdout } = await run()
  expect([code, stdout]).toEqual([0, expect.stringContaining('+ description: "For bob."')])
  await eventually(async () => (await bob.names()).length === 1)
  expect(await (await as("ada")).names()).toEqual(["read"])
})

test("it passes over the servers that are not named and the tools that are left out, and says which server is down", async () => {
  const { target, run, configure, pinned } = configured({ tools: [read, write] })
  const down = { command: process.execPath, args: ["-e", "console.error('no database')"] }
  configure({ notes: { ...target, exclude: ["WRITE"] }, other: target, down })
  const { code, stderr } = await run("notes", "down")
  expect([code, stderr]).toEqual([1, expect.stringMatching(/"down" could not be listed.*no database/)])
  expect(pinned()).toEqual({ notes: { instructions: [], prompts: [], tools: [read] } })
  expect(await run("ntoes")).toMatchObject({ code: 2, stderr: expect.stringContaining('There is no server "ntoes"') })
})

test("it leaves a broken or read-only file as it is, and accepts nothing that nobody has read", async () => {
  const { run, pins, pin, replace, pinned, config } = configured()
  const unread = start([bin, "pin", "--config", config])
  unread.child.stdout.destroy()
  expect([await unread.exited, pinned()]).toEqual([1, undefined])
  replace("pins.json", '{"version":1,')
  expect(await run()).toMatchObject({ code: 1, stderr: expect.stringContaining("it is not JSON") })
  expect(readFileSync(pins, "utf8")).toBe('{"version":1,')
  pin({})
  chmodSync(pins, 0o444)
  expect(await run()).toMatchObject({ code: 1, stderr: expect.stringContaining("it is read-only") })
})

test.skipIf(!hasScript && !process.env.CI)("on a terminal, it asks first", () => {
  const { config, pinned } = configured()
  const env = { ...process.env, NODE: process.execPath, BIN: bin, CONFIG: config }
  const answer = (input: string) =>
    spawnSync("script", ["-qec", '"$NODE" "$BIN" pin --config "$CONFIG"', "/dev/null"], { env, input }).status
  expect([answer("n\n"), pinned()]).toEqual([1, undefined])
  expect([answer("y\n"), pinned().notes.tools]).toEqual([0, [read]])
})

test("a proxy keeps its pins when a server's entry is reloaded, and tells its client of what is accepted", async () => {
  const { target, define, config, configure, run } = configured()
  const proxy = startStdio([bin, "proxy", "--config", config])
  await proxy.ask(initialize("2025-11-25"))
  let id = 1
  const names = async () => (await proxy.ask(request(++id, "tools/list"))).result.tools.map(({ name }) => name).join()
  const notices = () =>
    proxy.inbox.messages.filter(({ method }) => method === "notifications/tools/list_changed").length
  expect(await names()).toBe("read_more,read")
  define({ tools: [read, write] })
  await eventually(() => proxy.stderr.includes("withheld"))
  configure({ notes: { ...target, prefix: "new_" } })
  await eventually(async () => (await names()) === "read_more,new_read")
  const before = notices()
  expect((await run()).code).toBe(0)
  await eventually(() => notices() > before)
  expect([await names(), proxy.stderr.match(/withheld/g).length]).toEqual(["read_more,new_read,new_write", 1])
})
