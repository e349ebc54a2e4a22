/** The worst input that we can build, against the bound that `docs/limits.md` states for the default limits. */
import { setTimeout as delay } from "node:timers/promises"
import { fileURLToPath } from "node:url"
import { defaults } from "sluice-mcp/Limits"
import type { Child } from "../driver/child.ts"
import * as Http from "../driver/http.ts"
import { exchange, type Link, nextReply } from "../driver/link.ts"
import { initialize } from "../driver/messages.ts"
import { MiB, overHttp, overStdio } from "./memory.ts"

const frame = defaults.maxMessageBytes / MiB
const stdioLive = 105 * ((defaults.maxConcurrentRequests + 2) * frame + 4) + 64
const httpLive = 105 * (2 * 8 + frame) + 5 * 64 + 3 * 256 * frame + (4 * 10_000 + 48 * (2 * 4096 + 256)) / 1024 + 32
/** Left to itself, V8 lets a heap grow to four times what is live before it collects. */
const garbageFactor = 4

/** Each case runs twice: with V8's defaults, and with the heap capped at the live bound, which the server must survive. */
const cases = (id: string, name: string, liveMiB: number) => {
  const script = fileURLToPath(new URL("../servers/hoarder.js", import.meta.url))
  const cap = Math.ceil(liveMiB)
  const title = `${name}, every byte limit filled with the costliest JSON`
  const capped = { script, env: { NODE_OPTIONS: `--max-old-space-size=${cap}` } }
  return [
    { id, title, program: { script }, targetMiB: garbageFactor * cap },
    { id: `${id}-capped`, title: `The same, with the heap capped at ${cap} MiB`, program: capped }
  ]
}

/** V8 gives each of these objects 35 element slots, so parsed, this takes 50 times its size: the most that we found. */
const nest = `${'{"34":'.repeat(120)}0${"}".repeat(120)}`
// One character outside Latin-1 doubles the size of the whole frame's text.
const padding = `["雷",${Array(Math.floor(defaults.maxInputBytes / (nest.length + 1)) - 1)
  .fill(nest)
  .join(",")}]`

const padded = (id: number, name: "wait" | "ask") =>
  `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":{"name":"${name}","arguments":{"pad":${padding}}}}`

const canAsk = initialize({ capabilities: { roots: {} } })

/** Answers every ask, and resolves when `count` requests have their results. */
const collect = (link: Link<Buffer>, count: number) =>
  new Promise<void>((resolve, reject) =>
    link.listen((lines) => {
      for (const line of lines) {
        const { id, method, result } = JSON.parse(line.toString()) as { id: unknown; method?: string; result?: object }
        if (method !== undefined) link.send(`${JSON.stringify({ jsonrpc: "2.0", id, result: { roots: [] } })}\n`)
        else if (result === undefined) throw new Error(`a refusal: ${line.toString()}`)
        else if (--count === 0) resolve()
      }
    }, reject)
  )

/** As many asks as may wait, then calls that fill the slots, the waiting room and, unread, the outbox. */
const strainStdio = async (link: Link<Buffer>, child: Child) => {
  await exchange(link, `${canAsk}\n`)
  child.process.stdout.pause()
  // An ask's answer must not be stuck behind more calls than the waiting room takes.
  const count = 16 + 8 + 15
  for (let id = 0; id < count; id++) link.send(`${padded(id + 1, id < 16 ? "ask" : "wait")}\n`)
  await delay(8000)
  const replies = collect(link, count)
  child.process.stdout.resume()
  await replies
  return `all ${count} were answered`
}

/** Two sessions fill the room for asks and never answer. Fourteen more fill the running handlers and the buffers. */
const strainHttp = async (port: number) => {
  const open = () => Http.withConnection(port, (connection) => exchange(connection, Http.post(port)(canAsk)))
  const sessions = await Promise.all(Array.from({ length: 16 }, open))
  const posts = sessions.map((opened) => Http.post(port, Http.sessionHeaders(opened)))
  const statuses = await Http.withConnections(port, 16 * 24, (connections) =>
    Promise.all(
      connections.map(async (connection, id) => {
        const asks = id < 32
        if (!asks) await delay(3000)
        connection.send(posts[asks ? id % 2 : 2 + (id % 14)]!(padded(id, asks ? "ask" : "wait")))
        return asks ? undefined : (await nextReply(connection)).status
      })
    )
  )
  const count = (status: number) => statuses.filter((each) => each === status).length
  if (count(503) === 0) throw new Error("the server was never full")
  return `${count(200)} calls were answered, and ${count(503)} got 503`
}

export const worstMemoryWorkloads = [
  ...cases("worst-stdio", "stdio", stdioLive).map((description) => overStdio(description, strainStdio)),
  ...cases("worst-http", "HTTP", httpLive).map((description) => overHttp(description, strainHttp))
]
