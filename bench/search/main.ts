/** `sluice-mcp openapi --tool-search` on GitHub's API: its start, its list, and how fast and well it searches. */
import { readFileSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"
import { fileURLToPath } from "node:url"
import { start } from "../driver/child.ts"
import { exchange } from "../driver/link.ts"
import { watch } from "../driver/rss.ts"
import * as Stdio from "../driver/stdio.ts"
import { githubDocument } from "../github.ts"
import { section, table, verdict, whole } from "../report/format.ts"
import { median } from "../stats.ts"

interface Labelled {
  readonly query: string
  /** The ids of the operations that would serve it. */
  readonly right: ReadonlyArray<string>
}

const fromRoot = (path: string) => fileURLToPath(new URL(`../../../${path}`, import.meta.url))
const requestsIn = (name: string): ReadonlyArray<Labelled> =>
  JSON.parse(readFileSync(fromRoot(`bench/search/${name}.json`), "utf8")).requests
const toolNameOf = (operationId: string) => operationId.replace(/[^\w-]/g, "_")

/** The least that a model takes to read a list and answer with a search. */
const thinkingMs = 1000

// No operation is ever called, and the base URL leads nowhere.
const args = ["openapi", githubDocument(), "--tool-search", "--base-url", "http://127.0.0.1:9"]
const spawned = performance.now()
const child = start({ script: fromRoot("dist/bin.js") }, args)
const link = Stdio.connect(child)
const send = (method: string, params: object) =>
  exchange(link, `${JSON.stringify({ jsonrpc: "2.0", id: 1, method, params })}\n`)

const times: Array<number> = []
const hitsOf = async (requests: ReadonlyArray<Labelled>) => {
  let hits = 0
  for (const { query, right } of requests) {
    const sent = performance.now()
    const reply = await send("tools/call", { name: "search_tools", arguments: { query } })
    times.push(performance.now() - sent)
    const found: Array<{ name: string }> = JSON.parse(JSON.parse(String(reply)).result.content[0].text).tools
    if (found.some(({ name }) => right.map(toolNameOf).includes(name))) hits++
  }
  return [`${hits} of ${requests.length}`, verdict("90%", hits >= 0.9 * requests.length)]
}
const atMost = (value: number, target: number) => [whole(value), verdict(whole(target), value <= target)]

try {
  const { peakMiB, result } = await watch(child, async () => {
    await Stdio.handshake(link)
    const servingMs = performance.now() - spawned
    const list = await send("tools/list", {})
    await sleep(thinkingMs)
    return { servingMs, list, tuned: await hitsOf(requestsIn("requests")), fresh: await hitsOf(requestsIn("fresh")) }
  })
  const rows = [
    ["Serving, ms", ...atMost(result.servingMs, 3000)],
    ["Peak RSS, MiB", ...atMost(peakMiB, 400)],
    ["List, bytes", ...atMost(result.list.length, 4000)],
    ["First search, a second after the list, ms", ...atMost(times[0]!, 20)],
    ["Median search, ms", ...atMost(median(times), 20)],
    ["Slowest search, ms", ...atMost(Math.max(...times), 20)],
    ["In the first five, of the requests used for tuning", ...result.tuned],
    ["In the first five, of the fresh requests", ...result.fresh]
  ]
  const about = "`sluice-mcp openapi --tool-search` on GitHub's API, over stdio. The requests are model-labelled."
  console.log(section("Tool search", about, table(["Measure", "Result", "Target"], rows)))
} finally {
  await child.stop()
}
