import { spawn, spawnSync } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { describe, expect, it, onTestFinished } from "vitest"
import { flagsOf, parse, serverFlags } from "../src/internal/cli/flags.ts"
import { bin, fromRoot, startHttp, workbench } from "./support/process.ts"
import { fixture, messagesIn, runToEnd } from "./support/programs.ts"
import { call, eventually, initialize, request, textOf } from "./support/wire.ts"

const expectOneLine = (outcome, code: number, text: string) => {
  expect(outcome).toEqual({ code, stdout: "", stderr: expect.stringContaining(text) })
  expect(outcome.stderr).toMatch(/^[\w-]+: .+\n$/)
}

const folderWith = (source: string) => {
  const cwd = mkdtempSync(join(tmpdir(), "sluice-"))
  onTestFinished(() => rmSync(cwd, { recursive: true }))
  writeFileSync(join(cwd, "my server.mjs"), source)
  return { cwd }
}

describe("the flags", () => {
  it.each([
    ["", "stdio", undefined],
    ["-t http", "http", undefined],
    ["--transport=sse --sse-address 0.0.0.0:80", "sse", { host: "0.0.0.0", port: 80 }],
    ["-t http --address [::1]:65535", "http", { host: "::1", port: 65_535 }],
    ["-t http --address :0", "http", { port: 0 }],
    ["-t http --address 9000", "http", { port: 9000 }]
  ])("read %j", (line, transport, address) => {
    const flags = flagsOf(parse(line.split(" ").filter(Boolean), serverFlags), 0)
    expect([flags.transport, flags.address]).toStrictEqual([transport, address])
  })

  it.each([
    ["-t ws", "stdio, http or sse"],
    ["-t http --address localhost", "HOST:PORT"],
    ["-t http --address localhost:65536", "HOST:PORT"],
    ["-t http --address http://localhost:80", "HOST:PORT"],
    ["--address localhost:80", "needs -t http"],
    ["--no-auth", "needs -t http"],
    ["--log-level loud", "debug, info, warning, error or none"],
    ["server.js", "Unexpected argument"]
  ])("refuse %j", (line, problem) => {
    expect(() => flagsOf(parse(line.split(" "), serverFlags), 0)).toThrow(problem)
  })
})

describe("the sluice-mcp command", () => {
  it.each([
    ["debug", [expect.stringContaining("MethodNotFound")]],
    ["WARNING", []]
  ])("logs to stderr at --log-level %s", async (level, lines) => {
    const { stdout, stderr } = await runToEnd([bin, "--log-level", level], [request(1, "nothing")])
    expect(messagesIn(stdout)).toHaveLength(1)
    expect(stderr.split("\n").filter(Boolean)).toEqual(lines)
  })

  it("serves the demo tool, and says nothing else", async () => {
    const messages = [request(1, "tools/list"), call(2, "hello_world", { name: "雷N" })]
    const { code, stdout, stderr } = await runToEnd([bin], messages)
    const [list, greeting] = messagesIn(stdout)
    const name = { type: "string", description: "Name of the person to greet" }
    expect(list.result.tools).toMatchObject([
      {
        name: "hello_world",
        description: "Say hello to someone",
        inputSchema: { properties: { name }, required: ["name"] }
      }
    ])
    expect(textOf(greeting)).toBe("Hello, 雷N!")
    expect([code, stderr]).toEqual([0, ""])
  })

  it("serves a module at a relative path, with its services", async () => {
    const { stdout } = await runToEnd([bin, "unruly.mjs"], [call(1, "motto")], { cwd: fromRoot("test/fixtures") })
    expect(messagesIn(stdout).map(textOf)).toEqual(["go with the flow"])
  })

  it.each([
    [["--nope"], 2, "Unknown option '--nope'; see --help"],
    [["-t"], 2, "argument missing"],
    [["-t", "http", "--address", "a. b"], 2, 'not "a. b"; see --help'],
    [["missing.mjs"], 1, "cannot serve missing.mjs: there is no such file"]
  ])("refuses %j in one line", async (args, code, text) => {
    expectOneLine(await runToEnd([bin, ...args]), code, text)
  })

  it.each([
    ["export default {", "cannot serve my server.mjs"],
    ['setInterval(() => {}, 1000); throw new Error("one\\ntwo")', String.raw`one\ntwo`],
    ["export const name = 1", "default export must be server options"],
    ["export default { items: [] }; export const services = 1", "must be a Layer"],
    ["export default { items: [], limits: { maxDepth: -1 } }", "limits.maxDepth"]
  ])("refuses the module %j in one line", async (source, text) => {
    expectOneLine(await runToEnd([bin, "my server.mjs"], [], folderWith(source)), 1, text)
  })

  it("ends in one line at a violation that closes", async () => {
    const folder = folderWith('export default { name: "strict", limits: { onViolation: "close" } }')
    const { code, stderr } = await runToEnd([bin, "my server.mjs"], ["[]"], folder)
    expect([code, stderr]).toEqual([1, expect.stringMatching(/^strict: Batches are not accepted.*\n$/)])
  })

  it("prints the version of a module, without what the module prints", async () => {
    expect(await runToEnd([bin, fixture("unruly"), "-v"])).toMatchObject({ code: 0, stdout: "2.3.4\n" })
  })

  const hasScript = spawnSync("script", ["--version"], { encoding: "utf8" }).stdout?.includes("util-linux")

  it.runIf(hasScript)("says in a terminal what it waits for, and ends at Ctrl-D", async () => {
    const env = { ...process.env, NODE: process.execPath, BIN: bin }
    const terminal = spawn("script", ["-qec", '"$NODE" "$BIN"', "/dev/null"], { env })
    onTestFinished(() => void terminal.kill("SIGKILL"))
    let screen = ""
    terminal.stdout.on("data", (text) => (screen += text))
    await eventually(() => screen.includes("sluice-mcp is waiting for MCP messages on stdin"))
    terminal.stdin.write("\x04")
    expect(await once(terminal, "exit")).toEqual([0, null])
  })
})

