import { spawnSync } from "node:child_process"
import { readdirSync, readFileSync } from "node:fs"
import { expect, it } from "vitest"
import { declarationsOf, exportsOf } from "./support/declarations.ts"
import { fromRoot } from "./support/process.ts"

const { exports } = JSON.parse(readFileSync(fromRoot("package.json"), "utf8"))
const modules = Object.entries(exports).filter(([, file]) => file.endsWith(".js"))
const typesOf = (file) => fromRoot(file.replace(/\.js$/, ".d.ts"))

it("keeps the public API as the snapshot has it", async () => {
  const seen = new Set<string>()
  const sections = modules.map(([path, file]) => {
    const names = exportsOf(typesOf(file))
    return [
      `// sluice-mcp${path.slice(1)} exports ${names.join(", ")}`,
      ...declarationsOf(typesOf(file), names, seen)
    ].join("\n")
  })
  await expect(`${sections.join("\n\n")}\n`).toMatchFileSnapshot("api.snapshot.txt")
})

it("exports each top-level module by its name", () => {
  const sources = readdirSync(fromRoot("src")).filter((name) => /^[A-Z]/.test(name))
  expect(modules.map(([path]) => `${path.slice(2)}.ts`).slice(1)).toEqual(sources.sort())
})

it.each(modules)("exports nothing from %s at run time that its types leave out", async (_, file) => {
  const declared = exportsOf(typesOf(file))
  expect(Object.keys(await import(fromRoot(file))).filter((name) => !declared.includes(name))).toEqual([])
})

it("loads no HTTP, auth, Redis or ajv code for a stdio server", () => {
  const hooks = `export const load = (url, context, next) => (process.getBuiltinModule("fs").writeSync(2, url + "\\n"), next(url, context))`
  const register = `import { register } from "node:module"; register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hooks)}`)})`
  const args = [
    "--import",
    `data:text/javascript,${encodeURIComponent(register)}`,
    fromRoot("build/examples/workbench.js")
  ]
  const { stderr, status } = spawnSync(process.execPath, args, { input: "", encoding: "utf8" })
  expect(status).toBe(0)
  expect(stderr).toContain("effect/dist/Stream.js")
  expect(
    stderr
      .split("\n")
      .filter((url) => /node:http|HttpRouter|RateLimiter|\/(?:ajv|jose|@?redis|uri-templates)\//.test(url))
  ).toEqual([])
})

it("imports no package that it does not declare, such as a helper of the bundler", () => {
  const { dependencies, peerDependencies } = JSON.parse(readFileSync(fromRoot("package.json"), "utf8"))
  const imported = readdirSync(fromRoot("dist"), { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".js"))
    .flatMap((name) => [
      ...readFileSync(fromRoot(`dist/${name}`), "utf8").matchAll(/^import (?:.* from )?"((?:@[\w-]+\/)?[\w-]+)[/"]/gm)
    ])
    .map(([, name]) => name)
  expect(imported).toContain("effect")
  expect(imported.filter((name) => !(name in dependencies || name in peerDependencies))).toEqual([])
})
