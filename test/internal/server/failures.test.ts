/** What the model, the log and the reporters learn of a failure. */
import * as Effect from "effect/Effect"
import * as ErrorReporter from "effect/ErrorReporter"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as Schema from "effect/Schema"
import { describe, expect, it, onTestFinished } from "vitest"
import * as z from "zod"
import { Call, Errors, Resource, Tool } from "../../../src/index.ts"
import * as Task from "../../../src/Task.ts"
import * as Testing from "../../../src/Testing.ts"
import { clients, connectClient } from "../../support/clients.ts"
import { listen, postStateless } from "../../support/http.ts"
import { setupError } from "../../support/tools.ts"
import { call } from "../../support/wire.ts"

class NotFound extends Schema.TaggedError()("NotFound", { id: Schema.String, since: Schema.Date }) {}
class Forbidden extends Schema.TaggedError()("Forbidden", {}) {}
const notFound = () => Object.assign(new NotFound({ id: "7", since: new Date(0) }), { query: "SELECT private" })
const encoded = { _tag: "NotFound", id: "7", since: "1970-01-01T00:00:00.000Z" }

const observe = async (options) => {
  const [entries, reports] = [[], []]
  const logger = Logger.map(Logger.formatJson, (line) => void entries.push(JSON.parse(line)))
  const reporter = ErrorReporter.make(({ error }) => reports.push(error.message))
  const client = await Testing.start(
    options,
    Layer.mergeAll(Logger.layer([logger]), ErrorReporter.layer([reporter]), Task.layer({ url: "memory:" }))
  )
  onTestFinished(client.close)
  return { client, entries, reports }
}

describe("a declared failure", () => {
  const failure = Schema.Union([NotFound, Forbidden])

  it.each([
    ["a handler", { handler: () => Effect.fail(notFound()) }],
    ["execute", { execute: () => Promise.reject(notFound()) }],
    ["a task", { task: true, execute: () => Promise.reject(notFound()) }]
  ])("of %s reaches the model with its declared fields alone, and middleware as it is", async (_, options) => {
    const seen = []
    const middleware = Effect.tapError((error) => Effect.sync(() => seen.push(error)))
    const { client, entries, reports } = await observe({
      items: [Tool.make("run", { failure, ...options })],
      middleware,
      around: (next) => next()
    })
    expect(await client.call("run")).toMatchObject({ isError: true, text: JSON.stringify(encoded), output: encoded })
    expect([seen, entries, reports]).toEqual([[expect.any(NotFound)], [], []])
  })

  it.each([
    ["another error", Effect.fail(new Error("private"))],
    ["a defect", Effect.die(notFound())],
    ["a failure with a defect", Effect.ensuring(Effect.fail(notFound()), Effect.die("private"))]
  ])("does not let out %s", async (_, effect) => {
    const { client } = await observe({
      items: [Tool.make("run", { failure, handler: () => effect })],
      around: (next) => next()
    })
    await expect(client.call("run")).rejects.toThrow(/^Internal error \(reference \w+\)$/)
  })

  it.each([
    ["zod", z.object({ code: z.literal("gone") })],
    ["JSON Schema", { type: "object", properties: { code: { const: "gone" } }, required: ["code"] }]
  ])("may be described in %s, and the official client takes it from a tool with an output", async (_, failure) => {
    const execute = () => Promise.reject(Object.assign(new Error("private"), { code: "gone", host: "private" }))
    const { root } = await listen({
      items: [Tool.make("run", { output: z.object({ n: z.number() }), failure, execute })]
    })
    const { client, call } = await connectClient(clients[3], { root })
    await client.listTools()
    expect(await call("run")).toEqual({ isError: true, content: [{ type: "text", text: '{"code":"gone"}' }] })
  })

  it.each([
    Schema.Struct({ message: Schema.String }),
    z.object({ code: z.string(), message: z.string() }),
    z.object({ code: z.literal("gone").optional(), message: z.string() }),
    Schema.Struct({ code: Schema.optional(Schema.Number), message: Schema.String }),
    Schema.Unknown
  ])("that any error would fit is refused at the start", async (failure) => {
    expect((await setupError({ items: [Tool.make("run", { failure, execute: () => "" })] })).message).toContain(
      "its failure schema fits any Error"
    )
  })
})

describe("a private failure", () => {
  const middleware = Effect.fnUntraced(function* (run) {
    return yield* Effect.annotateLogs(run, { tenant: (yield* Call.Call).auth.claims.tenant })
  })

  it.each([{}, { task: true }])("is logged with fields and reported once, with %j", async (more) => {
    let id
    const items = [
      Tool.make("run", {
        ...more,
        execute: (_, call) => ((id = call.id), Promise.reject(new Error("The pool is closed")))
      }),
      Tool.make("refuse", { execute: () => Promise.reject(new Errors.ToolError({ message: "No" })) })
    ]
    const { client, entries, reports } = await observe({
      items,
      middleware,
      toolSearch: true,
      caller: "ada\nbob",
      claims: { tenant: "north" }
    })
    await client.call("refuse")
    const { message } = await client.call("call_tool", { name: "run" }).catch((error) => error)
    const [entry, ...others] = entries.filter(({ level }) => level === "ERROR")
    expect(entry.annotations).toMatchObject({
      tenant: "north",
      caller: "ada\\nbob",
      method: "tools/call",
      tool: "run",
      callId: id
    })
    expect(entry.message).toContain(message)
    expect([others, reports]).toEqual([[], ["The pool is closed"]])
  })

  it("is reported without the caller's token", async () => {
    const reports = []
    const items = [Tool.make("run", { execute: () => Promise.reject(new Error("Refused the token hunter2")) })]
    const { root } = await listen(
      { items },
      ErrorReporter.layer([ErrorReporter.make(({ error }) => reports.push(error.message))])
    )
    await postStateless(root, call(1, "run"), { headers: { authorization: "Bearer hunter2" } })
    expect(reports).toEqual([expect.stringContaining("Refused the token <redacted>")])
    expect(reports[0]).not.toContain("hunter2")
  })
})

it("the log has a failed read's URI without its secrets", async () => {
  const items = [Resource.template("db://q{?token}", { name: "q", execute: () => Promise.reject(new Error("Down")) })]
  const { client, entries } = await observe({ items })
  await expect(client.read("db://q?token=hunter2")).rejects.toThrow("Internal error")
  expect(entries.at(-1).annotations.name).toBe("db://q?token=<redacted>")
})

it.each([
  z.union([z.object({ code: z.literal("gone") }), z.looseObject({ code: z.literal("busy") })]),
  z.object({ code: z.literal("gone"), cause: z.looseObject({ status: z.number() }) }),
  { type: "object", properties: { code: { const: "gone" } }, required: ["code"], additionalProperties: true }
])("a declared failure that keeps other keys is refused at the start", async (failure) => {
  const { message } = await setupError({ items: [Tool.make("run", { failure, execute: () => "" })] })
  expect(message).toContain("keeps keys that it does not declare")
})

it("a declared failure may have a record", async () => {
  const failure = z.object({ code: z.literal("invalid"), fields: z.record(z.string(), z.string()) })
  const error = { code: "invalid", fields: { name: "Too long" } }
  const { client } = await observe({ items: [Tool.make("run", { failure, execute: () => Promise.reject(error) })] })
  expect((await client.call("run")).output).toEqual(error)
})