describe.each([
  { name: "sluice-mcp", program: bin, version: "0.2.0" },
  { name: "workbench", program: workbench, version: "1.0.0" }
])("$name", ({ name, program, version }) => {
  it("prints its help", async () => {
    const usage = new RegExp(`^Usage: ${name} .*--transport.*--address`, "s")
    expect(await runToEnd([program, "--help"])).toEqual({ code: 0, stdout: expect.stringMatching(usage), stderr: "" })
  })

  it("prints its version", async () => {
    expect(await runToEnd([program, "--version"])).toEqual({ code: 0, stdout: `${version}\n`, stderr: "" })
  })
})

describe("Cli.run", () => {
  it("takes no module", async () => {
    expectOneLine(await runToEnd([workbench, "extra"]), 2, 'workbench: Unexpected argument "extra"')
  })

  it("says in one line that its address is taken", async () => {
    const first = await startHttp()
    const { host } = new URL(first.root)
    expectOneLine(await runToEnd([workbench, "-t", "http", "--address", host]), 1, host)
    expect(await first.stop("SIGTERM")).toBe(0)
  })
})

describe("a program of the author's", () => {
  const imports = `import { Tool } from "${fromRoot("dist/index.js")}"\nimport * as Cli from "${fromRoot("dist/Cli.js")}"\n`
  const withFlags = `${imports}
    const given = Cli.parse({ db: { type: "string", description: "the database" }, dry: { type: "boolean" } }, { positionals: 1 })
    Cli.run({ items: [Tool.make("given", { execute: () => JSON.stringify(given) })] })`
  const run = (source, args, messages = []) => runToEnd(["my server.mjs", ...args], messages, folderWith(source))

  it("may have flags of its own, which its help lists", async () => {
    const { stdout } = await run(
      withFlags,
      ["--db", "a.db", "notes", "--log-level", "none", "--dry"],
      [call(1, "given")]
    )
    expect(JSON.parse(textOf(messagesIn(stdout)[0]))).toEqual({
      values: { db: "a.db", dry: true },
      positionals: ["notes"]
    })
    expect((await run(withFlags, ["--help"])).stdout).toMatch(
      /^Usage: my server.mjs[^]*--db VALUE +the database\n[^]*--transport/
    )
    expect(await run(withFlags, ["--bd", "a.db"])).toMatchObject({
      code: 2,
      stderr: "my server.mjs: Unknown option '--bd'; see --help\n"
    })
  })

  it("may have a parser of its own", async () => {
    const { code, stdout } = await run(`${imports}Cli.run({ args: [] })`, ["serve", "--anything"], [request(1, "ping")])
    expect([code, messagesIn(stdout)[0].result]).toEqual([0, {}])
    const both = `${imports}Cli.parse({ dry: { type: "boolean" } }); Cli.run({ args: [] })`
    expect(await run(both, ["--dry", "--other"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("'--other'")
    })
  })

  it("that is a module with no name has its mistakes reported under the command's", async () => {
    const outcome = await runToEnd([bin, "my server.mjs"], [], folderWith("export default { items: [], limts: {} }"))
    expectOneLine(outcome, 1, "sluice-mcp: limts is not one of")
  })
})

it("a limit that the proxy reaches names the flag that raises it, and the flag does", async () => {
  const upstream = `import { Tool } from "${fromRoot("dist/index.js")}"
    export default { items: [Tool.make("image", { execute: () => ({ content: [{ type: "image", mimeType: "image/png", data: "A".repeat(8000) }] }) })] }`
  const run = (limit) =>
    runToEnd(
      [bin, "proxy", "--limit", limit, "--", process.execPath, bin, "my server.mjs"],
      [initialize(), call(1, "image")],
      folderWith(upstream)
    )
  const low = await run("maxOutputBytes=4KiB")
  expect(low.stderr).toContain("raise it with --limit maxOutputBytes=SIZE\n")
  expect(low.stderr).not.toContain("Limits.raised")
  expect(messagesIn((await run("maxOutputBytes=16MiB")).stdout).at(-1).result.content[0].data).toHaveLength(8000)
  expect(await run("maxOutput=1")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("NAME is one of maxInputBytes")
  })
})
