import { describe, expect, it } from "vitest"
import { makeFolder } from "../../support/folder.ts"
import { bin, start, startHttp } from "../../support/process.ts"
import { fixture, runToEnd } from "../../support/programs.ts"
import { eventually } from "../../support/wire.ts"
import { maxComparedLines } from "../../../src/internal/cli/restarts.ts"

const module = fixture("terminal")
const plain = ["--", process.execPath, fixture("plain-sdk")]
const run = (...args) => runToEnd([bin, ...args])
const steering = /[^\P{Cc}\n\t]|\u202e/u

describe("the command", () => {
  it.each(["proxy", "list", "call", "read", "prompt"])(
    "has help for %s, and still serves a file of that name",
    async (name) => {
      expect(await run(name, "--help")).toMatchObject({
        code: 0,
        stdout: expect.stringContaining(`Usage: sluice-mcp ${name} `)
      })
      const folder = makeFolder({ [name]: 'module.exports = { name: "own", version: "7" }' })
      expect(await runToEnd([bin, name, "-v"], [], folder)).toMatchObject({ code: 0, stdout: "7\n" })
    }
  )

  it("still takes a module after --", async () => {
    expect((await run("-v", "--", fixture("unruly"))).stdout).toBe("2.3.4\n")
  })
})

describe("list", () => {
  it("prints a table", async () => {
    const { code, stdout } = await run("list", module)
    expect(stdout).toContain("Tools (5)\n  show(text, count?, on?, tags?)  Return the arguments\n")
    expect(stdout).toMatch(/\n\nResources \(1\)\n {2}memo:\/\/today {2}The memo\n\nPrompts \(1\)\n {2}greet\(who\)\n$/)
    expect(stdout).not.toMatch(steering)
    expect(code).toBe(0)
  })

  it("prints JSON with all four lists, for a server that has only tools", async () => {
    const lists = JSON.parse((await run("list", "--json", ...plain)).stdout)
    expect(lists).toEqual({ tools: expect.any(Array), resources: [], resourceTemplates: [], prompts: [] })
    expect(lists.tools[0]).toMatchObject({ name: "echo", inputSchema: { required: ["text"] } })
  })

  it.each([
    [[], 2, "End with a module, --url URL or -- COMMAND"],
    [["none.mjs"], 2, 'There is no file "none.mjs"'],
    [["--url", "example.com"], 2, "must be an http or https URL"],
    [["--header", "A: b", module], 2, "--header needs --url"],
    [["--url", "http://localhost", "--header", "secret"], 2, "A header must be NAME: VALUE, on one line of ASCII; see"],
    [["--", "./no-such-program"], 1, "Cannot start"]
  ])("refuses %j", async (args, code, text) => {
    expect(await run("list", ...args)).toEqual({ code, stdout: "", stderr: expect.stringContaining(text) })
  })
})

