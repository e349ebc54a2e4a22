import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Sink from "effect/Sink"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { describe, expect, test } from "vitest"
import * as z from "zod"
import * as Auth from "../../../../src/Auth.ts"
import * as Call from "../../../../src/Call.ts"
import { ToolError } from "../../../../src/Errors.ts"
import * as Http from "../../../../src/Http.ts"
import * as Server from "../../../../src/Server.ts"
import * as Task from "../../../../src/Task.ts"
import * as Testing from "../../../../src/Testing.ts"
import * as Tool from "../../../../src/Tool.ts"
import { listen } from "../../../support/http.ts"
import { accept, eras } from "../../../support/peer.ts"
import { eventually, textOf } from "../../../support/wire.ts"
import { confirm, extension, noted, onHttp, onStdio, task, withoutTasks, yes } from "./client.ts"

const question = { message: "Go ahead?", schema: z.object({ ok: z.boolean() }) }

/** The same tool in both styles. Its text is what `before` first gave, its step's result, and its answer. */
const styles = {
  handler: (log) =>
    Tool.make("run", {
      task: { before: () => Effect.map(confirm("first"), (said) => ({ said, steps: log.length })) },
      handler: Effect.fnUntraced(function* (_, before) {
        const built = yield* noted(log, "build")
        return [before.said, before.steps, built, yield* confirm()].join()
      })
    }),
  execute: (log) =>
    Tool.make("run", {
      task: {
        before: async (_, call) => ({ said: `ok=${(await call.ask.form("first", question)).ok}`, steps: log.length })
      },
      execute: async (_, call, before) => {
        const built = await call.step("build", async () => log.push("build") && "build")
        return [before.said, before.steps, built, `ok=${(await call.ask.form("confirm", question)).ok}`].join()
      }
    })
}

describe.each(Object.entries(styles))("with %s", (_, toolFor) => {
  test("before asks in the call, and the task gets its result", async () => {
    const log = []
    const client = await onStdio({ items: [toolFor(log)] })
    const { resultType, requestState } = (await client.call("run")).result
    expect(resultType).toBe("input_required")
    const { taskId } = (await client.call("run", {}, { requestState, inputResponses: { first: yes } })).result
    await client.settled(taskId)
    await client.update(taskId, { confirm: yes })
    expect(await client.text(taskId)).toBe("ok=true,0,build,ok=true")
    expect(log).toEqual(["build"])
  })

  test.each(eras)("a client of %s without tasks gets the result from its call, and no step twice", async (revision) => {
    const log = []
    const peer = await withoutTasks(revision, { items: [toolFor(log)] })
    expect(textOf(await peer.converse(() => yes))).toBe("ok=true,0,build,ok=true")
    expect(log).toEqual(["build"])
  })
})

