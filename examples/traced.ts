/**
 * A gateway on 127.0.0.1:$PORT in front of a stock server, which would usually be another process. If OTEL_EXPORTER_OTLP_ENDPOINT
 * names a collector, a call is one trace there: from the `traceparent` in the client's `_meta`, through both servers.
 */
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as ErrorReporter from "effect/ErrorReporter"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as HttpServer from "effect/http/HttpServer"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as Otlp from "effect/observability/Otlp"
import * as References from "effect/References"
import * as Schema from "effect/Schema"
import * as Gateway from "sluice-mcp/Gateway"
import * as Http from "sluice-mcp/Http"
import * as Tool from "sluice-mcp/Tool"

class NotFound extends Schema.TaggedError<NotFound>()("NotFound", { sku: Schema.String }) {}

const count = Effect.fn("count the stock")(function* (sku: string) {
  if (sku === "bolt") return 12
  if (sku === "crate") return yield* Effect.die(new Error("The warehouse at 10.0.0.7 did not answer"))
  return yield* new NotFound({ sku })
})

const inStock = Tool.make("in_stock", {
  description: "Count an article",
  input: Schema.Struct({ sku: Schema.String }),
  output: Schema.Struct({ count: Schema.Int }),
  // The model is told of this error. Of any other, it gets only a reference to the log.
  failure: NotFound,
  handler: ({ sku }) => Effect.map(count(sku), (count) => ({ count }))
})

/** This is where Sentry or its like would be told. It gets only the failures that stay private. */
const reporter = ErrorReporter.make(({ error, fiber }) => {
  const { tool, callId } = fiber.getRef(References.CurrentLogAnnotations)
  console.log(JSON.stringify({ reported: error.message, tool, callId }))
})

const { OTEL_EXPORTER_OTLP_ENDPOINT: baseUrl, PORT = "8081" } = process.env

/** Starts a server that exports under its own name, and gives its root. */
const start = (serviceName: string, server: ReturnType<typeof Http.run<never>>) => {
  const otlp = baseUrl ? Otlp.layerJson({ baseUrl, resource: { serviceName } }) : Layer.empty
  return Layer.build(Layer.provide(server, Layer.provide(otlp, FetchHttpClient.layer))).pipe(
    Effect.map((context) => HttpServer.formatAddress(Context.get(context, HttpServer.HttpServer).address))
  )
}

Effect.gen(function* () {
  const stock = yield* start("stock", Http.run({ name: "stock", items: [inStock], port: 0 }))
  const mount = Gateway.mount({ url: `${stock}/mcp` }, { name: "stock" })
  const gateway = yield* start("gateway", Http.run({ name: "gateway", items: [mount], port: Number(PORT) }))
  yield* Effect.log(`Listening on ${gateway}`)
  return yield* Effect.never
}).pipe(
  Effect.scoped,
  Effect.provide([ErrorReporter.layer([reporter]), Logger.layer([Logger.consoleJson])]),
  NodeRuntime.runMain
)
