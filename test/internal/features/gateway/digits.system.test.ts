import { expect, test } from "vitest"
import { toJson } from "../../../../src/internal/base/json.ts"
import { exactly } from "../../../../src/internal/protocol/source.ts"
import { bin } from "../../../support/process.ts"
import { fixture, runToEnd, runUntilAnswered } from "../../../support/programs.ts"

const upstream = ["--", process.execPath, fixture("upstream-digits")]
const args = String.raw`{"id":9007199254740993,"ids":[-1234567890123456789,${"9".repeat(400)},0.5],"text":"\"12345678901234567890"}`

test("only an integer that would be rounded is carried", () => {
  expect(toJson(exactly(args))).toBe(args)
  const others = '[9007199254740991,"9007199254740993",0.12345678901234567,12345678901234567.5,12345678901234567e2]'
  expect(exactly(others)).toBeUndefined()
})

test.each(["echo", "fail"])("large integers pass through the gateway to %s and back", async (name) => {
  const line = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${name}","arguments":${args}}}`
  expect((await runUntilAnswered([bin, "proxy", ...upstream], [line])).stdout).toContain(args)
})

test.each([
  [["--args", '{"id":9007199254740993,"ids":[9007199254740995],"text":"9007199254740997"}']],
  [["id=9007199254740993", "ids=[9007199254740995]", "text=9007199254740997"]]
])("call %j sends and prints large integers", async (words) => {
  const { stdout } = await runToEnd([bin, "call", "echo", "--json", ...words, ...upstream])
  expect(stdout.replace(/\s/g, "")).toContain(
    '{"id":9007199254740993,"ids":[9007199254740995],"text":"9007199254740997"}'
  )
})
