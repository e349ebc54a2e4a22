/** A temporary folder, which is removed when the test ends. */
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { onTestFinished } from "vitest"
import { fromRoot } from "./process.ts"

/** Modules in it can import `effect` and `sluice-mcp`. `save` gives the file's path. */
export const makeFolder = (files = {}) => {
  const cwd = realpathSync(mkdtempSync(join(tmpdir(), "sluice-")))
  onTestFinished(() => rmSync(cwd, { recursive: true }))
  mkdirSync(join(cwd, "node_modules"))
  symlinkSync(fromRoot(""), join(cwd, "node_modules/sluice-mcp"), "junction")
  symlinkSync(fromRoot("node_modules/effect"), join(cwd, "node_modules/effect"), "junction")
  const save = (name: string, content: string | Uint8Array) => {
    const path = join(cwd, name)
    mkdirSync(dirname(path), { recursive: true })
    writeFileSync(path, content)
    return path
  }
  for (const [name, content] of Object.entries(files)) save(name, content)
  return { cwd, save }
}
