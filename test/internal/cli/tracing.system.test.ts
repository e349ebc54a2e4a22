import { expect, it } from "vitest"
import { makeFolder } from "../../support/folder.ts"
import { older } from "../../support/gateway.ts"
import { postStateless, replyIn } from "../../support/http.ts"
import { bin, startHttp, startStdio } from "../../support/process.ts"
import { documentOf, listen } from "../../support/restApi.ts"
import { call, eventually, stateless, textOf } from "../../support/wire.ts"

const { command, args } = older()

/** Runs `proxy` on stdio for one call, and gives its log. No span is due before it stops. */
const proxyWith = async (env) => {
  const proxy = startStdio([bin, "proxy", "--", command, ...args], {
    env: { OTEL_BSP_SCHEDULE_DELAY: "600000", ...env }
  })
  expect((await proxy.ask(stateless(call(1, "seen")))).result).toBeDefined()
  proxy.child.stdin.end()
  expect(await proxy.exited).toBe(0)
  await eventually(() => proxy.child.stderr.readableEnded)
  return proxy.stderr
}

it("proxy sends its spans as protobuf when its input ends, with the collector's headers", async () => {
  const { baseUrl, seen } = await listen()
  await proxyWith({ OTEL_EXPORTER_OTLP_ENDPOINT: baseUrl, OTEL_EXPORTER_OTLP_HEADERS: "x-team=a%20b" })
  expect(seen).toMatchObject([
    { url: "/v1/traces", headers: { "content-type": "application/x-protobuf", "x-team": "a b" } }
  ])
  expect(seen[0].body.toString("latin1")).toMatch(/service\.name.{1,6}sluice-mcp.*tools\/call seen/s)
})

it("openapi sends them as JSON at SIGTERM, and passes the trace on to the API", async () => {
  const [collector, api] = [await listen(), await listen()]
  const document = makeFolder().save("api.json", JSON.stringify(documentOf({ make: {} })))
  const env = {
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${collector.baseUrl}/spans`,
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    OTEL_SERVICE_NAME: "company",
    OTEL_BSP_SCHEDULE_DELAY: "600000"
  }
  const server = await startHttp([bin, "openapi", document, "--base-url", api.baseUrl], { env })
  expect(textOf(await postStateless(server.root, call(1, "make")).then(replyIn))).toBe("ok")
  expect(await server.stop("SIGTERM")).toBe(0)
  const [{ resource, scopeSpans }] = JSON.parse(collector.seen[0].body).resourceSpans
  expect(collector.seen.map(({ url }) => url)).toEqual(["/spans"])
  expect(resource.attributes).toContainEqual({ key: "service.name", value: { stringValue: "company" } })
  const { traceId, spanId } = scopeSpans[0].spans.find(({ name }) => name === "tools/call make")
  expect(api.seen[0].headers.traceparent).toBe(`00-${traceId}-${spanId}-01`)
})

it.each([
  [{ OTEL_SDK_DISABLED: "true" }, /^$/],
  [{ OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" }, /No traces are sent: OTEL_EXPORTER_OTLP_PROTOCOL must be/],
  [{ OTEL_TRACES_SAMPLER: "xray" }, /No traces are sent: OTEL_TRACES_SAMPLER is not valid/]
])("serves without traces under %j", async (env, log) => {
  const { baseUrl, seen } = await listen()
  expect(await proxyWith({ OTEL_EXPORTER_OTLP_ENDPOINT: baseUrl, ...env })).toMatch(log)
  expect(seen).toEqual([])
})

it("logs that a collector refuses its spans, without the collector's key", async () => {
  const { baseUrl } = await listen((_, response) => response.writeHead(401).end())
  const log = await proxyWith({ OTEL_EXPORTER_OTLP_ENDPOINT: baseUrl, OTEL_EXPORTER_OTLP_HEADERS: "x-team=hidden" })
  expect(log).toContain("401")
  expect(log).not.toContain("hidden")
})
