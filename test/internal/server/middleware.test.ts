import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as S from "effect/Schema"
import { describe, expect, it } from "vitest"
import * as Ask from "../../../src/Ask.ts"
import * as Call from "../../../src/Call.ts"
import { ToolError } from "../../../src/Errors.ts"
import * as Prompt from "../../../src/Prompt.ts"
import * as Resource from "../../../src/Resource.ts"
import * as Tool from "../../../src/Tool.ts"
import { serve, tool } from "../../support/tools.ts"
import { call, cancel, eventually, request, textOf } from "../../support/wire.ts"

const ok = () => Effect.succeed("ok")
const items = [
  tool("fine", { input: S.Struct({ n: S.optional(S.Number) }) }),
  tool("told", { handler: () => Effect.fail(new ToolError({ message: "no" })) }),
  tool("crash", { handler: () => Effect.die(new Error("hunter2")) }),
  tool("stuck", { handler: () => Effect.never }),
  tool("late", { timeout: 1, handler: () => Effect.never }),
  tool("asks", { handler: () => Effect.as(Ask.form("q", { message: "?", schema: S.Struct({}) }), "ok") }),
  Prompt.make("prompt", { handler: ok }),
  Resource.make("notes://a", { name: "a", handler: ok })
]

const audited = async (peerOptions?, replay?) => {
  const log = []
  const middleware = (run) =>
    Effect.flatMap(Call.Call, (current) =>
      Effect.onExit(run, (exit) => {
        const end = Exit.isSuccess(exit) ? "ok" : (current.interruption ?? "failed")
        return Effect.sync(() => log.push(`${current.method} ${current.name} ${current.round}: ${end}`))
      })
    )
  return { log, ...(await serve({ items, middleware, replay }, peerOptions)) }
}

describe("middleware", () => {
  it.each([
    ["a result", "fine", {}, "ok"],
    ["a schema miss", "fine", { n: "x" }, "failed"],
    ["a ToolError", "told", {}, "failed"],
    ["a defect", "crash", {}, "failed"],
    ["an unknown name", "none", {}, "failed"],
    ["a timeout", "late", {}, "timed out"]
  ])("sees %s", async (_, name, args, end) => {
    const peer = await audited()
    await peer.call(name, args)
    await eventually(() => peer.log.length)
    expect(peer.log).toEqual([`tools/call ${name} 0: ${end}`])
  })

  it("sees a schema miss as a failure where it is an error", async () => {
    const peer = await audited({ revision: "2025-06-18" })
    expect((await peer.call("fine", { n: "x" })).error.code).toBe(-32602)
    expect(peer.log).toEqual(["tools/call fine 0: failed"])
  })

  it("sees a cancel", async () => {
    const { send, log, server } = await audited()
    send(call(1, "stuck"))
    await eventually(() => Effect.runSync(server.stats).running)
    send(cancel(1))
    await eventually(() => log.length)
    expect(log).toEqual(["tools/call stuck 0: cancelled"])
  })

  it.each([
    [false, ["0: ok"]],
    [true, ["0: suspended", "1: ok"]]
  ])("sees a call that asks once, or each of its runs (replay: %s)", async (replay, runs) => {
    const peer = await audited({ revision: "2026-07-28", capabilities: { elicitation: {} } }, replay)
    const { requestState } = (await peer.call("asks")).result
    await peer.call("asks", undefined, { requestState, inputResponses: { q: { action: "accept", content: {} } } })
    expect(peer.log).toEqual(runs.map((run) => `tools/call asks ${run}`))
  })

  it("sees reads and gets, and no lists", async () => {
    const { ask, list, log } = await audited()
    await list()
    await ask(request(1, "resources/read", { uri: "notes://a" }))
    await ask(request(2, "prompts/get", { name: "prompt" }))
    expect(log).toEqual(["resources/read notes://a 0: ok", "prompts/get prompt 0: ok"])
  })

  it("wraps completers, so a caller whom it refuses gets no suggestions", async () => {
    const complete = { id: () => ["secret"] }
    const completing = [
      Resource.template("notes://{id}", { name: "note", complete, handler: ok }),
      Prompt.make("p", { input: S.Struct({ id: S.String }), complete, handler: ok })
    ]
    const middleware = () => Call.Call.use(({ method, name }) => new ToolError({ message: `No ${method} ${name}` }))
    const { ask } = await serve({ items: completing, middleware })
    for (const ref of [
      { type: "ref/resource", uri: "notes://{id}" },
      { type: "ref/prompt", name: "p" }
    ]) {
      const { error } = await ask(request(1, "completion/complete", { ref, argument: { name: "id", value: "" } }))
      expect(error.message).toBe(`No completion/complete ${ref.uri ?? ref.name}`)
    }
  })

  it("can give the handler and its visibility a service", async () => {
    const User = Context.Reference("User", { defaultValue: () => "" })
    const peer = await serve({
      items: [tool("t", { visible: Effect.map(User, Boolean), handler: () => User })],
      middleware: Effect.provideService(User, "admin")
    })
    expect(textOf(await peer.call("t"))).toBe("admin")
  })

  it("can refuse with a ToolError, and then the handler is never called", async () => {
    let calls = 0
    const handler = () => Effect.succeed(String(++calls))
    const peer = await serve({
      items: [tool("t", { handler })],
      middleware: () => Effect.fail(new ToolError({ message: "Closed" }))
    })
    expect((await peer.call("t")).result).toEqual({ isError: true, content: [{ type: "text", text: "Closed" }] })
    expect(calls).toBe(0)
  })

  it("can word a handler's failure for the model", async () => {
    const peer = await serve({ items, middleware: Effect.catchDefect(() => new ToolError({ message: "Try later" })) })
    expect(textOf(await peer.call("crash"))).toBe("Try later")
  })

  it.each([
    ["fails", () => Effect.fail(new Error("hunter2"))],
    ["fails afterwards", Effect.andThen(Effect.fail("hunter2"))],
    ["throws", () => JSON.parse("hunter2")],
    ["makes up an outcome", () => Effect.succeed("hunter2")]
  ])("tells the peer nothing when it %s", async (_, middleware) => {
    const { error } = await (await serve({ items, middleware })).call("fine")
    expect(error.code).toBe(-32603)
    expect(JSON.stringify(error)).not.toContain("hunter2")
  })
})

