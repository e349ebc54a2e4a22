import * as Effect from "effect/Effect"
import * as S from "effect/Schema"
import { describe, expect, it } from "vitest"
import * as Call from "../src/Call.ts"
import * as Content from "../src/Content.ts"
import { InvalidArgument, ToolError } from "../src/Errors.ts"
import * as Tool from "../src/Tool.ts"
import { serve, setupError, tool } from "./support/tools.ts"
import { call, cancel, eventually, revisions, textOf } from "./support/wire.ts"

const text = (value) => ({ type: "text", text: value })
const output = S.Struct({ n: S.Number })
const replyTo = async (options, server = {}) => {
  const peer = await serve({ items: [tool("t", options)], ...server })
  return { ...(await peer.call("t")), logs: peer.logs }
}

describe("a result", () => {
  it.each([
    ["empty text", "", { content: [text("")] }],
    ["a block", Content.text("a"), { content: [text("a")] }],
    ["a list", ["a", Content.text("b")], { content: [text("a"), text("b")] }],
    ["nothing", Tool.result({}), { content: [] }],
    ["an error", Tool.result({ content: "no", isError: true }), { content: [text("no")], isError: true }],
    ["data", Tool.result({ structuredContent: { n: 1 } }), { content: [text('{"n":1}')], structuredContent: { n: 1 } }],
    [
      "bare data",
      Tool.result({ content: "a", structuredContent: 0 }),
      { content: [text("a")], structuredContent: { result: 0 } }
    ],
    ["metadata", Tool.result({ content: "a", _meta: { k: 1 } }), { content: [text("a")], _meta: { k: 1 } }]
  ])("can be %s", async (_, value, expected) => {
    expect((await replyTo({ handler: () => Effect.succeed(value) })).result).toEqual(expected)
  })

  it.each([
    [
      "its own text",
      { content: "one", structuredContent: { n: 1, x: 2 } },
      { content: [text("one")], structuredContent: { n: 1 } }
    ],
    ["an error without data", { content: "no", isError: true }, { content: [text("no")], isError: true }]
  ])("with an output schema can have %s", async (_, fields, expected) => {
    expect((await replyTo({ output, handler: () => Effect.succeed(Tool.result(fields)) })).result).toEqual(expected)
  })

  it("is data, with an output schema, even if it looks like a result", async () => {
    const value = { content: "a", isError: true }
    const { result } = await replyTo({
      output: S.Struct({ content: S.String, isError: S.Boolean }),
      handler: () => Effect.succeed(value)
    })
    expect(result).toEqual({ content: [text(JSON.stringify(value))], structuredContent: value })
  })

  it.each([
    ["undefined", undefined, undefined],
    ["an object that is no block", undefined, { type: "text", text: "hunter2" }],
    ["text in place of the output", output, "hunter2"],
    ["a result without the output", output, Tool.result({ content: "hunter2" })],
    ["data that JSON cannot hold", undefined, Tool.result({ structuredContent: { hunter2: 1n } })]
  ])("cannot be %s", async (_, schema, value) => {
    const { error } = await replyTo({ output: schema, handler: () => Effect.succeed(value) })
    expect(error.code).toBe(-32603)
    expect(JSON.stringify(error)).not.toContain("hunter2")
  })
})

describe("a failure", () => {
  const told = new ToolError({ message: "No such city", cause: new Error("hunter2") })
  const throwing = (error) => () => {
    throw error
  }

  it.each([
    ["fails with", () => Effect.fail(told)],
    ["fails later with", () => Effect.andThen(Effect.yieldNow, Effect.fail(told))],
    ["throws", throwing(told)]
  ])("is a result with text alone when the handler %s ToolError", async (_, handler) => {
    expect((await replyTo({ output, handler })).result).toEqual({ content: [text("No such city")], isError: true })
  })

  it.each([
    ["an error", () => Effect.fail(new Error("hunter2")), -32603],
    ["a throw", throwing(new Error("hunter2")), -32603],
    ["a look-alike of ToolError", () => Effect.fail({ _tag: "ToolError", message: "hunter2" }), -32603],
    ["a schema error of its own", () => S.decodeUnknownEffect(S.Literal("hunter2"))(1), -32603],
    ["InvalidArgument", () => Effect.fail(new InvalidArgument({ message: "hunter2" })), -32602]
  ])("stays private when it is %s", async (_, handler, code) => {
    const { error } = await replyTo({ handler })
    expect(error.code).toBe(code)
    expect(JSON.stringify(error)).not.toContain("hunter2")
  })

  it("is held to maxOutputBytes", async () => {
    const handler = () => Effect.fail(new ToolError({ message: "x".repeat(100) }))
    expect((await replyTo({ handler }, { limits: { maxOutputBytes: 100 } })).error.message).toContain("maxOutputBytes")
  })
})