describe("a client without tasks", () => {
  const required = task("run", Effect.succeed("ran"), { task: { required: true } })
  const missing = { code: -32021, data: { requiredCapabilities: extension } }

  test.each(eras)("is refused a tool that requires them, in %s", async (revision) => {
    const peer = await withoutTasks(revision, { items: [required] })
    expect(peer.offers.extensions).toEqual(revision === "2026-07-28" ? extension.extensions : undefined)
    expect((await peer.request("tools/call", { name: "run" })).error).toMatchObject(missing)
  })

  test("is refused the methods and the notifications", async () => {
    const peer = await withoutTasks("2026-07-28", { items: [required] })
    for (const method of ["tasks/get", "tasks/update", "tasks/cancel"]) {
      expect((await peer.request(method, { taskId: "a" })).error).toMatchObject(missing)
    }
    expect((await peer.request("subscriptions/listen", { notifications: { taskIds: [] } })).error).toMatchObject(
      missing
    )
  })

  test("of a tool that is no task, under replay, carries 64 KiB of steps past an ask, and any amount if there is no ask", async () => {
    const carry = Tool.make("run", {
      handler: ({ bytes, ask }) =>
        Effect.andThen(
          Task.step("s", Schema.String, Effect.succeed("x".repeat(bytes - 3))),
          ask ? confirm() : Effect.succeed("done")
        )
    })
    const peer = await withoutTasks("2026-07-28", { items: [carry], replay: true })
    const call = (bytes, ask) => peer.converse(() => yes, "tools/call", { name: "run", arguments: { bytes, ask } })
    expect(textOf(await call(65_536, true))).toBe("ok=true")
    expect((await call(65_537, true)).error.message).toContain("requestState can carry (65536 bytes)")
    expect(textOf(await call(65_537, false))).toBe("done")
  })

  test("can bring back a stored state of format 1 that has steps", async () => {
    const requestState =
      "v1.OB76AMwMYDn2kkNKfzM7bFG0au8io7yQNIE9RTGmFiSkaLluu6TMCTt5Jib-inEnF9qacqLvGpiRXG62ZDinCqIMpBm1GCASBKtEXSNQ94a3aYLaZaAzAC6V-V80Qv97MxzuMQi0UI2dQ3DQXNsF5MOH3w"
    const peer = await withoutTasks("2026-07-28", {
      items: [task("build", noted([], "build"))],
      stateKeys: [new Uint8Array(32)]
    })
    expect(textOf(await peer.request("tools/call", { name: "build", requestState }))).toBe("stored")
  })

  test("can bring back the state of a call that asked before its tool was a task, and repeats no step", async () => {
    const log = []
    const handler = Effect.all([noted(log, "build"), confirm("a"), confirm("a"), confirm("b")])
    const serve = (more) =>
      withoutTasks("2026-07-28", { items: [task("run", handler, more)], replay: true, stateKeys: [new Uint8Array(32)] })
    const before = await serve({ task: false })
    let params = { name: "run" }
    for (const answer of [yes, accept({ ok: false })]) {
      const { inputRequests, requestState } = (await before.request("tools/call", params)).result
      params = { name: "run", requestState, inputResponses: { [Object.keys(inputRequests)[0]]: answer } }
    }
    const { result, asked } = await (await serve()).converse(() => yes, "tools/call", params)
    expect(result.content.map(({ text }) => text)).toEqual(["build", "ok=true", "ok=false", "ok=true"])
    expect([asked.length, log]).toEqual([1, ["build"]])
  })

  test("that is Testing's needs no layer, and can call any tool, under a test's clock too", async () => {
    const program = Server.make({ items: [required] }).pipe(
      Effect.flatMap((server) => Testing.connect(server)),
      Effect.flatMap((client) => client.call(required))
    )
    expect((await Effect.runPromise(Effect.provide(Effect.scoped(program), TestClock.layer()))).text).toBe("ran")
  })
})

