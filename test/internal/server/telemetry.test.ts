import { describe, expect, it } from "@effect/vitest"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Metric from "effect/Metric"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as TestClock from "effect/testing/TestClock"
import * as Tracer from "effect/Tracer"
import { Ask, Errors, Prompt, Resource, Server, Tool } from "../../../src/index.ts"
import { digest } from "../../../src/internal/base/platform.ts"
import * as OpenApi from "../../../src/OpenApi.ts"
import * as Testing from "../../../src/Testing.ts"
import { listen, openSession, openSse, postStateless } from "../../support/http.ts"
import { captureLogs } from "../../support/memory.ts"
import * as Api from "../../support/restApi.ts"
import { call, initialize } from "../../support/wire.ts"

const tool = (name, effect = Effect.succeed("")) => Tool.make(name, { handler: () => effect })
const items = [
  tool("ok"),
  tool("sorry", Effect.fail(new Errors.ToolError({ message: "Sorry" }))),
  tool("crash", Effect.die(new Error("hunter2"))),
  tool("asks", Effect.as(Ask.roots("roots"), "")),
  tool("hangs", Effect.never),
  Prompt.make("greet", { handler: () => Effect.succeed("") }),
  Resource.template("notes://{id}", { name: "note", handler: () => Effect.succeed("") })
]

const recording = (spans) => Tracer.make({ span: (fields) => spans[spans.push(new Tracer.NativeSpan(fields)) - 1] })

/** A client of a server with a tracer and a metric registry of its own. */
const observed = (options = {}) => {
  const spans = []
  const registry = new Map()
  const series = (id) =>
    Metric.snapshot.pipe(
      Effect.map((all) => all.filter((metric) => metric.id === id)),
      Effect.provideService(Metric.MetricRegistry, registry)
    )
  return Effect.flatMap(Server.make({ items, ...options }), Testing.connect).pipe(
    Effect.map((client) => ({ client, spans, series })),
    Effect.provideService(Metric.MetricRegistry, registry),
    Effect.provide(captureLogs([])),
    Effect.withTracer(recording(spans))
  )
}
const attributesOf = (span) => Object.fromEntries(span.attributes)
const OtelTraceState = Context.Service("@effect/opentelemetry/Tracer/OtelTraceState")
const stateOf = ({ parent }) =>
  Option.isSome(parent) ? Context.getOrUndefined(parent.value.annotations, OtelTraceState) : undefined

