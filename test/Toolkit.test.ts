import { describe, expect, it } from "@effect/vitest"
import * as AiError from "effect/ai/AiError"
import * as AiPrompt from "effect/ai/Prompt"
import * as AiTool from "effect/ai/Tool"
import * as AiToolkit from "effect/ai/Toolkit"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Queue from "effect/Queue"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import * as SchemaGetter from "effect/SchemaGetter"
import { Errors, Server } from "../src/index.ts"
import * as Testing from "../src/Testing.ts"
import * as Toolkit from "../src/Toolkit.ts"
import { captureLogs } from "./support/memory.ts"

const serve = (tool, handler = (_params, _context) => Effect.void, options = {}) => {
  const toolkit = AiToolkit.make(tool)
  return Server.make({ items: Toolkit.tools(toolkit) }).pipe(
    Effect.provide(Layer.merge(toolkit.toLayer({ [tool.name]: handler }), captureLogs([]))),
    Effect.flatMap((server) => Effect.provide(Testing.connect(server, options), captureLogs([])))
  )
}
const listed = (tool) => Effect.flatMap(serve(tool), (client) => Effect.map(client.list("tools"), ([only]) => only))
const called = (tool, handler, input = {}) => Effect.flatMap(serve(tool, handler), (client) => client.call("t", input))

describe("the listing", () => {
  it.effect("has the description, title, meta and hints", () =>
    Effect.gen(function* () {
      const tool = AiTool.make("t", { description: "Look", parameters: Schema.Struct({ q: Schema.String }) })
        .annotate(AiTool.Title, "Lookup")
        .annotate(AiTool.Meta, { "example.com/tier": 1 })
        .annotate(AiTool.Readonly, true)
        .annotate(AiTool.Idempotent, true)
        .annotate(AiTool.OpenWorld, false)
      expect(yield* listed(tool)).toEqual({
        name: "t",
        title: "Lookup",
        description: "Look",
        _meta: { "example.com/tier": 1 },
        inputSchema: { type: "object", properties: { q: { type: "string" } }, required: ["q"] },
        annotations: {
          title: "Lookup",
          readOnlyHint: true,
          destructiveHint: false,
          idempotentHint: true,
          openWorldHint: false
        }
      })
    })
  )

  it.effect.each([AiTool.make("t"), AiTool.dynamic("t")])("assumes the worst of a bare tool", (tool) =>
    Effect.gen(function* () {
      expect(yield* listed(tool)).toEqual({
        name: "t",
        inputSchema: { type: "object", properties: {} },
        annotations: { readOnlyHint: false, destructiveHint: true, idempotentHint: false, openWorldHint: true }
      })
    })
  )

  it.effect("leaves out the tools that someone else runs", () =>
    Effect.gen(function* () {
      const provided = (name, requiresHandler) =>
        AiTool.providerDefined({ id: `p.${name}`, customName: name, providerName: name, requiresHandler })({})
      const toolkit = AiToolkit.make(
        provided("theirs", false),
        provided("t", true),
        AiTool.make("ui", { execution: "client" })
      )
      expect(Toolkit.tools(toolkit).map(({ name }) => name)).toEqual(["t"])
      const seen = []
      yield* called(toolkit.tools.t, (params) => Effect.sync(() => void seen.push(params)))
      expect(seen).toEqual([undefined])
    })
  )

  it.effect("cannot be built with parameters that are no object", () =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(serve(AiTool.make("t", { parameters: Schema.String })))
      expect(error).toBeInstanceOf(Errors.InvalidToolSchema)
    })
  )
})

