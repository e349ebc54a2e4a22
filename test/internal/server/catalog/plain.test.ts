import { AsyncLocalStorage } from "node:async_hooks"
import { setTimeout as sleep } from "node:timers/promises"
import * as Effect from "effect/Effect"
import { describe, expect, test } from "vitest"
import * as z from "zod"
import * as Ask from "../../../../src/Ask.ts"
import * as Call from "../../../../src/Call.ts"
import * as Content from "../../../../src/Content.ts"
import { Declined, ResourceNotFound, ToolError } from "../../../../src/Errors.ts"
import * as Http from "../../../../src/Http.ts"
import * as Prompt from "../../../../src/Prompt.ts"
import * as Resource from "../../../../src/Resource.ts"
import * as Server from "../../../../src/Server.ts"
import * as Tool from "../../../../src/Tool.ts"
import { mirrorsOf } from "../../../support/http.ts"
import { accept, eras, open } from "../../../support/peer.ts"
import { eventually, request, stateless } from "../../../support/wire.ts"

const text = (value) => [{ type: "text", text: value }]
const serve = (revision, execute, more = {}, options = {}) =>
  open(revision, { items: [Tool.make("run", { ...more, execute })], ...options })
const run = (peer, params = {}) => peer.request("tools/call", { name: "run", ...params })
const cancel = (peer, requestId) =>
  peer.send({ jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId } })
const question = { message: "Sure?", schema: z.object({ ok: z.boolean() }) }
const image = { type: "image", data: "AA==", mimeType: "image/png" }

describe("what execute gives", () => {
  const both = (work) => [work, async () => work()]

  test.each([
    ["a text", () => "hi", { content: text("hi") }],
    ["nothing", () => {}, { content: [] }],
    ["a block", () => Content.image(image), { content: [image] }],
    ["Tool.result", () => Tool.result({ content: "no", isError: true }), { content: text("no"), isError: true }],
    [
      "the SDK's result",
      () => ({ content: [image, ...text("a")], structuredContent: { a: 1 }, isError: true, _meta: { b: 2 } }),
      { content: [image, ...text("a")], structuredContent: { a: 1 }, isError: true, _meta: { b: 2 } }
    ],
    [
      "a thrown ToolError",
      () => {
        throw new ToolError({ message: "Out of stock" })
      },
      { content: text("Out of stock"), isError: true }
    ]
  ])("%s is a result", async (_, work, result) => {
    for (const execute of both(work)) expect((await run(await serve("2025-11-25", execute))).result).toEqual(result)
  })

  test("with an output schema, a field named content is data", async () => {
    const peer = await serve("2025-11-25", async () => ({ content: ["a"] }), {
      output: z.object({ content: z.array(z.string()) })
    })
    expect((await run(peer)).result.structuredContent).toEqual({ content: ["a"] })
  })

  test.each([
    [
      "any other error",
      () => {
        throw new Error("password=hunter2")
      },
      "hunter2"
    ],
    ["an Effect", () => Effect.succeed("hi"), "execute returned an Effect"],
    ["a ToolError that is returned", () => new ToolError({ message: "no" }), "throw it"],
    ["a block of no known type", () => ({ content: [{ type: "txt" }] }), "Expected a string or a block"],
    ["an awaited Ask.form", async () => Promise.resolve(Ask.form("a", question)), "use call.ask.form"],
    ["data that has content", () => ({ id: 1, content: [] }), "give the tool an `output` schema"],
    ["an awaited Call.Call", async () => Promise.resolve(Call.Call), "last parameter of execute"],
    ["an awaited Call.progress", async () => Promise.resolve(Call.progress(1)), "use call.progress"]
  ])("%s is an internal error, with its cause in the log", async (_, work, logged) => {
    for (const execute of both(work)) {
      const peer = await serve("2025-11-25", execute)
      expect((await run(peer)).error).toEqual({
        code: -32603,
        message: expect.stringMatching(/^Internal error \(reference \w+\)$/)
      })
      expect(peer.logs.join()).toContain(logged)
    }
  })
})