describe("a step", () => {
  test("is stored through its schema, and may be tried again if it fails", async () => {
    let tries = 0
    const flaky = Effect.suspend(() => (++tries < 3 ? Effect.fail("not yet") : Effect.succeed(new Date(5))))
    const dated = Effect.tap(Effect.retry(Task.step("date", Schema.Date, flaky), { times: 2 }), () => confirm())
    const client = await onStdio({
      items: [
        task(
          "run",
          Effect.map(dated, (date) => `${date.getTime()}`)
        )
      ]
    })
    const { taskId } = await client.run("run")
    await client.update(taskId, { confirm: yes })
    expect([await client.text(taskId), tries]).toEqual(["5", 3])
  })

  test("beside an ask finishes before the run is suspended", async () => {
    const log = []
    const both = Effect.all([confirm(), noted(log, "slow", Effect.sleep(50))], { concurrency: 2 })
    const client = await onStdio({ items: [task("run", both)] })
    const { taskId } = await client.run("run")
    await client.update(taskId, { confirm: yes })
    expect([(await client.settled(taskId)).status, log]).toEqual(["completed", ["slow"]])
  })

  test.each([
    ["is used twice", { handler: () => Effect.andThen(noted([], "a"), noted([], "a")) }],
    ["during a step", { handler: () => noted([], "a", confirm()) }],
    ["during a step", { execute: (_, call) => call.step("a", () => call.ask.form("b", question)) }],
    ["cannot hold a value of the type Set", { execute: (_, call) => call.step("a", () => new Set([1])) }],
    ["cannot hold a value of the type Map", { execute: (_, call) => call.step("a", () => [{ byId: new Map() }]) }],
    ["cannot hold NaN", { execute: (_, call) => call.step("a", () => ({ mean: Number.NaN })) }],
    ["use call.step", { execute: async () => noted([], "a") }]
  ])("that is misused fails its task, and the log says %j", async (advice, options) => {
    const client = await onStdio({ items: [Tool.make("run", { task: true, ...options })] })
    expect((await client.run("run")).error.message).toMatch(/^Internal error/)
    expect(client.logs.join()).toContain(advice)
  })

  test("of execute is aborted by a cancel, and keeps its slot until its promise settles", async () => {
    let signal, finish
    const held = Tool.make("held", {
      task: true,
      execute: (_, call) =>
        call.step("wait", () => new Promise((resolve) => ([signal, finish] = [call.signal, resolve])))
    })
    const client = await onStdio(
      { items: [held, task("quick", Effect.succeed("done"))] },
      { url: "memory:", maxRunning: 1 }
    )
    const taskId = await client.start("held")
    await eventually(() => signal)
    await client.cancel(taskId)
    await eventually(() => signal.aborted)
    const next = await client.start("quick")
    await new Promise((resolve) => setTimeout(resolve, 200))
    expect((await client.get(next)).result.status).toBe("working")
    finish()
    expect(await client.text(next)).toBe("done")
  })
})

describe("without Task.layer", () => {
  const items = [task("run", Effect.succeed("ran"))]
  const message = "A tool with the option task needs Task.layer"

  test.each([
    ["with no layer", Http.run({ items, port: 0 })],
    ["with the layer beside it", Layer.merge(Http.run({ items, port: 0 }), Task.layer({ url: "memory:" }))]
  ])("a server does not start %s", async (_, layer) => {
    await expect(Effect.runPromise(Effect.scoped(Layer.build(layer)))).rejects.toThrow(message)
  })

  test("a server serves no transport of the application's own", async () => {
    const serving = Effect.flatMap(Server.make({ items }), ({ serve }) =>
      serve({ input: Stream.empty, output: Sink.drain })
    )
    await expect(Effect.runPromise(Effect.scoped(serving))).rejects.toThrow(message)
  })

  test("a task cannot be registered later", async () => {
    const { server, runtime } = await listen({ listChanged: true })
    await expect(runtime.runPromise(Effect.scoped(server.registry.register(items[0])))).rejects.toThrow(message)
  })
})

describe("call.id and call.task", () => {
  const noting = (seen) => (run) => Call.Call.use(({ id, task }) => (seen.push({ id, task }), run))

  test("tell a call from the runs of its task, which keep its id", async () => {
    const seen = []
    const client = await onStdio({ items: [task("run", confirm())], middleware: noting(seen) })
    const { taskId } = await client.run("run")
    await client.update(taskId, { confirm: yes })
    await client.settled(taskId)
    await client.start("run")
    const [{ id }] = seen
    expect(seen.slice(0, 3)).toEqual([{ id }, ...[1, 2].map((run) => ({ id, task: { id: taskId, run } }))])
    expect(new Set([id, taskId, seen[3].id]).size).toBe(3)
  })

  test("are the same in each round of a call under replay", async () => {
    const seen = []
    const items = [task("run", confirm(), { task: false })]
    const peer = await withoutTasks("2026-07-28", { items, replay: true, middleware: noting(seen) })
    for (const _ of [1, 2]) await peer.converse(() => yes)
    const ids = seen.map(({ id }) => id)
    expect(ids).toEqual([ids[0], ids[0], ids[2], ids[2]])
    expect(ids[0]).not.toBe(ids[2])
  })
})

