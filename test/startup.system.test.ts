import { execFileSync } from "node:child_process"
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { postStateless, replyIn } from "./support/http.ts"
import { stateFolder } from "./support/login.ts"
import { fromRoot, startHttp, startStdio, workbench } from "./support/process.ts"
import { call, eventually, stateless, textOf } from "./support/wire.ts"

const asModule = (code) => `data:text/javascript,${encodeURIComponent(code)}`
const hooks = `import { writeSync } from "node:fs"
export const load = (url, context, next) => (writeSync(2, url + "\\n"), next(url, context))`
const register = `import { register } from "node:module"; register(${JSON.stringify(asModule(hooks))})`
const echo = call(1, "echo", { text: "hi" })

/** The modules that a workbench has loaded once it has answered a call on stdio. */
const loadedBy = async (script, env = {}) => {
  const server = startStdio(["--import", asModule(register), script], { env })
  expect(textOf(await server.ask(stateless(echo)))).toBe("hi")
  return server.stderr.split("\n").filter((line) => /^(?:file|node):/.test(line))
}

describe("a stdio server, as installed", () => {
  it("loads five of our files besides the public modules that it imports", async () => {
    const internal = `${pathToFileURL(fromRoot("dist/internal")).href}/`
    const ours = (await loadedBy(workbench)).filter((url) => url.startsWith(internal))
    expect(ours.map((url) => url.slice(internal.length)).sort()).toEqual([
      "base/node.js",
      "core.js",
      "program.js",
      "stdio.js",
      "transport/stdio/index.js"
    ])
  })

  it("loads nothing of @effect/platform-node", async () => {
    const loaded = await loadedBy(workbench)
    expect(loaded.some((url) => url.endsWith("/effect/dist/Runtime.js"))).toBe(true)
    expect(loaded.filter((url) => url.includes("/@effect/platform-node"))).toEqual([])
  })
})

describe("a server without a login or accounts", () => {
  const ofFeatures = /oidc-provider|oauth4webapi|ipaddr|koa|features\/login|store\/folder|oauth\/loopback/
  const marks = ["record-lock:", "<!doctype html>\n<html lang", "registration_endpoint", '"logins of"']

  it.each([
    ["is open", {}],
    ["has API keys", { SLUICE_MCP_API_KEYS: "ada=a-key-that-is-long-enough" }]
  ])("loads none of their code, and makes no folder, if it %s", async (_, env) => {
    const state = stateFolder()
    const server = await startHttp(["--import", asModule(register), workbench], {
      env: { ...env, SLUICE_MCP_STATE_DIR: state }
    })
    const headers = { authorization: "Bearer a-key-that-is-long-enough" }
    expect(textOf(await postStateless(server.root, echo, { headers }).then(replyIn))).toBe("hi")
    const featuresLoaded = () => {
      const loaded = server.stderr.split("\n").filter((line) => line.startsWith("file:"))
      const ours = loaded
        .filter((url) => !url.includes("node_modules"))
        .map((url) => readFileSync(new URL(url), "utf8"))
      return [
        ...loaded.filter((url) => ofFeatures.test(url)),
        ...marks.filter((mark) => ours.some((text) => text.includes(mark)))
      ]
    }
    expect([featuresLoaded(), readdirSync(state)]).toEqual([[], []])
    if ((await fetch(`${server.root}/mcp/accounts`)).ok) await eventually(() => featuresLoaded().length > 0)
    else expect(env).toEqual({})
  })
})

it("publishes JavaScript in ASCII, which V8 holds at one byte a character", () => {
  const scripts = readdirSync(fromRoot("dist"), { recursive: true, encoding: "utf8" }).filter((name) =>
    name.endsWith(".js")
  )
  expect(scripts).toContain("index.js")
  expect(scripts.filter((name) => /\P{ASCII}/u.test(readFileSync(fromRoot(`dist/${name}`), "utf8")))).toEqual([])
})

describe("a server bundled into a folder by the command in the docs", () => {
  const folder = mkdtempSync(join(tmpdir(), "sluice-mcp-bundle-"))
  const script = join(folder, "bundle/workbench.mjs")

  beforeAll(() => {
    const [command] = /^esbuild .*--splitting[^`]*/m.exec(readFileSync(fromRoot("docs/running.md"), "utf8"))
    const env = { ...process.env, PATH: `${fromRoot("node_modules/.bin")}:${process.env.PATH}`, SERVER: workbench }
    execFileSync("sh", ["-c", command.replace("server.mjs", '"$SERVER"')], { cwd: folder, env, stdio: "pipe" })
  })
  afterAll(() => rmSync(folder, { recursive: true, force: true }))

  it.each([
    ["", false],
    ["memory:", true]
  ])("loads the code of tasks only if it has one: %j", async (TASKS_URL, expected) => {
    const files = (await loadedBy(script, { TASKS_URL })).filter((url) => url.startsWith("file:"))
    expect(files.some((url) => readFileSync(new URL(url), "utf8").includes('"tasks/get"'))).toBe(expected)
  })

  it("loads HTTP when it is asked to serve it", async () => {
    const server = await startHttp([script])
    expect(textOf(await postStateless(server.root, echo).then(replyIn))).toBe("hi")
  })
})
