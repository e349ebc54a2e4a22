import { spawnSync } from "node:child_process"
import { buffer } from "node:stream/consumers"
import { describe, expect, it } from "vitest"
import { makeFolder } from "../../support/folder.ts"
import { bin, start, startHttp } from "../../support/process.ts"
import { fixture, runToEnd } from "../../support/programs.ts"

const module = fixture("contents")
const run = (...args) => runToEnd([bin, ...args, module])
const text = "é,1\r\n\u001b]0;title\u0007\u202eend"
const escaped = `é,1\n${String.raw`\u001b]0;title\u0007\u202eend`}`
const bytes = Buffer.from(Array.from({ length: 256 }, (_, at) => at))

const hasScript = spawnSync("script", ["--version"]).status === 0

describe("read", () => {
  it("writes exact text and bytes to a pipe", async () => {
    const { root } = await startHttp([bin, module])
    const piped = (uri) => buffer(start([bin, "read", uri, "--url", `${root}/mcp`]).child.stdout)
    const all = await Promise.all(["memo://text", "memo://bytes", "memo://texts", "notes://7"].map(piped))
    expect(all).toEqual([text, bytes, "one\ntwo\n", "seven"].map((each) => Buffer.from(each)))
  })

  it.skipIf(!hasScript && !process.env.CI).each([
    ["memo://text", `${escaped}\n`],
    ["memo://bytes", "Binary contents are not shown. Redirect the output to a file.\n[binary memo://bytes image/png]\n"]
  ])("shows only text for %s on a terminal", (uri, shown) => {
    const env = { ...process.env, NODE: process.execPath, BIN: bin, MODULE: module }
    const { stdout, status } = spawnSync("script", ["-qec", `"$NODE" "$BIN" read ${uri} "$MODULE"`, "/dev/null"], {
      env
    })
    expect([status, String(stdout).replaceAll("\r\n", "\n")]).toEqual([0, shown])
  })

  it("gives every part with --json", async () => {
    const { contents } = JSON.parse((await run("read", "memo://mixed", "--json")).stdout)
    expect(contents).toMatchObject([{ text: "one" }, { blob: bytes.toString("base64") }])
  })

  it.each([
    [["memo://mixed"], 1, "has 2 parts, and not all are text. Use --json"],
    [["memo://locked"], 1, "It is locked (error -32602)"],
    [["memo://txet"], 2, 'There is no resource "memo://txet". The server has memo://text,'],
    [["notes://8"], 2, "notes://{id}"],
    [[], 2, "Name a resource. The server has memo://text,"],
    [["memo://text", "a=b"], 2, 'Unexpected argument "a=b"']
  ])("fails for %j", async (args, code, message) => {
    expect(await run("read", ...args)).toEqual({ code, stdout: "", stderr: expect.stringContaining(message) })
  })

  it("knows the SDK's word for an unknown URI, and saves no damaged bytes", async () => {
    const sdk = (path) => JSON.stringify(import.meta.resolve(`@modelcontextprotocol/sdk/server/${path}.js`))
    const { save } = makeFolder()
    const server = save(
      "sdk.mjs",
      `import { McpServer } from ${sdk("mcp")}
      import { StdioServerTransport } from ${sdk("stdio")}
      const server = new McpServer({ name: "sdk", version: "1" })
      server.registerResource("a", "memo://a", {}, () => ({ contents: [{ uri: "memo://a", blob: "<b>gone</b>" }] }))
      await server.connect(new StdioServerTransport())`
    )
    const read = (uri) => runToEnd([bin, "read", uri, "--", process.execPath, server])
    expect(await Promise.all([read("memo://b"), read("memo://a")])).toEqual([
      { code: 2, stdout: "", stderr: expect.stringContaining("The server has memo://a") },
      { code: 1, stdout: "", stderr: expect.stringContaining("neither text nor base64") }
    ])
  })
})

describe("prompt", () => {
  it("prints each message after its role, or all of it as JSON", async () => {
    const [plain, whole] = await Promise.all([
      run("prompt", "review", "code=007"),
      run("prompt", "review", "code=1", "--json")
    ])
    expect(plain).toEqual({ code: 0, stdout: `user: 007 ${escaped}\n\nassistant: [image image/png]\n`, stderr: "" })
    expect(JSON.parse(whole.stdout).messages[0].content.text).toBe(`1 ${text}`)
  })

  it.each([
    [["reveiw"], 'There is no prompt "reveiw". The server has review, ask'],
    [["review"], "review needs code. It takes code, tone"],
    [["review", "code=1", "tnoe=a"], 'review has no argument "tnoe"']
  ])("exits with 2 for %j", async (args, message) => {
    expect(await run("prompt", ...args)).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(message) })
  })
})

it.each([
  ["read", "memo://ask", "Ada"],
  ["prompt", "ask", "user: Ada\n"]
])("%s puts the server's question to the user", async (command, name, stdout) => {
  const asked = await runToEnd([bin, command, name, module], ["Ada"])
  expect(asked).toEqual({ code: 0, stdout, stderr: expect.stringContaining("The server asks: Who?") })
})
