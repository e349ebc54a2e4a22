// Lists the source files whose code runs for one small stateless `tools/call`, on stdio and over HTTP.
import { readFileSync, rmSync } from "node:fs"
import { Session } from "node:inspector/promises"
import { setTimeout } from "node:timers/promises"
import { Effect, ManagedRuntime, Queue, Schema, Sink, Stream } from "effect"
import { HttpServer } from "effect/http"
import { build } from "rolldown"

const dir = new URL("../build/call-path/", import.meta.url)
const source = (path) => new URL(`../src/${path}`, import.meta.url).pathname
const { imports } = JSON.parse(readFileSync(new URL("../package.json", import.meta.url), "utf8"))
const alias = Object.fromEntries(
  Object.entries(imports).map(([name, { node }]) => [name, source(node.replace(/^\.\/dist\/(.*)\.js$/, "$1.ts"))])
)
rmSync(dir, { recursive: true, force: true })
await build({
  input: ["index.ts", "Http.ts"].map(source),
  external: /^[^./#]/,
  resolve: { alias },
  output: { dir: dir.pathname, preserveModules: true }
})

const inspector = new Session()
inspector.connect()
await inspector.post("Profiler.enable")
await inspector.post("Profiler.startPreciseCoverage", { callCount: true })
const { Server, Tool } = await import(new URL("index.js", dir).href)
const Http = await import(new URL("Http.js", dir).href)

const report = async (transport, call) => {
  // The first calls fill caches, and only the last is counted.
  let coverage
  for (let round = 0; round < 4; round++) {
    await call()
    await setTimeout(50)
    coverage = await inspector.post("Profiler.takePreciseCoverage")
  }
  const files = coverage.result
    .filter(({ url, functions }) => url.startsWith(dir.href) && functions.some(({ ranges }) => ranges[0].count > 0))
    .map(({ url }) => url.slice(dir.href.length, -".js".length))
  console.log(`${transport}: ${files.length} files\n  ${files.toSorted().join("\n  ")}`)
}

const input = Schema.Struct({ text: Schema.String })
const items = [Tool.make("echo", { input, handler: ({ text }) => Effect.succeed(text) })]
const revision = "2026-07-28"
const _meta = { "io.modelcontextprotocol/protocolVersion": revision, "io.modelcontextprotocol/clientCapabilities": {} }
const params = { name: "echo", arguments: { text: "a" }, _meta }
const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params })

const lines = Effect.runSync(Queue.unbounded())
const server = await Effect.runPromise(Server.make({ items }))
Effect.runFork(server.serve({ input: Stream.fromQueue(lines), output: Sink.drain }))
await report("stdio", () => Queue.offerUnsafe(lines, Buffer.from(`${body}\n`)))

const runtime = ManagedRuntime.make(Http.run({ items, port: 0 }))
const url = `${HttpServer.formatAddress((await runtime.runPromise(HttpServer.HttpServer)).address)}/mcp`
const headers = {
  "content-type": "application/json",
  "mcp-protocol-version": revision,
  "mcp-method": "tools/call",
  "mcp-name": "echo"
}
await report("HTTP", async () => (await fetch(url, { method: "POST", headers, body })).text())
await runtime.dispose()