describe("arguments", () => {
  it.effect("are decoded once", () =>
    Effect.gen(function* () {
      let decoded = 0
      const decode = SchemaGetter.transform((text: string) => `${text}${++decoded}`)
      const q = Schema.String.pipe(Schema.decodeTo(Schema.String, { decode, encode: SchemaGetter.passthrough() }))
      const tool = AiTool.make("t", {
        parameters: Schema.Struct({ q }),
        success: Schema.String,
        needsApproval: () => false
      })
      expect((yield* called(tool, ({ q }) => Effect.succeed(q), { q: "a" })).text).toBe("a1")
      expect(decoded).toBe(1)
    })
  )

  it.effect("are checked against raw JSON Schema, which is published as it is", () =>
    Effect.gen(function* () {
      const parameters = { type: "object", properties: { n: { type: "integer", minimum: 1 } }, required: ["n"] }
      const tool = AiTool.dynamic("t", { parameters })
      expect((yield* listed(tool)).inputSchema).toEqual(parameters)
      expect((yield* called(tool, Effect.succeed, { n: 1 })).output).toEqual({ n: 1 })
      expect(yield* called(tool, Effect.succeed, { n: 0 })).toMatchObject({
        isError: true,
        text: expect.stringContaining("n: ")
      })
    })
  )

  it.effect("are repaired, unless the tool is strict", () =>
    Effect.gen(function* () {
      const tool = AiTool.make("t", { parameters: Schema.Struct({ n: Schema.Int }) })
      expect((yield* called(tool, undefined, { n: "5" })).isError).toBe(false)
      expect((yield* called(tool.annotate(AiTool.Strict, true), undefined, { n: "5" })).isError).toBe(true)
    })
  )

  it.effect("may have a host's stray key, though the tool takes none", () =>
    Effect.gen(function* () {
      const result = yield* called(AiTool.make("t", { success: Schema.Unknown }), Effect.succeed, { toolCallId: "c1" })
      expect(result.output).toEqual({})
    })
  )
})

describe("a success", () => {
  it.effect.each([
    Schema.Redacted(Schema.String),
    Schema.RedactedFromValue(Schema.String),
    Schema.Struct({ token: Schema.RedactedFromValue(Schema.String) })
  ])("that holds a Redacted stops the start", (success) =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(serve(AiTool.make("t", { success })))
      expect(error).toMatchObject({ _tag: "InvalidToolSchema", message: expect.stringContaining("is a Redacted") })
    })
  )

  it.effect.each([
    ["void", Schema.Void, undefined, "", undefined, false],
    ["a string", Schema.String, 'say "hi"', 'say "hi"', undefined, false],
    ["a choice of strings", Schema.Literals(["a", "b"]), "b", "b", undefined, false],
    ["a number spelled as text", Schema.FiniteFromString, 5, "5", undefined, false],
    ["a struct", Schema.Struct({ a: Schema.Int }), { a: 1, secret: 2 }, '{"a":1}', { a: 1 }, true],
    ["a list", Schema.Array(Schema.Int), [1], "[1]", [1], true],
    ["an absent option", Schema.UndefinedOr(Schema.Int), undefined, "null", null, true],
    ["an unknown object", Schema.Unknown, { a: 1 }, '{"a":1}', { a: 1 }, false],
    ["an unknown list", Schema.Unknown, [1], "[1]", undefined, false],
    ["an unknown string", Schema.Unknown, "a", "a", undefined, false],
    ["an unknown nothing", Schema.Unknown, undefined, "", undefined, false]
  ])("is sent as befits %s", ([, success, value, text, output, published]) =>
    Effect.gen(function* () {
      const tool = AiTool.make("t", { success })
      const result = yield* called(tool, () => Effect.succeed(value))
      expect(result).toMatchObject({ isError: false, text, output })
      expect(result.content).toHaveLength(text === "" ? 0 : 1)
      expect("outputSchema" in (yield* listed(tool))).toBe(published)
    })
  )

  it.effect.each([Schema.String, Schema.Struct({ a: Schema.Int })])("is private if it misses its schema", (success) =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(called(AiTool.make("t", { success }), () => Effect.succeed({ a: "hunter2" })))
      expect(error.message).toMatch(/^Internal error \(reference \w+\)$/)
    })
  )

  it.effect("has the content that the tool words for a model", () =>
    Effect.gen(function* () {
      const file = (mediaType, data) => AiPrompt.makePart("file", { mediaType, data, fileName: "a b" })
      const toModelOutput = ({ a }) => [AiPrompt.makePart("text", { text: `a is ${a}` })]
      const tool = AiTool.make("t", { success: Schema.Struct({ a: Schema.Int }), toModelOutput })
      expect(yield* called(tool, () => Effect.succeed({ a: 1 }))).toMatchObject({ text: "a is 1", output: { a: 1 } })

      const files = [
        file("image/png", new Uint8Array([1])),
        file("audio/wav", "data:audio/wav;base64,Ag=="),
        file("application/pdf", "Aw=="),
        file("image/png", new URL("https://example.com/a.png"))
      ]
      const result = yield* called(tool, (_, { modelOutput }) => Effect.as(modelOutput(files), { a: 1 }))
      expect(result.content).toEqual([
        { type: "image", mimeType: "image/png", data: "AQ==" },
        { type: "audio", mimeType: "audio/wav", data: "Ag==" },
        { type: "resource", resource: { uri: "attachment:a%20b", mimeType: "application/pdf", blob: "Aw==" } },
        { type: "resource_link", uri: "https://example.com/a.png", name: "a b", mimeType: "image/png" }
      ])
    })
  )

  it.effect("follows its preliminary results, which are progress", () =>
    Effect.gen(function* () {
      const client = yield* serve(
        AiTool.make("t", { success: Schema.Struct({ a: Schema.Int }) }),
        (_, { preliminary }) =>
          Effect.as(Effect.forEach([{ a: 1, secret: 1 }, { a: "hunter2" }], preliminary), { a: 3 })
      )
      expect((yield* client.call("t")).output).toEqual({ a: 3 })
      const sent = (yield* Queue.clear(client.notifications)).map(({ params }) => [params.progress, params.message])
      expect(sent).toEqual([
        [1, '{"a":1}'],
        [2, undefined]
      ])
    })
  )
})

