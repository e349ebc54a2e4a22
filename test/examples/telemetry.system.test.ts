import { once } from "node:events"
import { createServer } from "node:http"
import { json } from "node:stream/consumers"
import { expect, it, onTestFinished } from "vitest"
import { clients, connectClient } from "../support/clients.ts"
import { startApplication } from "../support/examples.ts"
import { postStateless } from "../support/http.ts"
import { call } from "../support/wire.ts"

const startCollector = async () => {
  const bodies = []
  const server = createServer(
    (request, response) => void json(request).then((body) => (bodies.push(body), response.end("{}")))
  )
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => void server.close())
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    spans: () =>
      bodies
        .flatMap((body) => body.resourceSpans ?? [])
        .flatMap((each) => each.scopeSpans.flatMap(({ spans }) => spans)),
    metrics: () => bodies.findLast((body) => body.resourceMetrics).resourceMetrics[0].scopeMetrics[0].metrics
  }
}

const attributesOf = ({ attributes }) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, value.stringValue]))

it("sends a collector the span under its caller's, and the refusals; and shows them to Prometheus", async () => {
  const collector = await startCollector()
  const { root, stop } = await startApplication("telemetry", { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url })
  const [traceId, parentSpanId] = ["1a".repeat(16), "2b".repeat(8)]
  const send = async (message) => (await postStateless(root, message)).json()
  await send(call(0, "roll", { sides: 6 }, { _meta: { traceparent: `00-${traceId}-${parentSpanId}-01` } }))
  for (let id = 1; id < 12; id++) await send(call(id, "roll", { sides: 6 }))
  await send(call(12, "unheard_of"))

  const scraped = await (await fetch(`${root}/metrics`)).text()
  expect(scraped).toContain('mcp_server_refusals{error_type="RateLimited"} 2\n')
  expect(scraped).toContain('mcp_server_requests_active{state="running"} 0\n')
  expect(scraped).toContain(
    'mcp_server_operation_duration_bucket{mcp_method_name="tools/call",gen_ai_tool_name="roll",le="+Inf"} 10\n'
  )

  // Stopping flushes the exporters.
  await stop("SIGTERM")
  const [request, inner, ...others] = collector
    .spans()
    .filter((span) => span.traceId === traceId)
    .sort((a, b) => b.kind - a.kind)
  expect(request).toMatchObject({ name: "tools/call roll", kind: 2, parentSpanId })
  expect(attributesOf(request)).toMatchObject({ "gen_ai.tool.name": "roll", "network.transport": "tcp" })
  expect(inner).toMatchObject({ name: "throw the die", parentSpanId: request.spanId })
  expect(others).toEqual([])

  expect(collector.metrics().find(({ name }) => name === "mcp.server.operation.duration").unit).toBe("s")
  const { dataPoints } = collector.metrics().find(({ name }) => name === "mcp.server.refusals").sum
  const counts = dataPoints.map((point) => [attributesOf(point)["error.type"], Number(point.asDouble ?? point.asInt)])
  expect(Object.fromEntries(counts)).toEqual({ RateLimited: 2, InvalidParams: 1 })
})

it("gives one trace from the client through the gateway to its upstream, and reports only what stays private", async () => {
  const collector = await startCollector()
  const application = await startApplication("traced", { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url })
  let stdout = ""
  application.child.stdout.on("data", (text) => (stdout += text))
  const { client, call } = await connectClient(clients[5], application)
  const [traceId, clientSpan] = ["1a".repeat(16), "2b".repeat(8)]
  const _meta = { traceparent: `00-${traceId}-${clientSpan}-01` }
  const found = await client.callTool({ name: "in_stock", arguments: { sku: "bolt" }, _meta })
  expect(found.structuredContent).toEqual({ count: 12 })
  const missing = await call("in_stock", { sku: "nut" })
  expect(missing).toMatchObject({ isError: true, content: [{ text: '{"_tag":"NotFound","sku":"nut"}' }] })
  await expect(call("in_stock", { sku: "crate" })).rejects.toThrow(/Internal error \(reference \w+\)$/)
  await client.close()
  await application.stop("SIGTERM")

  const spans = collector.spans().filter((span) => span.traceId === traceId)
  const childOf = (id) => spans.find(({ parentSpanId }) => parentSpanId === id)
  const gateway = childOf(clientSpan)
  const upstream = childOf(gateway.spanId)
  expect([gateway, upstream, childOf(upstream.spanId)].map(({ name }) => name)).toEqual([
    "tools/call in_stock",
    "tools/call in_stock",
    "count the stock"
  ])
  const lines = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line))
  const { annotations } = lines.find(({ level }) => level === "ERROR")
  expect(lines.filter(({ reported }) => reported)).toEqual([
    { reported: "The warehouse at 10.0.0.7 did not answer", tool: "in_stock", callId: annotations.callId }
  ])
})
