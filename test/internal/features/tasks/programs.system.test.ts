import { spawnSync } from "node:child_process"
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { expect, onTestFinished, test } from "vitest"
import { fromRoot } from "../../../support/process.ts"
import { call, stateless } from "../../../support/wire.ts"
import { capabilities } from "./client.ts"

/** Runs a stdio server with one tool, in an installation that has no SQL client, and lists what it loads on stderr. */
const run = (options: string, layer = "undefined") => {
  const folder = mkdtempSync(join(tmpdir(), "sluice-tasks-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  mkdirSync(join(folder, "node_modules/@effect"), { recursive: true })
  for (const name of ["effect", "@effect/platform-node", "uri-templates"]) {
    symlinkSync(fromRoot(`node_modules/${name}`), join(folder, "node_modules", name))
  }
  for (const name of ["dist", "package.json"]) cpSync(fromRoot(name), join(folder, name), { recursive: true })
  const hooks = `import { writeSync } from "node:fs"
    export const load = (url, context, next) => (writeSync(2, url + "\\n"), next(url, context))`
  const program = `(await import("node:module")).register("./hooks.js", import.meta.url)
    const [{ Task, Tool }, Cli] = [await import("sluice-mcp"), await import("sluice-mcp/Cli")]
    Cli.run({ items: [Tool.make("job", { ${options} execute: () => "done" })] }, ${layer})`
  writeFileSync(join(folder, "hooks.js"), hooks)
  writeFileSync(join(folder, "main.js"), program)
  const input = `${JSON.stringify(stateless(call(1, "job", {}), capabilities))}\n`
  return spawnSync(process.execPath, [join(folder, "main.js")], { input, encoding: "utf8", timeout: 40_000 })
}

test("a server with no task loads none of the engine", () => {
  const { stdout, stderr } = run("")
  expect(JSON.parse(stdout).result.resultType).toBe("complete")
  expect(stderr).toContain("internal/core.js")
  expect(stderr).not.toMatch(/\/(?:cluster|workflow|sql)\/|internal\/(?:open|backend|connect)\.js/)
})

test("tasks in memory need no SQL client, write nothing else to stdout, and let the process end", () => {
  const { stdout, stderr, status } = run("task: true,", 'Task.layer({ url: "memory:" })')
  expect([JSON.parse(stdout).result.resultType, status]).toEqual(["task", 0])
  expect(stderr).toContain("/workflow/")
  expect(stderr).not.toContain("internal/backend.js")
})

test("a task with no layer ends the program at its start, with the line to add", () => {
  const { stdout, stderr, status } = run("task: true,")
  expect([stdout, status, stderr]).toEqual(["", 1, expect.stringContaining('Task.layer({ url: "sqlite:tasks.db" })')])
})

test.each([
  ["postgres://127.0.0.1:1/app", "@effect/sql-pg"],
  ["sqlite::memory:", "@effect/sql-sqlite-node"]
])("%s names the package that is missing", (url, name) => {
  const { stderr, status } = run("task: true,", `Task.layer({ url: "${url}" })`)
  expect([status, stderr]).toEqual([1, expect.stringContaining(`run npm install ${name}`)])
})
