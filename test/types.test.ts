import { spawnSync } from "node:child_process"
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { fromRoot } from "./support/process.ts"

const check = (project: string) => {
  const tsc = fromRoot("node_modules/typescript/bin/tsc")
  const { status, stdout, stderr } = spawnSync(process.execPath, [tsc, "-p", project], { encoding: "utf8" })
  return { status, output: stdout + stderr }
}

it("the published types accept and refuse what test/types says", () => {
  expect(check(fromRoot("test/types"))).toEqual({ status: 0, output: "" })
})

it("a type error names the wrong field of an async result, and asks for an output schema only where there is none", () => {
  mkdirSync(fromRoot("build"), { recursive: true })
  const folder = mkdtempSync(fromRoot("build/types-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  writeFileSync(
    join(folder, "tsconfig.json"),
    '{ "extends": "../../test/types/tsconfig.json", "include": ["."], "exclude": [] }'
  )
  const errorFor = (options: string) => {
    const imports = 'import { Tool } from "sluice-mcp"\nimport * as z from "zod"'
    writeFileSync(
      join(folder, "a.ts"),
      `${imports}\nexport const output = z.object({ count: z.number() })\nTool.make("a", { ${options} })`
    )
    return check(folder).output
  }
  const wrong = errorFor('output, execute: async () => ({ count: "1" })')
  expect(wrong).toContain("Types of property 'count' are incompatible")
  expect(wrong).not.toContain("output schema")
  expect(errorFor("execute: async () => ({ count: 1 })")).toContain("give the tool an output schema")
})