describe.each(eras)("in %s", (revision) => {
  test("call has the fields of Call, and sends progress and logs", async () => {
    const execute = async ({ n }, { progress, log, name, arguments: sent, can, signal }) => {
      await progress(1, { total: 2, message: "Half" })
      await log("error", "Careful")
      return JSON.stringify([n, name, sent, can.form, signal.aborted])
    }
    const peer = await serve(revision, execute, { input: z.object({ n: z.number() }) }, { logging: true })
    const _meta = { progressToken: "p", "io.modelcontextprotocol/logLevel": "info" }
    const { result } = await run(peer, { arguments: { n: "1" }, _meta })
    expect(JSON.parse(result.content[0].text)).toEqual([1, "run", { n: "1" }, true, false])
    expect(await peer.heard("notifications/progress")).toEqual([
      { progressToken: "p", progress: 1, total: 2, message: "Half" }
    ])
    expect(await peer.heard("notifications/message")).toEqual([{ level: "error", data: "Careful" }])
  })

  test.each([false, true])("an ask gives its answer, and runs finally once (replay: %s)", async (replay) => {
    const seen = []
    const execute = async (_, call) => {
      call.signal.addEventListener("abort", () => seen.push(call.interruption))
      try {
        const [first, second] = await Promise.all([call.ask.form("a", question), call.ask.roots("b")])
        return `${first.ok} ${second[0].uri}`
      } catch {
        return "caught"
      } finally {
        seen.push("finally")
      }
    }
    const peer = await serve(revision, execute, { replay })
    const { result } = await peer.converse((_, method) =>
      method === "roots/list" ? { roots: [{ uri: "file:///a" }] } : accept({ ok: true })
    )
    expect(result.content).toEqual(text("true file:///a"))
    expect(seen).toEqual(replay && revision === "2026-07-28" ? ["suspended", "finally"] : ["finally"])
    await peer.holds()
  })

  test("a declined ask rejects, even if it is awaited only later", async () => {
    const peer = await serve(revision, async (_, call) => {
      const asked = call.ask.form("a", question)
      await sleep(20)
      return asked.then(
        () => "answered",
        (error) => String(error instanceof Declined)
      )
    })
    expect((await peer.converse(() => ({ action: "decline" }))).result.content).toEqual(text("true"))
  })

  test("a cancel aborts the signal, and the slot is held until the promise settles", async () => {
    const calls = []
    const execute = (_, { signal }) => new Promise((resolve, reject) => calls.push({ signal, resolve, reject }))
    const peer = await serve(revision, execute, {}, { limits: { maxConcurrentRequests: 1 } })
    const first = peer.start("tools/call", { name: "run" })
    const second = run(peer)
    await peer.holds({ running: 1, waiting: 1 })
    cancel(peer, first)
    await eventually(() => calls[0].signal.aborted)
    await peer.request("server/discover")
    expect(calls).toHaveLength(1)
    calls[0].reject(calls[0].signal.reason)
    await eventually(() => calls.length === 2)
    calls[1].resolve("next")
    expect((await second).result.content).toEqual(text("next"))
    expect([calls[1].signal.aborted, peer.logs]).toEqual([false, []])
  })

  test("a cancelled call that asks on and on is refused 64 times, and then frees its slot", async () => {
    let refusals = 0
    const peer = await serve(revision, async (_, call) => {
      await new Promise((resolve) => call.signal.addEventListener("abort", resolve))
      for (;;) await call.ask.form("a", question).catch(() => refusals++)
    })
    const id = peer.start("tools/call", { name: "run" })
    await peer.holds({ running: 1 })
    cancel(peer, id)
    await peer.holds()
    expect(refusals).toBe(64)
  })

  const locking = (wait) => {
    const seen = []
    const execute = async (_, call) => {
      try {
        return await wait(call)
      } catch (error) {
        seen.push(error.name)
        throw error
      } finally {
        seen.push("released")
      }
    }
    return { seen, execute }
  }

  test.each([
    ["times out", { limits: { requestTimeout: 200 } }, () => {}],
    ["loses its client", {}, (peer) => peer.runtime.dispose()]
  ])("finally runs around an ask whose call %s", async (_, options, end) => {
    const { seen, execute } = locking((call) => call.ask.form("a", question))
    const peer = await serve(revision, execute, {}, options)
    peer.start("tools/call", { name: "run" })
    await peer.holds({ asking: 1 })
    await end(peer)
    await peer.holds()
    expect([seen, peer.logs]).toEqual([["AbortError", "released"], []])
  })

  test("finally runs around a step that times out, whose work keeps the slot until it ends", async () => {
    let finish
    const { seen, execute } = locking((call) => call.step("slow", () => new Promise((resolve) => (finish = resolve))))
    const peer = await serve(revision, execute, { timeout: 10 })
    expect((await run(peer)).error.code).toBe(-31002)
    await eventually(() => seen.length === 2)
    expect(seen).toEqual(["AbortError", "released"])
    await peer.holds({ running: 1 })
    finish()
    await peer.holds()
  })

  test("finally runs around an ask that has lost a race", async () => {
    const { seen, execute } = locking((call) => call.ask.form("a", question))
    const peer = await serve(revision, (_, call) => Promise.race([execute(_, call), Promise.resolve("first")]))
    expect((await run(peer)).result.content).toEqual(text("first"))
    await eventually(() => seen.length === 2)
    await peer.holds()
  })

  test("resources, prompts, visible, list and complete may be plain or async", async () => {
    const items = [
      Resource.make("notes://all", { name: "all", execute: (call) => call.method }),
      Resource.make("notes://secret", { name: "secret", visible: async () => undefined, execute: () => "secret" }),
      Resource.template("note://{id}", {
        name: "note",
        list: async (call) => [{ uri: "note://1", name: call.method }],
        complete: { id: async (value) => [`${value}1`] },
        execute: async ({ id }, call) => {
          if (id !== "1") throw new ResourceNotFound({ uri: call.name })
          return "one"
        }
      }),
      Prompt.make("greet", {
        visible: (call) => call.can.form,
        input: z.object({ to: z.string() }),
        execute: async ({ to }) => `Hi ${to}`
      })
    ]
    const peer = await open(revision, { items })
    const resultOf = async (...args) => (await peer.request(...args)).result
    expect((await resultOf("resources/list")).resources.map(({ name }) => name)).toEqual(["all", "resources/list"])
    expect((await resultOf("resources/read", { uri: "notes://all" })).contents[0].text).toBe("resources/read")
    expect((await resultOf("resources/read", { uri: "note://1" })).contents[0].text).toBe("one")
    for (const uri of ["note://2", "notes://secret"]) {
      expect((await peer.request("resources/read", { uri })).error.message).toBe("Resource not found")
    }
    const completing = { ref: { type: "ref/resource", uri: "note://{id}" }, argument: { name: "id", value: "a" } }
    expect((await resultOf("completion/complete", completing)).completion.values).toEqual(["a1"])
    expect((await resultOf("prompts/get", { name: "greet", arguments: { to: "Ada" } })).messages[0].content.text).toBe(
      "Hi Ada"
    )
  })
})