describe("a handler", () => {
  it.each([
    ["no schema", undefined],
    ["an Effect Schema", S.Struct({ list: S.Unknown })],
    ["JSON Schema", { type: "object" }]
  ])("has its own copy of the arguments, with %s", async (_, input) => {
    const handler = ({ list }) => {
      list.push(2)
      return Effect.map(Call.Call, (current) => JSON.stringify(current.arguments))
    }
    const peer = await serve({ items: [tool("t", { input, handler })] })
    expect(textOf(await peer.call("t", { list: [1] }, { _meta: { k: 1 } }))).toBe('{"list":[1]}')
  })

  it.each([
    ["Success", Effect.succeed("ok")],
    ["Failure", Effect.fail(new ToolError({ message: "no" }))]
  ])("has a scope that closes with its %s, before the reply", async (tag, outcome) => {
    const closed = []
    const finalizer = (exit) =>
      Effect.andThen(
        Effect.sleep(10),
        Effect.sync(() => closed.push(exit._tag))
      )
    for (const middleware of [undefined, (run) => run]) {
      await replyTo({ handler: () => Effect.andThen(Effect.addFinalizer(finalizer), outcome) }, { middleware })
      expect(closed.splice(0)).toEqual([tag])
    }
  })

  it("shares its scope with no other call", async () => {
    const open = new Set()
    const handler = ({ id }) =>
      Effect.andThen(
        Effect.acquireRelease(
          Effect.sync(() => open.add(id)),
          () => Effect.sync(() => open.delete(id))
        ),
        Effect.never
      )
    const { send } = await serve({ items: [tool("t", { handler })] })
    send(call(1, "t", { id: 1 }), call(2, "t", { id: 2 }))
    await eventually(() => open.size === 2)
    send(cancel(1))
    await eventually(() => open.size < 2)
    expect([...open]).toEqual([2])
  })
})

describe("a definition", () => {
  it.each(revisions)("has only the fields of %s", async (revision) => {
    const options = {
      title: "T",
      description: "D",
      annotations: { readOnlyHint: true },
      icons: [],
      _meta: { k: 1 },
      output,
      timeout: 5
    }
    const [listed] = await (await serve({ items: [tool("t", options)] }, { revision })).list()
    const since = {
      annotations: "2025-03-26",
      title: "2025-06-18",
      _meta: "2025-06-18",
      outputSchema: "2025-06-18",
      icons: "2025-11-25"
    }
    const added = Object.keys(since).filter((field) => since[field] <= revision)
    expect(new Set(Object.keys(listed))).toEqual(new Set(["name", "description", "inputSchema", ...added]))
  })

  it.each([
    ["t.timeout", { timeout: -1 }],
    ["t.timeout", { timeout: "Infinity" }],
    ["t.concurrency", { concurrency: 1.5 }],
    ["t.rateLimit", { rateLimit: { limit: 0, window: "1 second" } }],
    ["t.rateLimit.limit", { rateLimit: { limit: -1, window: "1 second" } }],
    ["t.rateLimit.window", { rateLimit: { limit: 1, window: "soon" } }],
    ["t.scopes", { scopes: ["two words"] }]
  ])("is refused for a bad %s: %j", async (field, options) => {
    expect(await setupError({ items: [tool("t", options)] })).toMatchObject({ _tag: "InvalidConfig", field })
  })
})

it("Tool.result takes blocks in the protocol's own format", async () => {
  const content = [
    { type: "text", text: "Hi" },
    { type: "image", data: "AAAA", mimeType: "image/png" }
  ]
  const items = [
    Tool.make("plain", { execute: () => Tool.result({ content }) }),
    Tool.make("effect", { handler: () => Effect.succeed(Tool.result({ content, isError: true })) })
  ]
  const peer = await serve({ items })
  expect([(await peer.call("plain")).result, (await peer.call("effect")).result]).toEqual([
    { content },
    { content, isError: true }
  ])
})
