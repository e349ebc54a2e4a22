import { spawnSync } from "node:child_process"
import { expect, it } from "vitest"
import { fromRoot } from "./support/process.ts"

it("the published types accept and refuse what test/types says", () => {
  const tsc = fromRoot("node_modules/typescript/bin/tsc")
  const { status, stdout, stderr } = spawnSync(process.execPath, [tsc, "-p", fromRoot("test/types")], {
    encoding: "utf8"
  })
  expect({ status, output: stdout + stderr }).toEqual({ status: 0, output: "" })
})
