/** The scanner decides whether a long frame is parsed, so it must find the item that the parser would. */
import { expect, test } from "vitest"
import { Scanner } from "../../../src/internal/protocol/scanner.ts"

test.each([
  '{"method":"tools/call","params":{"name":"a"}}',
  '{ "params" : { "arguments" : { "name" : "b", "x" : [ { "name" : "c" } ] } , "name" : "a" } , "method" : "prompts\\/get" }',
  '{"method":"tools/call","params":{"name":"a","n\\u0061me":"雷\\"},"}}',
  '{"method":"tools/call","params":{"\\u006eame":"a","names":"b","x":"name"}}',
  '{"method":"tools/call","params":{"name":"a"},"params":{}}',
  '{"method":"tools/call","params":{"name":"a"},"params":["name","b"]}',
  '{"method":"tools/call","params":{"name":"a","name":{"name":"b"}}}',
  '{"method":"tools/call","method":7,"params":{"name":"a"},"other":{"name":"b"},"name":"c"}'
])("finds the method and the name in %s", (text) => {
  const { method, params } = JSON.parse(text)
  const [expectedMethod, name] = [method, params.name].map((value) => (typeof value === "string" ? value : undefined))
  const scanner = new Scanner()
  for (const byte of Buffer.from(text)) scanner.feed(Uint8Array.of(byte))
  expect(scanner.target).toEqual({ method: expectedMethod, name })
})