describe("a transaction", () => {
  const long = "x".repeat(2000)
  const paging = { pageBytes: 512 }
  const output = S.Struct({ text: S.String })
  const refuse = (message) => () => Effect.fail(new ToolError({ message }))
  const endings = [
    ["a ToolError", { handler: refuse("No") }, "rollback"],
    ["a thrown ToolError", { execute: () => Promise.reject(new ToolError({ message: "No" })) }, "rollback"],
    ["a returned isError", { execute: () => Tool.result({ content: "No", isError: true }) }, "rollback"],
    [
      "the SDK's isError",
      { execute: async () => ({ content: [{ type: "text", text: "No" }], isError: true }) },
      "rollback"
    ],
    ["a paged ToolError", { paging, handler: refuse(long) }, "rollback"],
    ["a paged isError", { paging, execute: () => Tool.result({ content: long, isError: true }) }, "rollback"],
    ["a page that is sent as isError", { paging, output, execute: () => ({ text: long }) }, "commit"]
  ]
  const recording = (ends) => (exit) => Effect.sync(() => ends.push(Exit.isSuccess(exit) ? "commit" : "rollback"))
  const withoutCursors = ({ result }) => JSON.stringify(result).replaceAll(/[\w.-]{20,}/g, "")

  it.each(endings)(
    "in middleware ends as it should after %s, and the client gets the same",
    async (_, options, end) => {
      const ends = []
      const bare = await serve({ items: [Tool.make("t", options)] })
      const wrapped = await serve({ items: [Tool.make("t", options)], middleware: Effect.onExit(recording(ends)) })
      const reply = await wrapped.call("t")
      expect([reply.result.isError, ends]).toEqual([true, [end]])
      expect(withoutCursors(reply)).toBe(withoutCursors(await bare.call("t")))
    }
  )

  it.each([[undefined], [(run) => run]])(
    "in a handler's scope rolls back after a returned isError (%#)",
    async (middleware) => {
      const ends = []
      const handler = () =>
        Effect.as(Effect.addFinalizer(recording(ends)), Tool.result({ content: "No", isError: true }))
      const peer = await serve({ items: [tool("t", { handler })], middleware })
      expect([textOf(await peer.call("t")), ends]).toEqual(["No", ["rollback"]])
    }
  )

  it("gets a returned isError as a ToolError with its text", async () => {
    const middleware = Effect.catchTag(
      "ToolError",
      ({ message }) => new ToolError({ message: `Told: ${String(message)}` })
    )
    const peer = await serve({ items: [Tool.make("t", endings[2][1])], middleware })
    expect(textOf(await peer.call("t"))).toBe("Told: No")
  })
})