test("a cancel during an ask rejects it, and withdraws its question", async () => {
  let settled = false
  const peer = await serve("2025-11-25", (_, call) => call.ask.form("a", question).finally(() => (settled = true)))
  const id = peer.start("tools/call", { name: "run" })
  await peer.question()
  cancel(peer, id)
  await peer.holds()
  expect([settled, await peer.heard("notifications/cancelled")]).toEqual([true, [expect.anything()]])
})

test("a timeout answers at once, and aborts the signal", async () => {
  const peer = await serve("2025-11-25", (_, { signal }) => sleep(60_000, "late", { signal }), { timeout: 10 })
  expect((await run(peer)).error.code).toBe(-31002)
  await peer.holds()
})

test("a visible that returns an Effect hides nothing by accident", async () => {
  const peer = await serve("2025-11-25", () => "secret", { visible: () => Effect.succeed(false) })
  expect((await run(peer)).error.code).toBe(-32603)
  expect(peer.logs.join()).toContain("visible returned an Effect")
})

test("an async handler gets a warning at start, and an item needs exactly one of the two", async () => {
  const peer = await open("2025-11-25", { items: [Tool.make("run", { handler: async () => "hi" })] })
  expect(peer.logs).toEqual(["The handler of run is async, but must give an Effect. Rename it to execute"])
  const make = (options) => Effect.runPromise(Server.make({ items: [Tool.make("run", options)] }))
  await expect(make({})).rejects.toThrow("needs a handler, or execute")
  await expect(make({ execute: () => "", handler: () => Effect.succeed("") })).rejects.toThrow("keep one")
})

test("each of many waiting calls keeps its own tenant across its awaits", async () => {
  const tenants = new AsyncLocalStorage()
  const execute = async (_, call) => {
    await sleep(1)
    await call.progress(1)
    return tenants.getStore()
  }
  const { handler, dispose } = Http.toWebHandler({ items: [Tool.make("run", { concurrency: 2, execute })] })
  const message = request(1, "tools/call", { name: "run" })
  const init = { method: "POST", headers: mirrorsOf(message), body: new Blob([JSON.stringify(stateless(message))]) }
  const names = Array.from({ length: 12 }, (_, index) => `tenant ${index}`)
  const replies = await Promise.all(
    names.map((name) =>
      tenants.run(name, async () => (await handler(new Request("http://localhost/mcp", init))).json())
    )
  )
  expect(replies.map(({ result }) => result.content[0].text)).toEqual(names)
  await dispose()
})