describe("a span", () => {
  it.effect("is not made without a tracer", () =>
    Effect.gen(function* () {
      const current = Effect.match(Effect.currentSpan, { onSuccess: ({ name }) => name, onFailure: () => "none" })
      const client = yield* Testing.connect(yield* Server.make({ items: [tool("t", current)] }))
      expect((yield* client.call("t")).text).toBe("none")
      expect((yield* (yield* observed({ items: [tool("t", current)] })).client.call("t")).text).toBe("tools/call t")
    })
  )

  it.effect("is named by the method and a registered name, never by the peer's text", () =>
    Effect.gen(function* () {
      const { client, spans } = yield* observed()
      const long = "x".repeat(5000)
      const requests = [
        client.call("ok"),
        client.get("greet"),
        client.read(`notes://${long}`),
        client.call(long),
        client.request(long)
      ]
      for (const request of requests) yield* Effect.ignore(request)
      expect(spans.map(({ name }) => name)).toEqual([
        "tools/call ok",
        "prompts/get greet",
        "resources/read",
        "tools/call",
        "_OTHER"
      ])
      expect(attributesOf(spans[0])).toEqual({
        "mcp.method.name": "tools/call",
        "mcp.protocol.version": "2026-07-28",
        "gen_ai.tool.name": "ok",
        "gen_ai.operation.name": "execute_tool",
        "jsonrpc.request.id": "1",
        "network.transport": "pipe"
      })
      expect(attributesOf(spans[2])["mcp.resource.uri"]).toHaveLength(512)
    })
  )

  const [traceId, spanId] = ["1a".repeat(16), "2b".repeat(8)]
  it.effect.each([
    [`00-${traceId}-${spanId}-01`, { traceId, spanId, sampled: true }],
    [`00-${traceId}-${spanId}-00`, { traceId, spanId, sampled: false }],
    ["junk", undefined],
    [7, undefined]
  ])("continues a valid traceparent only: %j", ([traceparent, parent]) =>
    Effect.gen(function* () {
      const { client, spans } = yield* observed()
      yield* client.call("ok", {}, { _meta: { traceparent } })
      expect({ parent: Option.getOrUndefined(spans[0].parent) }).toMatchObject({ parent })
    })
  )

  it.effect.each([
    ["ok", "Success", undefined, undefined],
    ["sorry", "Failure", "tool_error", undefined],
    ["crash", "Failure", "-32603", "-32603"],
    ["unknown", "Failure", "-32602", "-32602"],
    ["asks", "Success", undefined, undefined]
  ])("says how the call ended, and no more: %j", ([name, status, type, code]) =>
    Effect.gen(function* () {
      const { client, spans } = yield* observed()
      yield* Effect.ignore(client.call(name, {}, { answers: { roots: [] } }))
      const [
        {
          attributes,
          status: { exit }
        }
      ] = spans
      expect([exit._tag, attributes.get("error.type"), attributes.get("rpc.response.status_code")]).toEqual([
        status,
        type,
        code
      ])
      expect(exit._tag === "Failure" ? Cause.pretty(exit.cause) : JSON.stringify(exit)).not.toMatch(
        /hunter2|Sorry|content/
      )
    })
  )

  it.effect("ends when its request is cancelled", () =>
    Effect.gen(function* () {
      const started = Deferred.makeUnsafe()
      const { client, spans } = yield* observed({
        items: [tool("t", Effect.andThen(Deferred.succeed(started, 0), Effect.never))]
      })
      const fiber = yield* Effect.forkChild(client.call("t"))
      yield* Deferred.await(started)
      yield* Fiber.interrupt(fiber)
      yield* Effect.ignore(client.call("unknown"))
      expect([spans[0].status._tag, spans[0].attributes.get("error.type")]).toEqual(["Ended", "cancelled"])
      expect(Cause.squash(spans[0].status.exit.cause)).toBe("cancelled")
    })
  )

  it.effect("has the error that the client was told, though its handler goes on to succeed", () =>
    Effect.gen(function* () {
      const [started, release] = [Deferred.makeUnsafe(), Deferred.makeUnsafe()]
      const stubborn = Effect.andThen(Deferred.succeed(started, 0), Deferred.await(release))
      const { client, spans, series } = yield* observed({
        items: [Tool.make("t", { timeout: 1000, handler: () => Effect.uninterruptible(stubborn) })]
      })
      const fiber = yield* Effect.forkChild(Effect.ignore(client.call("t")))
      yield* Deferred.await(started)
      yield* TestClock.adjust(1000)
      yield* Fiber.join(fiber)
      yield* Deferred.succeed(release, "done")
      yield* Effect.repeat(Effect.yieldNow, { until: () => spans[0].status._tag === "Ended" })
      const [{ attributes }] = yield* series("mcp.server.operation.duration")
      expect([spans[0].attributes.get("error.type"), attributes["error.type"]]).toEqual(["-31002", "-31002"])
    })
  )

  const traceparent = `00-${traceId}-${spanId}-01`
  const members = (count) => Array.from({ length: count }, (_, index) => `k${index}=v`).join(",")
  const longest = `a=${"x".repeat(254)},b=${"y".repeat(253)}`
  it.effect.each(
    [
      ["two members", traceparent, "one=1,t@two=a b", "one=1,t@two=a b"],
      ["spaces and empty members", traceparent, " a=1 ,,\tb=2", "a=1,b=2"],
      ["malformed and repeated members", traceparent, "a=1,B=2,c=\nx,d,e=1=2,a=3", "a=1"],
      ["32 members", traceparent, members(32), members(32)],
      ["33 members", traceparent, members(33), members(32)],
      ["512 characters", traceparent, longest, longest],
      ["512 characters and another member", traceparent, `${longest},c=1`, longest],
      ["513 characters", traceparent, `${longest}y`, longest.split(",")[0]],
      ["one long member", traceparent, `a=${"x".repeat(5000)}`, undefined],
      ["no text", traceparent, { a: 1 }, undefined],
      ["no valid parent", "junk", "a=1", undefined]
    ].map(([name, parent, given, kept]) => ({ name, parent, given, kept }))
  )("keeps what is valid of a tracestate with $name", ({ parent, given, kept }) =>
    Effect.gen(function* () {
      const { client, spans } = yield* observed()
      yield* client.call("ok", {}, { _meta: { traceparent: parent, tracestate: given } })
      expect([spans[0].attributes.get("w3c.tracestate"), stateOf(spans[0])?.serialize()]).toEqual([kept, kept])
    })
  )

  it.effect("has a trace state that an OpenTelemetry sampler can read and change", () =>
    Effect.gen(function* () {
      const { client, spans } = yield* observed()
      yield* client.call("ok", {}, { _meta: { traceparent, tracestate: "a=1,b=2" } })
      const state = stateOf(spans[0])
      expect([state.set("b", "3").serialize(), state.unset("a").serialize()]).toEqual(["b=3,a=1", "b=2"])
      expect([state.get("b"), state.get("c")]).toEqual(["2", undefined])
    })
  )

  it.effect("links the span in context when the client names another parent", () =>
    Effect.gen(function* () {
      const ambient = Tracer.externalSpan({ traceId: "3c".repeat(16), spanId: "4d".repeat(8) })
      const { client, spans } = yield* Effect.withParentSpan(observed(), ambient)
      yield* client.call("ok", {}, { _meta: { traceparent } })
      yield* client.call("ok")
      expect(spans.map(({ parent, links }) => [parent.value.spanId, links.map(({ span }) => span.spanId)])).toEqual([
        [spanId, [ambient.spanId]],
        [ambient.spanId, []]
      ])
    })
  )

  it("has a digest of its anonymous HTTP session's id, and never one that a header only claims", async () => {
    const spans = []
    const { root } = await listen({ items }, Layer.succeed(Tracer.Tracer, recording(spans)))
    const claimed = { "mcp-session-id": "claimed" }
    const session = await openSession(root)
    await session.ask(call(1, "ok"))
    const sse = await openSse(root, claimed)
    await sse.post(initialize("2024-11-05"))
    await postStateless(root, call(1, "ok"), { headers: claimed })
    const ours = spans.map(attributesOf).filter((attributes) => "mcp.method.name" in attributes)
    expect(ours.map((attributes) => [attributes["network.protocol.name"], attributes["mcp.session.id"]])).toEqual([
      ["http", digest(session.id)],
      ["http", digest(session.id)],
      ["http", digest(new URL(sse.endpoint).searchParams.get("sessionId"))],
      ["http", undefined]
    ])
  })

  it("has the id itself of a known caller's session", async () => {
    const spans = []
    const caller = Effect.succeed("ada")
    const { root } = await listen({ items, caller }, Layer.succeed(Tracer.Tracer, recording(spans)))
    const { id } = await openSession(root)
    expect(spans.map(attributesOf).flatMap((attributes) => attributes["mcp.session.id"] ?? [])).toEqual([id])
  })
})

