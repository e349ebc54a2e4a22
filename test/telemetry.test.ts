import { describe, expect, it } from "@effect/vitest"
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Metric from "effect/Metric"
import * as Option from "effect/Option"
import * as Tracer from "effect/Tracer"
import { Ask, Errors, Prompt, Resource, Server, Tool } from "../src/index.ts"
import * as Testing from "../src/Testing.ts"
import { captureLogs } from "./support/memory.ts"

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

/** A client of a server with a tracer and a metric registry of its own. */
const observed = (options = {}) => {
  const spans = []
  const registry = new Map()
  const tracer = Tracer.make({ span: (fields) => spans[spans.push(new Tracer.NativeSpan(fields)) - 1] })
  const series = (id) =>
    Metric.snapshot.pipe(
      Effect.map((all) => all.filter((metric) => metric.id === id)),
      Effect.provideService(Metric.MetricRegistry, registry)
    )
  return Effect.flatMap(Server.make({ items, ...options }), Testing.connect).pipe(
    Effect.map((client) => ({ client, spans, series })),
    Effect.provideService(Metric.MetricRegistry, registry),
    Effect.provide(captureLogs([])),
    Effect.withTracer(tracer)
  )
}
const attributesOf = (span) => Object.fromEntries(span.attributes)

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
    ["crash", "Failure", "Internal", "-32603"],
    ["unknown", "Failure", "InvalidParams", "-32602"],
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
    })
  )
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
        ["tools/call ok", 2],
        ["tools/call sorry tool_error", 1],
        ["tools/call crash Internal", 1],
        ["tools/call InvalidParams", 2],
        ["_OTHER MethodNotFound", 2],
        ["resources/read", 2]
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
        ["tools/call t1023", 1],
        ["tools/call _OTHER", 3]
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