describe("call", () => {
  it("waits for a task that outlasts its first call", async () => {
    const folder = makeFolder({
      "job.mjs": `import { Task, Tool } from "sluice-mcp"
        const execute = () => new Promise((resolve) => setTimeout(resolve, 600, "finished"))
        export const services = Task.layer({ url: "memory:" })
        export default { items: [Tool.make("job", { task: { wait: 50 }, execute })] }`
    })
    expect(await runToEnd([bin, "call", "job", "job.mjs"], [], folder)).toMatchObject({ code: 0, stdout: "finished\n" })
  })

  it("types each value by the schema, on top of --args", async () => {
    const { code, stdout } = await run(
      "call",
      "show",
      "text=007",
      "count=7",
      'tags=["a=b"]',
      "--args",
      '{"on":true,"count":1}',
      module
    )
    expect([code, JSON.parse(stdout)]).toEqual([0, { text: "007", count: 7, on: true, tags: ["a=b"] }])
  })

  it.each(["mcp", "sse"])("reaches /%s, with a header from the environment", async (path) => {
    const source = `import { apiKeys } from "sluice-mcp/Auth"
      import options from ${JSON.stringify(module)}
      export default { ...options, auth: apiKeys({ keys: { sesame: { caller: "ada" } } }) }`
    const { root } = await startHttp([bin, "server.mjs"], makeFolder({ "server.mjs": source }))
    const args = [bin, "call", "show", "text=hi", "--url", `${root}/${path}`]
    const keyed = await runToEnd([...args, "--header", "Authorization: Bearer ${env:KEY}"], [], {
      env: { KEY: "sesame" }
    })
    expect(keyed).toEqual({ code: 0, stdout: '{"text":"hi"}\n', stderr: "" })
    expect(await runToEnd(args)).toEqual({ code: 1, stdout: "", stderr: expect.stringContaining("401") })
  })

  it("exits with 1 for a tool's error, or at its timeout", async () => {
    expect(await run("call", "refuse", module)).toMatchObject({ code: 1, stdout: "Out of stock\n" })
    expect(await run("call", "hang", "--timeout", "0.5", module)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("0.5 s")
    })
  })

  it.each([
    [["shwo"], 'There is no tool "shwo". The server has show, loud, refuse, order, hang'],
    [[], "Name a tool. The server has show"],
    [["show", "txet=a"], 'show has no argument "txet". It takes text, count, on, tags'],
    [["show"], "show needs text"],
    [["show", "text=a", "count=many"], 'count must be a number, not "many"'],
    [["show", "text"], "must be key=value"],
    [["show", "--args", "[]"], "--args must be a JSON object"]
  ])("exits with 2 for %j", async (args, text) => {
    expect(await run("call", ...args, module)).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(text) })
  })

  it.each([
    ["creat_isue", "create_issue"],
    ["listPullRequests", "list_pull_requests"]
  ])("names the nearest few of many tools for %s", async (typed, meant) => {
    const names = ["create_issue", "list_pull_requests", ...Array.from({ length: 466 }, (_, at) => `get_thing_${at}`)]
    const defines = `DEFINES=${JSON.stringify({ tools: names.toReversed().map((name) => ({ name })) })}`
    const { code, stderr } = await run(
      "call",
      typed,
      "--env",
      defines,
      "--",
      process.execPath,
      fixture("upstream-older")
    )
    expect([code, stderr.length < 300]).toEqual([2, true])
    expect(stderr).toContain(`The nearest are ${meant},`)
  })

  it("shows progress, logs and the server's stderr, and lets none of its text steer the terminal", async () => {
    const { stdout, stderr } = await run("call", "loud", module)
    expect(stdout).toBe(`one\n\ttwo${String.raw`\u001b]0;title\u0007\u009b2J\u000d\u202eend`}\n`)
    for (const start of ["[1/2] ", "warning: ", ""]) expect(`\n${stderr}`).toContain(`\n${start}\\u001b]0;title`)
    const whole = await run("call", "loud", "--json", module)
    expect(JSON.parse(whole.stdout).content[0].text).toBe("one\r\n\ttwo\u001b]0;title\u0007\u009b2J\r\u202eend")
    expect(stderr + whole.stdout).not.toMatch(steering)
  })

  it("puts a form to the terminal, asks again after a bad answer, and cancels at the end of stdin", async () => {
    const args = [bin, "call", "order", module]
    const { code, stdout, stderr } = await runToEnd(args, ["huge", "large", "two", "2", "y", ""])
    expect([code, JSON.parse(stdout)]).toEqual([0, { size: "large", count: 2, gift: true }])
    expect(stderr).toMatch(/What will it be\?.*size \(small \| large\).*one of the choices.*must be a number/s)
    expect(stderr).not.toMatch(steering)
    expect((await runToEnd(args)).code).toBe(1)
  })

  it("shows the stderr of a failed start once, up to the bound, though the server is started twice", async () => {
    const script = `for (let n = 0; n <= ${maxComparedLines}; n++) console.error("line", n); console.error("pid", process.pid)`
    const { code, stderr } = await run("call", "any", "--", process.execPath, "-e", script)
    const lines = Array.from({ length: maxComparedLines + 1 }, (_, n) => `line ${n}`)
    expect([code, stderr.match(/^line .*/gm)]).toEqual([1, [...lines, lines.at(-1)]])
    expect(new Set(stderr.match(/^pid .*/gm)).size).toBe(2)
  })

  it("stops its server at Ctrl-C", async () => {
    const program = start([bin, "call", "stuck", ...plain])
    await eventually(() => program.stderr.includes("stuck"))
    expect(await program.stop("SIGINT")).toBe(130)
    await eventually(() => program.stderr.includes("released"))
  })
})
