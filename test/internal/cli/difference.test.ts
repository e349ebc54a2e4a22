import { expect, test } from "vitest"
import { differenceOf } from "../../../src/internal/cli/difference.ts"

test("a difference has a line for each field that differs, by its path", () => {
  const before = { same: { a: 1, b: 2 }, schema: { gone: null, "a.b": 1, required: ["a"] } }
  const after = { same: { b: 2, a: 1 }, schema: { "a.b": "1", required: ["a", "b"], added: { c: false } } }
  expect(differenceOf(before, after)).toEqual([
    '- schema."a.b": 1',
    '+ schema."a.b": "1"',
    "+ schema.added: {",
    '+   "c": false',
    "+ }",
    "- schema.gone: null",
    '- schema.required: ["a"]',
    '+ schema.required: ["a","b"]'
  ])
})

test("a long text is shown around all that has changed in it", () => {
  const [head, tail] = ["h".repeat(40), "t".repeat(40)]
  const [before, after] = ["1 and 2", "3 and 4"].map((text) => ({ text: `start${head}${text}${tail}end` }))
  expect(differenceOf(before, after)).toEqual([
    `- text: …"${head}1 and 2${tail}"…`,
    `+ text: …"${head}3 and 4${tail}"…`
  ])
  expect(differenceOf({ text: "aa" }, { text: "aaa" })).toEqual(['- text: "aa"', '+ text: "aaa"'])
})

test("no character is hidden, steers the terminal or begins a line of its own", () => {
  expect(differenceOf({}, { "\u001b[2J": "é\u200b\u{e0041}\u202e\r\nAccepted\\n" })).toEqual([
    String.raw`+ "\u001b[2J": "é\u200b\udb40\udc41\u202e\r\n`,
    String.raw`+   Accepted\\n"`
  ])
})
