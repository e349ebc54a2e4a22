import { AsyncLocalStorage } from "node:async_hooks"
import { setImmediate as nextTurn } from "node:timers/promises"
import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import * as z from "zod"
import { Errors, Prompt, Resource, Tool } from "../../../src/index.ts"
import * as Task from "../../../src/Task.ts"
import { accept, eras, open } from "../../support/peer.ts"
import { cancel, eventually, textOf } from "../../support/wire.ts"

const run = (execute, more = {}) => Tool.make("run", { execute, ...more })
const once = async (options, name = "run") => {
  const peer = await open(eras[0], options)
  return { ...(await peer.request("tools/call", { name })), logs: peer.logs }
}
/** Notes what a transaction around the call would do. */
const transaction = (events) => async (next) => {
  events.push("begin")
  try {
    const outcome = await next()
    events.push("commit")
    return outcome
  } catch (error) {
    events.push(`rollback ${error.name}`)
    throw error
  }
}

describe("around", () => {
  it.each([
    [() => "Done", "commit", { result: { content: [{ text: "Done" }] } }],
    [
      () => Promise.reject(new Errors.ToolError({ message: "No" })),
      "rollback ToolError",
      { result: { isError: true, content: [{ text: "No" }] } }
    ],
    [
      () => Tool.result({ isError: true, content: "No", _meta: { a: 1 } }),
      "rollback ToolError",
      { result: { isError: true, _meta: { a: 1 } } }
    ],
    [() => Promise.reject(new RangeError("private")), "rollback RangeError", { error: { code: -32603 } }]
  ])("sees how %s ends", async (execute, event, reply) => {
    const events = []
    expect(await once({ items: [run(execute)], around: transaction(events) })).toMatchObject(reply)
    expect(events).toEqual(["begin", event])
  })

  it("can refuse a call, or try it again", async () => {
    let runs = 0
    const items = [run(() => (++runs === 1 ? Promise.reject(new Error("busy")) : "Done"))]
    const refuse = () => Promise.reject(new Errors.ToolError({ message: "Suspended" }))
    expect([textOf(await once({ items, around: refuse })), runs]).toEqual(["Suspended", 0])
    expect([textOf(await once({ items, around: (next) => next().catch(next) })), runs]).toEqual(["Done", 2])
  })

  it("passes on how next has ended if it returns nothing, and is told if it returns anything else", async () => {
    const around = async (next) => {
      await next().catch(() => {})
    }
    expect(textOf(await once({ items: [run(() => "Done")], around }))).toBe("Done")
    expect((await once({ items: [], around })).error.message).toContain("Unknown tool")
    for (const wrong of [() => {}, async (next) => ({ ...(await next()), content: [] })]) {
      const { error, logs } = await once({ items: [run(() => "Done")], around: wrong })
      expect([error.code, logs[0]]).toEqual([-32603, expect.stringContaining("around with that of `next`")])
    }
  })

  it("gives each call's handler the async context that it sets, inside middleware", async () => {
    const tenant = new AsyncLocalStorage()
    const order = []
    const items = [
      run(async () => (await nextTurn(), tenant.getStore()), {
        visible: () => nextTurn(true),
        rateLimit: { limit: 99, window: "1 hour" }
      })
    ]
    const around = (next, call) => (order.push("around"), tenant.run(call.arguments.tenant, next))
    const peer = await open(eras[1], {
      items,
      around,
      middleware: (run) => Effect.suspend(() => (order.push("middleware"), run))
    })
    const names = Array.from({ length: 20 }, (_, n) => `tenant ${n}`)
    const replies = await Promise.all(
      names.map((tenant) => peer.request("tools/call", { name: "run", arguments: { tenant } }))
    )
    expect([replies.map(textOf), order.slice(0, 2)]).toEqual([names, ["middleware", "around"]])
  })

  it("goes on after a cancel only once the handler has let go", async () => {
    const events = []
    let finish
    const items = [run(() => new Promise((resolve) => (finish = () => resolve(`${events.push("handler ends")}`))))]
    const peer = await open(eras[0], { items, around: transaction(events) })
    const id = peer.start("tools/call", { name: "run" })
    await eventually(() => finish)
    peer.send(cancel(id))
    await peer.request("ping")
    expect(events).toEqual(["begin"])
    finish()
    await peer.holds()
    expect(events).toEqual(["begin", "handler ends", "rollback AbortError"])
  })

  it.each([
    [{}, {}, ["begin", "commit"]],
    [{ replay: true }, {}, ["begin", "rollback AbortError", "begin", "commit"]],
    [{}, { task: true }, ["begin", "commit", "begin", "rollback AbortError", "begin", "commit"]]
  ])("ends each run that an ask stops, with %j and %j", async (options, more, expected) => {
    const events = []
    const items = [
      run(async (_, call) => JSON.stringify(await call.ask.form("a", { message: "?", schema: z.object({}) })), more)
    ]
    const peer = await open(
      eras[1],
      { ...options, items, around: transaction(events) },
      { services: Task.layer({ url: "memory:" }) }
    )
    expect([textOf(await peer.converse(() => accept({}))), events]).toEqual(["{}", expected])
  })

  it("stops a handler that it has not waited for", async () => {
    let signal
    const items = [
      run((_, call) => new Promise((_, reject) => (signal = call.signal).addEventListener("abort", reject)))
    ]
    const around = (next) => Promise.race([next(), Promise.reject(new Errors.ToolError({ message: "Too slow" }))])
    expect([textOf(await once({ items, around })), signal.aborted]).toEqual(["Too slow", true])
  })
})

it.each(["around", "middleware"])("%s can read a result, and cannot change it", async (option) => {
  const seen = []
  const items = [
    run(() => ({ n: 1 }), { output: z.object({ n: z.number() }) }),
    Resource.make("notes://a", { name: "a", execute: () => "text" }),
    Prompt.make("greet", { execute: () => "Hi" })
  ]
  const wrappers = {
    around: (next) => next().then((outcome) => (seen.push(outcome), outcome)),
    middleware: Effect.tap((outcome) => Effect.sync(() => seen.push(outcome)))
  }
  const peer = await open(eras[0], { items, [option]: wrappers[option] })
  const { result } = await peer.request("tools/call", { name: "run" })
  await peer.request("resources/read", { uri: "notes://a" })
  await peer.request("prompts/get", { name: "greet" })
  const [called, read, got] = seen
  expect([called.content, called.structuredContent, called.isError]).toEqual([result.content, { n: 1 }, false])
  expect([read.contents[0].text, got.messages[0].content.text]).toEqual(["text", "Hi"])
  expect(() => (called.content[0].text = "")).toThrow(TypeError)
})