class Missing extends Schema.TaggedError()("Missing", { id: Schema.Int }) {}
class Worded extends Schema.TaggedError()("Worded", { message: Schema.String }) {}
class Denied extends Schema.TaggedError()("Denied", { token: Schema.Redacted(Schema.String) }) {}

describe.each(["error", "return"])('a failure in "%s" mode', (failureMode) => {
  const failure = Schema.Union([Missing, Worded, Denied, Schema.Literal("busy")])
  const reason = new AiError.UnknownError({ description: "hunter2" })
  const aiError = AiError.make({ module: "m", method: "m", reason })

  it.effect.each([
    [new Missing({ id: 7 }), '{"_tag":"Missing","id":7}'],
    [new Worded({ message: "No" }), failureMode === "error" ? "No" : '{"_tag":"Worded","message":"No"}'],
    [new Denied({ token: Redacted.make("hunter2") }), '{"_tag":"Denied","token":"<redacted>"}'],
    ["busy", "busy"]
  ])("reaches the model if it is declared", ([error, text]) =>
    Effect.gen(function* () {
      const tool = AiTool.make("t", { success: Schema.Struct({ a: Schema.Int }), failure, failureMode })
      expect(yield* called(tool, () => Effect.fail(error))).toMatchObject({ isError: true, text, output: undefined })
    })
  )

  it.effect.each([
    ["undeclared", failure, () => Effect.fail(new Error("hunter2"))],
    ["a defect", failure, () => Effect.die(new Worded({ message: "hunter2" }))],
    ["followed by a defect", failure, () => Effect.ensuring(Effect.fail("busy"), Effect.die("hunter2"))],
    ["an AiError", Schema.Unknown, () => Effect.fail(aiError)],
    ["a declared AiError", AiError.AiError, () => Effect.fail(aiError)],
    ["an AiError's reason", Schema.Unknown, () => Effect.fail(reason)]
  ])("stays private if it is %s", ([, failure, handler]) =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(called(AiTool.make("t", { failure, failureMode }), handler))
      expect(error.message).toMatch(/^Internal error \(reference \w+\)$/)
    })
  )
})

it.effect("a handler has the services of its layer, and those of the request win", () =>
  Effect.gen(function* () {
    const [Store, User] = [Context.Service("Store"), Context.Service("User")]
    const toolkit = AiToolkit.make(AiTool.make("t", { success: Schema.Array(Schema.String), dependencies: [User] }))
    const handlers = Layer.provide(toolkit.toLayer({ t: () => Effect.all([Store, User]) }), [
      Layer.succeed(Store, "store"),
      Layer.succeed(User, "nobody")
    ])
    const server = yield* Effect.provide(Server.make({ items: Toolkit.tools(toolkit) }), handlers)
    const client = yield* Effect.provideService(Testing.connect(server), User, "admin")
    expect((yield* client.call("t")).output).toEqual(["store", "admin"])
  })
)

