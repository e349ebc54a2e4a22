import { readFileSync } from "node:fs"
import { expect, it } from "vitest"
import { startHttp, startStdio, workbench } from "../../../support/process.ts"
import { postStateless, replyIn } from "../../../support/http.ts"
import { call, stateless, textOf } from "../../../support/wire.ts"

const asModule = (code) => `data:text/javascript,${encodeURIComponent(code)}`
const hooks = `import { writeSync } from "node:fs"
export const load = (url, context, next) => (writeSync(2, url + "\\n"), next(url, context))`
const register = `import { register } from "node:module"; register(${JSON.stringify(asModule(hooks))})`
const args = ["--import", asModule(register), workbench]
const capabilities = { extensions: { "io.modelcontextprotocol/tasks": {} } }

/** The modules that a workbench has loaded once it has served a client with the extension. */
const loadedBy = async (transport, TASKS_URL) => {
  const server = await (transport === "stdio" ? startStdio : startHttp)(args, { env: { TASKS_URL } })
  const echo = call(1, "echo", { text: "hi" })
  const reply = server.root
    ? postStateless(server.root, echo, { capabilities }).then(replyIn)
    : server.ask(stateless(echo, capabilities))
  expect(textOf(await reply)).toBe("hi")
  return server.stderr.split("\n").filter((line) => /^(?:file|node):/.test(line))
}

const isEngine = (url) => /\/effect\/dist\/(?:cluster|workflow)\//.test(url)
const isSql = (url) => /\/effect\/dist\/sql\/|\/@effect\/sql-|^node:sqlite/.test(url)
const isDriver = (url) => /\/@effect\/sql-|^node:sqlite/.test(url)
/** Our own code is bundled, so it is known by what it holds. */
const isOurs = (url) =>
  /^file:(?!.*node_modules)/.test(url) && /"tasks\/get"|_task_store/.test(readFileSync(new URL(url), "utf8"))

it.each(["stdio", "http"])(
  "loads no engine, SQL or task methods for a server with no task on %s",
  async (transport) => {
    const loaded = await loadedBy(transport, "")
    expect(loaded.some((url) => url.endsWith("effect/dist/Stream.js"))).toBe(true)
    expect(loaded.filter((url) => isEngine(url) || isSql(url) || isOurs(url))).toEqual([])
  }
)

it("loads them for a server with a task, and no database driver while tasks are in memory", async () => {
  const loaded = await loadedBy("stdio", "memory:")
  expect([isEngine, isOurs, isDriver].map((matches) => loaded.some(matches))).toEqual([true, true, false])
})