describe("metrics", () => {
  const counts = (series) =>
    series.map(({ attributes, state }) => [Object.values(attributes).join(" "), state.count ?? state.value])

  it.effect("count by method, name and outcome, whatever a peer makes up", () =>
    Effect.gen(function* () {
      const { client, series } = yield* observed()
      for (const name of ["ok", "ok", "sorry", "crash", "a", "b"]) yield* Effect.ignore(client.call(name))
      for (const method of ["a", "b"]) yield* Effect.ignore(client.request(method))
      for (const uri of ["notes://a", "notes://b"]) yield* client.read(uri)
      expect(counts(yield* series("mcp.server.operation.duration"))).toEqual([
        ["tools/call ok s", 2],
        ["tools/call sorry tool_error s", 1],
        ["tools/call crash -32603 -32603 s", 1],
        ["tools/call -32602 -32602 s", 2],
        ["_OTHER -32601 -32601 s", 2],
        ["resources/read s", 2]
      ])
      expect(counts(yield* series("mcp.server.refusals"))).toEqual([
        ["Internal", 1],
        ["InvalidParams", 2],
        ["MethodNotFound", 2]
      ])
    })
  )

  it.effect("have series for 1,024 names, and one for the rest", () =>
    Effect.gen(function* () {
      const tools = Array.from({ length: 1027 }, (_, index) => tool(`t${index}`))
      const { client, series } = yield* observed({ items: tools })
      for (const { name } of tools) yield* client.call(name)
      const all = counts(yield* series("mcp.server.operation.duration"))
      expect(all.slice(1023)).toEqual([
        ["tools/call t1023 s", 1],
        ["tools/call _OTHER s", 3]
      ])
    })
  )

  it.effect("show what is running and waiting, and return to zero", () =>
    Effect.gen(function* () {
      const { client, series } = yield* observed({ limits: { maxConcurrentRequests: 2 } })
      const active = Effect.map(series("mcp.server.requests.active"), (all) => Object.fromEntries(counts(all)))
      const fibers = yield* Effect.forEach([1, 2, 3], () =>
        Effect.forkChild(client.call("hangs"), { startImmediately: true })
      )
      yield* Effect.repeat(Effect.andThen(Effect.yieldNow, active), { until: ({ running }) => running === 2 })
      expect(yield* active).toEqual({ running: 2, waiting: 1, asking: 0, listening: 0 })
      yield* Fiber.interruptAll(fibers)
      yield* client.call("ok")
      expect(yield* active).toEqual({ running: 0, waiting: 0, asking: 0, listening: 0 })
    })
  )
})

