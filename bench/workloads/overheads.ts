/** Our server against itself: what a feature costs a small call. */
import type { Plugin } from "esbuild"
import { fileURLToPath } from "node:url"
import { bundle } from "../bundle.ts"
import { type Contender, ours } from "../contenders.ts"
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
  script: fileURLToPath(new URL("../servers/many-tools.js", import.meta.url)),
  env: { BENCH_TOOLS: String(count) }
})

const fromSource: Plugin = {
  name: "from-source",
  setup: (build) =>
    build.onResolve({ filter: /^sluice-mcp\// }, ({ path }) => ({
      path: fileURLToPath(new URL(`../../../src/${path.slice("sluice-mcp/".length)}.ts`, import.meta.url))
    }))
}

/** Telemetry has no switch, so the server to compare with is built without it. */
const noTelemetry: Plugin = {
  name: "no-telemetry",
  setup: (build) =>
    build.onLoad({ filter: /internal[\\/]telemetry\.ts$/ }, () => ({
      contents: `import { suspend } from "effect/Effect"
        export class Telemetry { run(route, task) { return suspend(() => route.run(task)) } moved() {} finished() {} refused() {} }`
    }))
}

export const overheads: ReadonlyArray<Overhead> = [
  overhead("tools", "10 against 1,000 tools", async () => [withTools(10), withTools(1000)]),
  overhead("telemetry", "Telemetry with no tracer", async () => [
    { ...ours, label: "no telemetry", ...(await bundle("silent", ours.script, [fromSource, noTelemetry])) },
    { ...ours, label: "metrics and no tracer", ...(await bundle("counting", ours.script, [fromSource])) }
  ])
]
