import { readFileSync } from "node:fs"
import * as Os from "node:os"
import { intervalMs } from "../neighbour/quiet.ts"
import { type Timing, warmCalls } from "../workloads/throughput.ts"
import { whole } from "./format.ts"

const versionOf = (name: string) => {
  const manifest = readFileSync(new URL(`../../../node_modules/${name}/package.json`, import.meta.url), "utf8")
  return `\`${name}\` ${(JSON.parse(manifest) as { readonly version: string }).version}`
}

const machine = () =>
  [
    Os.cpus()[0]?.model.trim() ?? "unknown processor",
    `${Os.availableParallelism()} cores`,
    `${whole(Os.totalmem() / 2 ** 30)} GiB`,
    `${Os.type()} ${Os.arch()}`,
    `Node ${process.versions.node}`
  ].join(", ")

/** The machine, the versions and the method: what a reader needs to judge the figures. */
export const preamble = ({ rounds, seconds, warmup }: Timing) => `# Benchmark

- Machine: ${machine()}
- Peers: ${["@modelcontextprotocol/sdk", "@modelcontextprotocol/server", "effect", "zod"].map(versionOf).join(", ")}
- Figures are medians of interleaved rounds (${rounds} of ${seconds} s), and every answer is checked.
- Each server is first warmed for ${warmup} s, or until it has answered ${whole(warmCalls)} calls.
- Spread is the fastest round less the slowest. Driver CPU is its share of one core; near 100% it limits the figure.
- A flood has one run and no warm-up. The quiet caller calls every ${intervalMs} ms, and an unserved call ranks as the slowest.
`