test("middleware that fails the call after its tool has accepted it leaves no task", async () => {
  for (const failure of [new ToolError({ message: "No" }), new Error("rolled back")]) {
    const middleware = (run) => Effect.andThen(run, Effect.fail(failure))
    const client = await onStdio({ items: [task("run", Effect.succeed("ran"))], middleware })
    expect((await client.call("run")).result?.taskId).toBeUndefined()
    expect(await client.tasks(({ list }) => list())).toEqual([])
  }
})

test("middleware that gives a task the outcome of its call fails it, and the log says why", async () => {
  let cached
  const middleware = (run) => (cached ? Effect.succeed(cached) : Effect.map(run, (outcome) => (cached = outcome)))
  const client = await onStdio({ items: [task("run", Effect.succeed("ran"))], middleware })
  expect((await client.run("run")).status).toBe("failed")
  expect(client.logs.join()).toContain("do not cache such a tool")
})

test("the schema, visible and the rate limit apply before a task is made", async () => {
  const done = Effect.succeed("done")
  const items = [
    task("typed", done, { input: Schema.Struct({ count: Schema.Int }) }),
    task("hidden", done, { visible: Effect.succeed(false) }),
    task("rare", confirm(), { rateLimit: { limit: 1, window: "1 hour" } })
  ]
  const client = await onStdio({ items })
  expect((await client.call("typed")).result).toMatchObject({ resultType: "complete", isError: true })
  expect((await client.call("hidden")).error.message).toContain("Unknown tool")
  const { taskId } = await client.run("rare")
  expect((await client.call("rare")).error.code).toBe(-31001)
  await client.update(taskId, { confirm: yes })
  expect(await client.text(taskId)).toBe("ok=true")
})

test("a run has the server's services, and middleware around it", async () => {
  const [Site, User] = [Context.Service("Site"), Context.Service("User")]
  const middleware = (run) => Effect.provideService(run, User, "ada")
  const client = await onStdio(
    { items: [task("run", Effect.all([Site, User]))], middleware },
    undefined,
    Layer.succeed(Site, "here")
  )
  expect((await client.run("run")).result.content.map(({ text }) => text)).toEqual(["here", "ada"])
})

test("a run knows its caller, and each request about it needs the tool's scopes", async () => {
  const auth = Auth.make({
    authorizationServers: ["https://example.com"],
    verify: (token) => Effect.succeed({ caller: "ada", scopes: [token.value] })
  })
  const whoami = task(
    "whoami",
    Call.Call.use(({ caller, auth }) => Effect.succeed(`${caller} ${auth.scopes.join()}`)),
    { scopes: ["write"] }
  )
  const { as } = await onHttp({ items: [whoami], auth })
  const [writer, reader] = ["write", "read"].map((scope) => as(undefined, { authorization: `Bearer ${scope}` }))
  const taskId = await writer.start("whoami")
  expect(await writer.text(taskId)).toBe("ada write")
  for (const reply of [await reader.call("whoami"), await reader.get(taskId), await reader.cancel(taskId)]) {
    expect(reply.error.code).toBe(-31004)
  }
  expect((await (await reader.watch([taskId])).take()).params.notifications).toEqual({ taskIds: [] })
})

test.each([
  ["yes", {}, "run.task must be true, or an object"],
  [{ tll: 5 }, {}, "run.task.tll is not one of ttl, wait, required, before"],
  [{ ttl: "soon" }, {}, "run.task.ttl must be a positive"],
  [{ wait: "soon" }, {}, "run.task.wait must be a positive"],
  [{ ttl: "366 days" }, {}, "run.task.ttl must be at most 365 days"],
  [{ ttl: "365 days" }, { url: "mysql://a:hunter2@b" }, "Task.url must look like"],
  [true, { prefix: "a; b" }, "Task.prefix must be"],
  [true, { maxSteps: -1 }, "Task.maxSteps must be a positive"],
  [true, { url: undefined }, "Task.layer needs a url, or a SqlClient"]
])("task: %j with %j is refused at the start", async (option, settings, message) => {
  const starting = onStdio({ items: [task("run", Effect.void, { task: option })] }, { url: "memory:", ...settings })
  await expect(starting).rejects.toThrow(message)
})
