import { readFileSync } from "node:fs"
import { expect, it } from "vitest"
import { fromRoot, startStdio, workbench } from "../../../support/process.ts"
import { request, stateless } from "../../../support/wire.ts"

const asModule = (code) => `data:text/javascript,${encodeURIComponent(code)}`
const hooks = `import { writeSync } from "node:fs"
export const load = (url, context, next) => (writeSync(2, url + "\\n"), next(url, context))`
const register = `import { register } from "node:module"; register(${JSON.stringify(asModule(hooks))})`

const isYaml = (url) => url.includes("/node_modules/js-yaml/")
/** Our own code is bundled, so it is known by what it holds. */
const isOurs = (url) =>
  url.startsWith("file:") &&
  !url.includes("node_modules") &&
  /"skills\/list"|O_NOFOLLOW/.test(readFileSync(new URL(url), "utf8"))

it.each([
  [workbench, false],
  [fromRoot("build/examples/everything.js"), true]
])("loads the code of skills and of YAML only for a server with skills: %s", async (program, expected) => {
  const server = startStdio(["--import", asModule(register), program])
  await server.ask(stateless(request(1, "server/discover")))
  const loaded = server.stderr.split("\n")
  expect([loaded.some(isYaml), loaded.some(isOurs)]).toEqual([expected, expected])
})
