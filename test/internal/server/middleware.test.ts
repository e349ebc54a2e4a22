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

const audited = async (peerOptions?) => {
  const log = []
  const middleware = (run) =>
    Effect.flatMap(Call.Call, (current) =>
      Effect.onExit(run, (exit) => {
        const end = Exit.isSuccess(exit) ? (exit.value.isError ? "isError" : "ok") : (current.interruption ?? "failed")
        return Effect.sync(() => log.push(`${current.method} ${current.name} ${current.round}: ${end}`))
      })
    )
  return { log, ...(await serve({ items, middleware }, peerOptions)) }
}

describe("middleware", () => {
  it.each([
    ["a result", "fine", {}, "ok"],
    ["a schema miss", "fine", { n: "x" }, "isError"],
    ["a ToolError", "told", {}, "isError"],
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

  it("sees a suspension, and then the next round", async () => {
    const peer = await audited({ revision: "2026-07-28", capabilities: { elicitation: {} } })
    const { requestState } = (await peer.call("asks")).result
    await peer.call("asks", undefined, { requestState, inputResponses: { q: { action: "accept", content: {} } } })
    expect(peer.log).toEqual(["tools/call asks 0: suspended", "tools/call asks 1: ok"])
  })

  it("sees reads and gets, and no lists", async () => {
    const { ask, list, log } = await audited()
    await list()
    await ask(request(1, "resources/read", { uri: "notes://a" }))
    await ask(request(2, "prompts/get", { name: "prompt" }))
    expect(log).toEqual(["resources/read notes://a 0: ok", "prompts/get prompt 0: ok"])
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
