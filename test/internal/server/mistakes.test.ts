/** What plain JavaScript lets a newcomer write. Each costs one request, and the log says what to write instead. */
import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import * as Ask from "../../../src/Ask.ts"
import * as Content from "../../../src/Content.ts"
import { ToolError } from "../../../src/Errors.ts"
import * as Prompt from "../../../src/Prompt.ts"
import * as Resource from "../../../src/Resource.ts"
import * as Tool from "../../../src/Tool.ts"
import { open } from "../../support/peer.ts"
import { tool } from "../../support/tools.ts"

const ok = () => Effect.succeed("ok")
const completion = { ref: { type: "ref/prompt", name: "p" }, argument: { name: "a", value: "" } }
const places = {
  tool: (handler) => [{ items: [Tool.make("t", { handler })] }, "tools/call", { name: "t" }],
  prompt: (handler) => [{ items: [Prompt.make("p", { handler })] }, "prompts/get", { name: "p" }],
  resource: (handler) => [
    { items: [Resource.make("r://r", { name: "r", handler })] },
    "resources/read",
    { uri: "r://r" }
  ],
  middleware: (middleware) => [{ items: [tool("t")], middleware }, "tools/call", { name: "t" }]
}

const logOf = async ([options, method, params]) => {
  const peer = await open("2025-11-25", options)
  expect((await peer.request(method, params)).error.code).toBe(-32603)
  return peer.logs.join()
}

describe.each(Object.entries(places))("a %s", (_, place) => {
  it.each([
    ["a promise that rejects", () => Promise.reject(new Error("no"))],
    ["a string", () => "text"],
    ["nothing", () => {}]
  ])("that returns %s is told to return an Effect", async (_, handler) => {
    expect(await logOf(place(handler))).toMatch(/^A handler must return an Effect; use Effect\.succeed[^\\]*$/)
  })
})

it.each([() => "text", async () => {}])("a completer that gives no list is told so", async (a) => {
  const items = [Prompt.make("p", { handler: ok, complete: { a } })]
  expect(await logOf([{ items }, "completion/complete", completion])).toMatch(/^A completer must give a list/)
})

it.each([
  ["tool", "new ToolError({ message })", () => Effect.fail(new ToolError("text"))],
  ["tool", "Tool.result takes an object", () => Effect.succeed(Tool.result("text"))],
  ["tool", "use Tool.result", () => Effect.succeed({ content: [{ type: "text", text: "" }] })],
  ["tool", "Content.image needs a mimeType", () => Effect.succeed(Content.image({ data: "" }))],
  ["tool", "Ask.form needs a `schema`", () => Ask.form("key", { message: "", requestedSchema: {} })],
  ["prompt", 'role: "user" | "assistant"', () => Effect.succeed({ role: "system", content: "" })],
  ["prompt", "A prompt's message must be", () => Effect.succeed({ messages: [] })]
])("tells a %s: %s", async (place, mend, handler) => {
  const [advice, rest] = (await logOf(places[place](handler))).split("Internal error (reference ")
  expect(advice).toContain(mend)
  expect(rest).toMatch(/^\w+\) in [\w/ ]+$/)
})