describe.each(["2025-06-18", "2026-07-28"])("needsApproval in %s", (revision) => {
  const parameters = Schema.Struct({ note: Schema.optional(Schema.String), sum: Schema.Int })
  const attempt = Effect.fnUntraced(function* (needsApproval, approval, { input = { sum: 5 }, can } = {}) {
    let runs = 0
    const tool = AiTool.make("pay", { parameters, needsApproval })
    const client = yield* serve(tool, () => Effect.sync(() => runs++), { revision, can })
    const outcome = yield* Effect.match(client.call("pay", input, { answers: { approval } }), {
      onSuccess: ({ isError }) => (isError ? "isError" : "ok"),
      onFailure: ({ code }) => code
    })
    return [outcome, runs]
  })

  it.effect.each([
    [{ approve: true }, "ok", 1],
    [{ approve: false }, "isError", 0],
    ["decline", "isError", 0],
    ["cancel", "isError", 0],
    ["accept", Errors.codes.InvalidParams, 0]
  ])("runs the tool only after a yes: %j", ([answer, ...expected]) =>
    Effect.gen(function* () {
      expect(yield* attempt(true, answer)).toEqual(expected)
    })
  )

  it.effect("never runs it for a client that cannot ask", () =>
    Effect.gen(function* () {
      expect(yield* attempt(true, { approve: true }, { can: { form: false } })).toEqual([-32021, 0])
    })
  )

  it.effect.each([({ sum }) => sum > 5, ({ sum }) => Effect.succeed(sum > 5)])("lets a function decide", (needed) =>
    Effect.gen(function* () {
      expect(yield* attempt(needed, "decline", { input: { sum: 5 } })).toEqual(["ok", 1])
      expect(yield* attempt(needed, "decline", { input: { sum: 6 } })).toEqual(["isError", 0])
    })
  )

  it.effect("keeps to a no, though the function changes its mind", () =>
    Effect.gen(function* () {
      let asked = 0
      expect(yield* attempt(() => asked++ === 0, "decline")).toEqual(["isError", 0])
    })
  )

  it.effect("does not run it if the function fails", () =>
    Effect.gen(function* () {
      expect(yield* attempt(() => Effect.die("broken"), { approve: true })).toEqual([Errors.codes.Internal, 0])
    })
  )

  it.effect("shows the user each argument that the tool will get", () =>
    Effect.gen(function* () {
      let question
      const input = { dryRun: true, note: `\n${"x".repeat(100_000)}`, sum: 5 }
      yield* attempt(true, ({ message }) => ((question = message), "cancel"), { input })
      expect(question).toMatch(/^Run pay\?\nThe arguments are too long.*\nnote: "\\nx{31000,32000}…\nsum: 5$/)
    })
  )
})

describe("policies", () => {
  const kit = AiToolkit.make(
    AiTool.make("refund", { success: Schema.String }),
    AiTool.make("count", { success: Schema.String })
  )
  const handlers = kit.toLayer({ refund: () => Effect.succeed("Refunded"), count: () => Effect.succeed("3") })

  it("apply to the tools that they name, as to any other", () =>
    Effect.runPromise(
      Effect.gen(function* () {
        const refund = {
          visible: (call) => call.caller !== "guest",
          scopes: ["pay"],
          rateLimit: { limit: 1, window: "1 hour" }
        }
        const server = yield* Server.make({ items: Toolkit.tools(kit, { refund }) })
        const as = (caller, scopes) => Testing.connect(server, { caller, scopes })
        expect((yield* (yield* as("guest", ["pay"])).list("tools")).map(({ name }) => name)).toEqual(["count"])
        expect((yield* Effect.flip((yield* as("bob", [])).call("refund"))).code).toBe(-31004)
        const ada = yield* as("ada", ["pay"])
        expect((yield* ada.call("refund")).text).toBe("Refunded")
        expect((yield* Effect.flip(ada.call("refund"))).code).toBe(-31001)
      }).pipe(Effect.scoped, Effect.provide(handlers))
    ))

  it("are refused for a tool that the toolkit lacks", () => {
    expect(() => Toolkit.tools(kit, { refunds: { scopes: ["pay"] } })).toThrow("has no tool refunds")
  })
})
