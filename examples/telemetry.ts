/**
 * A server on 127.0.0.1:$PORT that Prometheus can scrape at /metrics. If OTEL_EXPORTER_OTLP_ENDPOINT names a collector,
 * it also sends spans, metrics and logs there.
 */
import { createServer } from "node:http"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as HttpRouter from "effect/http/HttpRouter"
import * as Layer from "effect/Layer"
import * as Otlp from "effect/observability/Otlp"
import * as PrometheusMetrics from "effect/observability/PrometheusMetrics"
import * as Schema from "effect/Schema"
import * as Http from "sluice-mcp/Http"
import * as Tool from "sluice-mcp/Tool"

const roll = Tool.make("roll", {
  description: "Roll a die",
  input: Schema.Struct({ sides: Schema.Int.check(Schema.isGreaterThanOrEqualTo(2)) }),
  rateLimit: { limit: 10, window: "1 minute" },
  // A handler's own spans are children of the request's.
  handler: Effect.fn("throw the die")(function* ({ sides }) {
    yield* Effect.sleep("10 millis")
    return String(1 + Math.floor(Math.random() * sides))
  })
})

const { OTEL_EXPORTER_OTLP_ENDPOINT: baseUrl, PORT = "8081" } = process.env

const otlp = baseUrl
  ? Layer.provide(Otlp.layerJson({ baseUrl, resource: { serviceName: "dice" } }), FetchHttpClient.layer)
  : Layer.empty

const routes = Layer.merge(
  Http.routes({ name: "dice", version: "1.0.0", items: [roll] }),
  PrometheusMetrics.layerHttp()
)

HttpRouter.serve(routes, { disableLogger: true }).pipe(
  Layer.provide(NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: Number(PORT) })),
  // Provided last, so that it is built first, and is still there to flush when the server has stopped.
  Layer.provide(otlp),
  Layer.launch,
  NodeRuntime.runMain
)
