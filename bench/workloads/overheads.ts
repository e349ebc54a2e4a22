/** Our server against itself: what a feature costs a small call. */
import type { Plugin } from "esbuild"
import { fileURLToPath } from "node:url"
import { bundle } from "../bundle.ts"
import { built, type Contender, ours } from "../contenders.ts"
import { compare, type Comparison, pipelined, type Timing } from "./throughput.ts"

export interface Overhead {
  readonly id: string
  /** Measures the server without the feature, and with it. */
  readonly run: (timing: Timing) => Promise<Comparison>
}

const overhead = (id: string, subject: string, pair: () => Promise<ReadonlyArray<Contender>>): Overhead => ({
  id,
  run: async (timing) =>
    compare({ ...pipelined, id, title: `${subject}: stdio, small echo, 64 in flight` }, await pair(), timing)
})

const withTools = (count: number): Contender => ({
  ...ours,
  label: `${count.toLocaleString("en-US")} tools`,
  script: built("servers/many-tools.js"),
  env: { BENCH_TOOLS: String(count) }
})

const written = (style: string, label: string, option = ""): Contender => ({
  ...ours,
  label,
  script: built("servers/styles.js"),
  env: { BENCH_STYLE: style, BENCH_OPTION: option }
})

const source = (path: string) => ({ path: fileURLToPath(new URL(`../../../src/${path}.ts`, import.meta.url)) })

const conditional: Record<string, string> = {
  "#primitives": "base/node",
  "#node-child": "client/child/child",
  "#node-files": "features/skills/nodeFiles",
  "#node-stdio": "transport/stdio/index",
  "#node-http": "transport/http/node/index"
}

/** The conditional imports must lead to the source too, or the bundle would have a second copy of the library. */
const fromSource: Plugin = {
  name: "from-source",
  setup: (build) => {
    build.onResolve({ filter: /^sluice-mcp\// }, ({ path }) => source(path.slice("sluice-mcp/".length)))
    build.onResolve({ filter: /^#(primitives|node-stdio|node-http)$/ }, ({ path }) =>
      source(`internal/${conditional[path]}`)
    )
  }
}

/** Telemetry has no switch, so the server to compare with is built without it. */
const noTelemetry: Plugin = {
  name: "no-telemetry",
  setup: (build) =>
    build.onLoad({ filter: /server[\\/]telemetry\.ts$/ }, () => ({
      contents: `import { suspend } from "effect/Effect"
        export class Telemetry { run(route, context) { return suspend(() => route.run(context)) } moved() {} finished() {} refused() {} }`
    }))
}

export const overheads: ReadonlyArray<Overhead> = [
  overhead("tools", "10 against 1,000 tools", async () => [withTools(10), withTools(1000)]),
  overhead("execute", "A function that returns at once", async () => [
    written("succeed", "handler"),
    written("plain", "execute")
  ]),
  overhead("execute-async", "An async function", async () => [
    written("promise", "handler with Effect.promise"),
    written("async", "execute")
  ]),
  ...Object.entries({ audit: "audit to a file", access: "access", around: "around" }).map(([option, label]) =>
    overhead(option, `An async function, with ${label}`, async () => [
      written("async", "no option"),
      written("async", label, option)
    ])
  ),
  overhead("audit-sync", "A function that returns at once, with audit to a file", async () => [
    written("plain", "no option"),
    written("plain", "audit to a file", "audit")
  ]),
  overhead("telemetry", "Telemetry with no tracer", async () => [
    { ...ours, label: "no telemetry", ...(await bundle("silent", ours.script, [fromSource, noTelemetry])) },
    { ...ours, label: "metrics and no tracer", ...(await bundle("counting", ours.script, [fromSource])) }
  ])
]