it.live("a paged success, and a task that has one, count as successes", () =>
  Effect.gen(function* () {
    const long = {
      paging: { pageBytes: 2048 },
      output: Schema.Struct({ text: Schema.String }),
      execute: () => ({ text: "word ".repeat(2000) })
    }
    const { client, series, spans } = yield* observed({
      items: [Tool.make("long", long), Tool.make("job", { ...long, task: true })]
    })
    for (const name of ["long", "job"]) expect((yield* client.call(name)).isError).toBe(true)
    const measured = [
      ...(yield* series("mcp.server.operation.duration")),
      ...(yield* series("mcp.server.task.duration"))
    ]
    const ofTools = measured.map(({ attributes }) => attributes).filter((labels) => "gen_ai.tool.name" in labels)
    expect(ofTools.map((labels) => labels["error.type"])).toEqual([undefined, undefined, undefined])
    expect(spans.filter((span) => span.attributes.has("error.type"))).toEqual([])
  })
)

describe("trace context goes on to an API", () => {
  const _meta = { traceparent: `00-${"1a".repeat(16)}-${"2b".repeat(8)}-01`, tracestate: "a=1,bad\r\nkey=2" }
  const headersFor = async (services, meta = _meta) => {
    const api = await Api.listen()
    const client = await Testing.start(
      { items: [OpenApi.tools(Api.documentOf({ run: {} }), { baseUrl: api.baseUrl })] },
      services
    )
    await client.call("run", {}, { _meta: meta }).finally(client.close)
    const { traceparent, tracestate } = api.seen[0].headers
    return { traceparent, tracestate }
  }

  it("as that of the call's span", async () => {
    const spans = []
    const headers = await headersFor(Layer.succeed(Tracer.Tracer, recording(spans)))
    const { spanId } = spans.find(({ name }) => name === "tools/call run")
    expect(headers).toEqual({ traceparent: `00-${"1a".repeat(16)}-${spanId}-01`, tracestate: "a=1" })
  })

  it("as the client gave it, where there is no tracer, if it is valid", async () => {
    expect(await headersFor()).toEqual({ ..._meta, tracestate: "a=1" })
    expect(await headersFor(undefined, { traceparent: "00-x\r\nhost: a" })).toEqual({})
  })
})
