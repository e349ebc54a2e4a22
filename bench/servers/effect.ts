/** Effect's own `McpServer`, with compiled schemas, deep imports, and neither spans nor a request log. */
import "effect/schema/SchemaJITCompiler/enable"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as NodeStdio from "@effect/platform-node/NodeStdio"
import * as McpProtocol from "effect/ai/McpProtocol"
import * as McpServer from "effect/ai/McpServer"
import * as Tool from "effect/ai/Tool"
import * as Toolkit from "effect/ai/Toolkit"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import { burn, httpPort, identity, isShared, narrowSlots, summarize } from "./common.ts"

const Row = Schema.Struct({
  id: Schema.Int,
  name: Schema.String,
  price: Schema.Finite,
  tags: Schema.Array(Schema.String)
})

const toolkit = Toolkit.make(
  Tool.make("echo", { parameters: Schema.Struct({ text: Schema.String }), success: Schema.String }),
  Tool.make("summarize", {
    parameters: Schema.Struct({ rows: Schema.Array(Row) }),
    success: Schema.Struct({ count: Schema.Int, total: Schema.Finite })
  }),
  Tool.make("blob", { parameters: Schema.Struct({ bytes: Schema.Int }), success: Schema.String }),
  Tool.make("sleep", { parameters: Schema.Struct({ ms: Schema.Int }), success: Schema.String })
)

const handlers = toolkit.toLayer({
  echo: ({ text }) => Effect.succeed(text),
  summarize: ({ rows }) => Effect.succeed(summarize(rows)),
  blob: ({ bytes }) => Effect.succeed("x".repeat(bytes)),
  sleep: ({ ms }) => Effect.as(Effect.sleep(ms), "slept")
})

const sharedTools = () => {
  const timed = { parameters: Schema.Struct({ ms: Schema.Int }), success: Schema.String }
  const shared = Toolkit.make(Tool.make("burn", timed), Tool.make("narrow", timed))
  const slots = Semaphore.makeUnsafe(narrowSlots)
  const handlers = shared.toLayer({
    burn: ({ ms }) => Effect.sync(() => burn(ms)),
    narrow: ({ ms }) => slots.withPermit(Effect.as(Effect.sleep(ms), "slept"))
  })
  return McpServer.toolkit(shared).pipe(Layer.provide(handlers))
}

const tools = McpServer.toolkit(toolkit).pipe(Layer.provide(handlers))

const options = {
  ...identity,
  protocols: [McpProtocol.v2026_07_28, McpProtocol.v2025_11_25] as const,
  registrations: isShared ? Layer.merge(tools, sharedTools()) : tools
}

const launch = <A, E>(layer: Layer.Layer<A, E>) =>
  Layer.launch(layer).pipe(Effect.withTracerEnabled(false), NodeRuntime.runMain)

if (httpPort === undefined) {
  launch(McpServer.layerStdio(options).pipe(Layer.provide(NodeStdio.layer)))
} else {
  const { createServer } = await import("node:http")
  const NodeHttpServer = await import("@effect/platform-node/NodeHttpServer")
  const routes = McpServer.layerHttp({ ...options, path: "/mcp" })
  launch(
    HttpRouter.serve(routes, { disableLogger: true, disableListenLog: true }).pipe(
      Layer.provide(NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: httpPort }))
    )
  )
}
