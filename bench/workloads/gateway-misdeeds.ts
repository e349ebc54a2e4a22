/** What a misbehaving upstream costs the gateway, and the callers of a good upstream beside it. */
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout as delay } from "node:timers/promises"
import { checkAnswer } from "../driver/answers.ts"
import * as Http from "../driver/http.ts"
import { exchange, within } from "../driver/link.ts"
import { type Call, LEGACY, requestFor, smallEcho } from "../driver/messages.ts"
import { countRunning } from "../driver/processes.ts"
import { messageOf } from "../driver/responses.ts"
import { watch } from "../driver/rss.ts"
import { quantile } from "../stats.ts"
import { fromRoot, gateway, sdkServer } from "./gateway.ts"

export interface Misdeed {
  readonly id: string
  readonly title: string
  /** For `test/fixtures/rogue.mjs`. */
  readonly flags?: ReadonlyArray<string>
  /** The tool of that server that misbehaves, with its arguments. Without one, the gateway is watched for a while. */
  readonly call?: readonly [name: string, args: object]
}

export interface Damage {
  readonly beforeMiB: number
  readonly peakMiB: number
  readonly seconds: number
  /** Of the calls to the good upstream meanwhile, each of which must be answered. */
  readonly p99Ms: number
  readonly started: number
  readonly left: number | undefined
}

const MiB = 1024 * 1024
const watchedMillis = 10_000
const flood = (kind: string) => ["flood", { kind, count: 1_000_000 }] as const

export const misdeeds: ReadonlyArray<Misdeed> = [
  { id: "rogue-none", title: "Nothing, for comparison" },
  { id: "rogue-junk", title: "A million lines of junk on stdout", call: flood("junk") },
  { id: "rogue-line", title: "A reply of 300 MiB", call: ["long", { bytes: 300 * MiB }] },
  { id: "rogue-stderr", title: "A line of 300 MiB on stderr", call: ["stderr", { piece: "x", count: 300 * MiB }] },
  { id: "rogue-logs", title: "A million log notifications", call: flood("logs") },
  { id: "rogue-changes", title: "A million list changes", call: flood("changes") },
  { id: "rogue-replies", title: "A million replies to an unknown id", call: flood("replies") },
  { id: "rogue-hang", title: "A hang at start", flags: ["--start", "hang"] },
  { id: "rogue-crash", title: "A crash at every start", flags: ["--start", "crash"] },
  { id: "rogue-stubborn", title: "It and its child ignore SIGTERM", flags: ["--stubborn"] }
]

/** A client with a session of its own, which makes one call at a time. */
const withCaller = async <A>(port: number, use: (ask: (call: Call) => Promise<Buffer>) => Promise<A>) => {
  const post = Http.post(port, await Http.openSession(port))
  let id = 0
  return Http.withConnection(port, (connection) =>
    use((call) => exchange(connection, post(requestFor(call, LEGACY)(++id))).then(messageOf))
  )
}

const goodEcho: Call = { ...smallEcho, name: "good_echo" }

/** The response may be a long stream of relayed messages, which our own reader would parse again with each chunk. */
const misbehave = async (port: number, { call }: Misdeed) => {
  if (call === undefined) return delay(watchedMillis)
  const accept = "application/json, text/event-stream"
  const response = await fetch(`http://${Http.host}:${port}/mcp`, {
    method: "POST",
    headers: { accept, "content-type": "application/json", ...(await Http.openSession(port)) },
    body: requestFor({ ...smallEcho, name: `rogue_${call[0]}`, arguments: call[1] }, LEGACY)(1)
  })
  if (!response.ok) throw new Error(`HTTP ${response.status} for the call that misbehaves`)
  await response.body?.pipeTo(new WritableStream())
  const echo = { ...smallEcho, name: "rogue_echo", arguments: { message: "Hello, world!" } }
  checkAnswer(await withCaller(port, (ask) => ask(echo)), echo)
}

const strain = (server: Awaited<ReturnType<typeof Http.serve>>, misdeed: Misdeed) =>
  withCaller(server.port, async (ask) => {
    checkAnswer(await ask(goodEcho), goodEcho)
    return watch(server, async () => {
      const began = performance.now()
      const latencies: Array<number> = []
      const over = misbehave(server.port, misdeed).then(() => true)
      do {
        const sent = performance.now()
        checkAnswer(await ask(goodEcho), goodEcho)
        latencies.push(performance.now() - sent)
      } while (!(await Promise.race([over, delay(10)])))
      return { seconds: (performance.now() - began) / 1000, p99Ms: quantile(Float64Array.from(latencies).sort(), 0.99) }
    })
  })

export const measureDamage = async (misdeed: Misdeed): Promise<Damage> => {
  const folder = mkdtempSync(join(tmpdir(), "sluice-bench-"))
  const [config, pidFile] = [join(folder, "config.json"), join(folder, "pids")]
  const command = process.execPath
  const rogue = { command, args: [fromRoot("test/fixtures/rogue.mjs"), "--pids", pidFile, ...(misdeed.flags ?? [])] }
  writeFileSync(config, JSON.stringify({ mcpServers: { good: { command, args: [sdkServer] }, rogue } }))
  const server = await Http.serve(gateway("--config", config))
  try {
    const { result, ...memory } = await strain(server, misdeed)
    server.process.kill("SIGTERM")
    await within(20, "exit", server.ended)
    const pids = readFileSync(pidFile, "utf8").trim().split("\n").map(Number)
    return { ...memory, ...result, started: pids.length, left: countRunning(pids) }
  } finally {
    await server.stop()
    rmSync(folder, { recursive: true })
  }
}
