/** `npm run bench:memory`: under each load, a server with default limits and a small heap must stay within `memory`. */
import { execFileSync } from "node:child_process"
import { once } from "node:events"
import { writeFileSync } from "node:fs"
import { createInterface } from "node:readline"
import { setTimeout as delay } from "node:timers/promises"
import { built } from "../contenders.ts"
import { type Child, start } from "../driver/child.ts"
import * as Http from "../driver/http.ts"
import { within } from "../driver/link.ts"
import { table } from "../report/format.ts"
import { fromRoot } from "../workloads/gateway.ts"
import { type Case, cases, short, type Way } from "./cases.ts"
import { connect, type Target } from "./client.ts"

const heap = "--max-old-space-size=256"
const loadMillis = 5000
/** Shorter than the load, so that a call which only outlasts it does not count as served. */
const patienceSeconds = 3
/** Any other end means that the load is not the one that was meant, and would make it look harmless. */
const underLoad = /^(served|open|cut|-31000|HTTP (200|503))|memory/

const printMemory = 'import("sluice-mcp/Limits").then(({ defaults }) => console.log(String(defaults.memory)))'
const memory = Number(execFileSync(process.execPath, [heap, "-e", printMemory], { cwd: fromRoot("") }))

const upstream = { script: built("memory/upstream.js") }
const callers = ["quiet", "greedy", ...Array.from({ length: 32 }, (_, at) => `c${at}`)]

const argumentsOf = async (way: Way, children: Array<Child>) => {
  if (["stdio", "http", "mounted", "audited", "login"].includes(way)) return []
  if (way.startsWith("openapi")) {
    const api = await Http.serve(upstream)
    children.push(api)
    return ["openapi", `http://${Http.host}:${api.port}/openapi.json`]
  }
  const [config, a] = [built(`memory/${way}.json`), { command: process.execPath, args: [upstream.script] }]
  writeFileSync(config, JSON.stringify({ mcpServers: way === "pair" ? { a, b: a } : { a } }))
  return ["proxy", "--config", config, ...(way === "shared" ? ["--isolation", "shared"] : [])]
}

const launch = async (way: Way, children: Array<Child>): Promise<Target> => {
  const args = await argumentsOf(way, children)
  const script =
    args.length > 0
      ? fromRoot("dist/bin.js")
      : built(`memory/${way === "mounted" || way === "login" ? way : "server"}.js`)
  // Buffers would otherwise be freed a moment after the collection that finds them dead.
  const nodeFlags = [heap, "--expose-gc", "--no-concurrent-array-buffer-sweeping", "--import", built("memory/probe.js")]
  const keys = callers.map((caller) => `${caller}=${Http.keyOf(caller)}`).join()
  const env = args.length > 0 ? { SLUICE_MCP_API_KEYS: keys } : { BENCH_WAY: way }
  const httpArgs = (host: string, port: number) => [...args, "-t", "http", "--address", `${host}:${port}`]
  const server = way.endsWith("stdio")
    ? start({ script, nodeFlags }, args)
    : await Http.serve({ script, nodeFlags, env, httpArgs })
  children.push(server)
  let turn = 0
  const callOf: Target["callOf"] = (name, given) => [
    way === "pair" ? `${"ab"[turn++ % 2]}_${name}` : name,
    way.startsWith("openapi") ? `{"body":${given}}` : given
  ]
  return { ...server, callOf }
}

const mebibytes = (bytes: number) => (bytes / 2 ** 20).toFixed(1)
const tally = (ends: ReadonlyArray<string>) =>
  Array.from(new Set(ends), (end) => `${ends.filter((each) => each === end).length} ${end}`).join("; ")

const measure = async ([, , load, expected = underLoad, seconds = 60]: Case, target: Target) => {
  const client = connect(target)
  const other = target.port === undefined ? undefined : connect(target)
  const { peer } = other ?? client
  const quiet = [await peer({ caller: "quiet", modern: true }), ...(other ? [await peer({ caller: "quiet" })] : [])]
  const quietCalls: Array<Promise<string>> = []
  const callQuietly = () => {
    const end = quiet[quietCalls.length % quiet.length]!.call("echo", '{"text":"Hello"}')
    return within(other ? patienceSeconds : 20, "answer", end).catch(() => "late")
  }
  if ((await callQuietly()) !== "served") throw new Error("the first call failed")
  client.ends.length = 0
  const samples: Array<number> = []
  const log = createInterface(target.process.stderr)
  log.on("line", (line) => /^live \d+$/.test(line) && samples.push(Number(line.slice(5))) && log.emit("sample"))
  await once(log, "sample")

  const timer = other && setInterval(() => quietCalls.push(callQuietly()), 100).unref()
  const until = Date.now() + loadMillis
  const faults: Array<string> = []
  const loading = load({ ...client, port: target.port ?? 0, until })
  await within(seconds, "end of the load", loading).catch((error: Error) => faults.push(error.message))
  await delay(Math.max(1000, client.ends.includes("open") || !other ? until + 500 - Date.now() : 0))
  clearInterval(timer)
  const ends = [...client.ends]
  client.close()
  const quietEnds = await Promise.all([...quietCalls, callQuietly()])
  await delay(500).then(() => once(log, "sample"))
  other?.close()

  const rises = samples.map((sample) => sample - samples[0]!)
  const unserved = quietEnds.filter((end) => end !== "served")
  if (unserved.length > 0) faults.push(`the quiet caller: ${tally(unserved)}`)
  if (Math.max(...rises) > memory) faults.push("over `memory`")
  if (!ends.every((end) => expected.test(end))) faults.push(`the load did not end as ${expected}`)
  const served = `${quietEnds.length - unserved.length} of ${quietEnds.length}`
  return { faults, cells: [served, mebibytes(Math.max(...rises)), mebibytes(rises.at(-1)!), tally(ends).slice(0, 600)] }
}

const runs = cases.flatMap((row) => row[1].map((way) => ({ row, way, names: [`${row[0]}/${way}`, row[0], way] })))
const wanted = process.argv.slice(2).flatMap((name) => (name === "--short" ? short : [name]))
if (!wanted.every((name) => runs.some(({ names }) => names.includes(name)))) {
  console.log(`Usage: npm run bench:memory -- [--short] [CASE | WAY | CASE/WAY]...\n`)
  console.log(cases.map(([name, ways]) => `  ${name}: ${ways.join(", ")}`).join("\n"))
  process.exit(wanted.includes("--help") ? 0 : 2)
}

const rows: Array<Array<string>> = []
for (const { row, way, names } of runs) {
  if (wanted.length > 0 && !names.some((name) => wanted.includes(name))) continue
  const children: Array<Child> = []
  const run = launch(way, children).then((target) =>
    Promise.race([measure(row, target), target.ended.then((error) => Promise.reject(error))])
  )
  const { faults, cells } = await within(60 + (row[4] ?? 60), "end", run).catch((error) => ({
    faults: [`${error}`],
    cells: []
  }))
  await Promise.all(children.map(({ stop }) => stop()))
  if (faults.length > 0) process.exitCode = 1
  rows.push([names[0]!, faults.length > 0 ? "**failed**" : "passed", ...cells.slice(0, 3)])
  console.error([...rows.at(-1)!, ...cells.slice(3), ...faults].join(" | "))
}
console.log(`\nOn Node ${process.versions.node} with ${heap}, \`memory\` is ${mebibytes(memory)} MiB.\n`)
console.log(table(["Case", "Verdict", "Quiet calls served", "Peak rise, MiB", "Afterwards, MiB"], rows))
// A load whose server has died may still be waiting.
process.exit()
