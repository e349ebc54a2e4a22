/** The worst input that we can build, against the bound that `docs/memory.md` states, by default and with three large items. */
import { setTimeout as delay } from "node:timers/promises"
import { defaults } from "sluice-mcp/Limits"
import type { Child } from "../driver/child.ts"
import * as Http from "../driver/http.ts"
import { exchange, type Link, nextReply } from "../driver/link.ts"
import { largeItems } from "../servers/large-items.ts"
import { callOf, canAsk, costly, hoarder, longText, openAsking, shortCostly } from "./memory-input.ts"
import { liveMiB, MiB, overHttp, overStdio } from "./memory.ts"
import { partMemoryWorkloads } from "./memory-parts.ts"

const KiB = 1 / 1024
const frame = defaults.maxMessageBytes / MiB
const slots = defaults.maxConcurrentRequests
const sum = (...parts: ReadonlyArray<number>) => parts.reduce((total, part) => total + part)

// The rows of the two tables, in their order.
const stdioLive = sum(
  (8 + 14) * slots * frame + 388 * KiB * slots,
  53 * 4,
  128 * frame,
  53 * (frame + 64 * KiB),
  29 * KiB * (1024 + slots) + 2 * (4 + slots * frame),
  3 * (slots * frame + 1),
  32 * frame + 6
)
const httpLive = sum(
  8 * 9 + 388 * KiB * 256 + 128,
  53 * 9,
  53 * frame,
  8 * (64 + 8 + 2),
  3 * 256 * frame,
  40 * KiB * (1.25 * (2 * 4096 + 256) + 1024),
  2.5 * 64,
  92 * KiB * 4096,
  4 * KiB * 10_000,
  34
)

const largeInput = (largeItems.upload.maxInputBytes + 4096) / MiB
const largeFrame = (largeItems.query.maxOutputBytes + 4096) / MiB
const heaviest = 105 * largeInput + 3 * largeFrame
const reading = 110 * (largeInput - frame) + 5 * largeFrame
const stdioLargeLive = stdioLive + Math.max(96, heaviest) + reading
const httpLargeLive = httpLive + 2 * Math.max(192, heaviest) + reading

/** Left to itself, V8 lets a heap grow to four times what is live before it collects. */
const garbageFactor = 4

/** Each case runs twice: with V8's defaults, and with the heap capped at the live bound, which the server must survive. */
const cases = (id: string, name: string, boundMiB: number, env: Record<string, string> = {}) => {
  const cap = Math.ceil(boundMiB)
  const title = `${name}, every byte limit filled with the costliest JSON`
  const capped = { ...hoarder, env: { ...env, NODE_OPTIONS: `--max-old-space-size=${cap}` } }
  return [
    { id, title, program: { ...hoarder, env }, targetMiB: garbageFactor * cap },
    { id: `${id}-capped`, title: `The same, with the heap capped at ${cap} MiB`, program: capped }
  ]
}

type Input = readonly [tool: string, pad: string]
const times = (count: number, tool: string, pad: string) => Array<Input>(count).fill([tool, pad])
const padding = costly(defaults.maxInputBytes)
const largePadding = costly(largeItems.upload.maxInputBytes)

/** Fills the server, measures what is live at that point, and lets the handlers finish. */
const liveWhenFull = async (child: Child, fill: () => Promise<unknown>) => {
  const before = await liveMiB(child)
  await fill()
  const live = (await liveMiB(child)) - before
  child.process.kill("SIGHUP")
  return `${Math.round(live)} MiB were live`
}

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

/** As many asks as may wait, and then calls that fill the budget for costly calls, the slots and the waiting room. */
const strainStdio = async (link: Link<Buffer>, child: Child, large: ReadonlyArray<Input> = []) => {
  await exchange(link, `${canAsk}\n`)
  child.process.stdout.pause()
  const send = async (inputs: ReadonlyArray<Input>, firstId: number) => {
    const lines = inputs.map(([tool, pad], index) => `${callOf(firstId + index, tool, pad)}\n`)
    await new Promise((resolve) => child.process.stdin.write(lines.join(""), resolve))
    await delay(2000)
  }
  const asks = times(16, "ask", padding)
  // An ask's answer must not be stuck behind more calls than the waiting room takes.
  const calls = [
    ...large,
    ...times(1, "wait", padding),
    ...times(1, "wait", costly(44_000)),
    ...times(6, "wait", longText),
    ...times(21 - 2 * large.length, "wait", padding),
    ...times(1000, "queue", shortCostly)
  ]
  const live = await liveWhenFull(child, () => send(asks, 1).then(() => send(calls, 100)))
  const replies = collect(link, asks.length + calls.length)
  child.process.stdout.resume()
  await replies
  return `${live}; all ${asks.length + calls.length} were answered`
}

/**
 * Two sessions fill the room for asks and never answer. Five callers fill the budget for costly calls, and three the bytes
 * of the slots. Short calls whose client hangs up then fill the buffers. `memory-parts.ts` measures what connections add.
 */
const strainHttp = async (port: number, child: Child, large: ReadonlyArray<Input> = []) => {
  const kept: Array<Http.Connection> = []
  const replies: Array<Promise<number>> = []
  const send = async (caller: string, inputs: ReadonlyArray<Input>) => {
    const post = Http.post(port, await openAsking(port, Http.asCaller(caller)))
    for (const [id, [tool, pad]] of inputs.entries()) {
      const connection = await Http.connect(port)
      kept.push(connection)
      if (tool !== "ask") replies.push(nextReply(connection).then(({ status }) => status))
      connection.send(post(callOf(id, tool, pad)))
    }
  }
  const abandon = async () => {
    const post = Http.post(port, await openAsking(port))
    for (let id = 0; id < 1000; id += 250) {
      await Http.withConnections(port, 250, async (connections) => {
        connections.forEach(({ send }, index) => send(post(callOf(id + index, "queue", shortCostly))))
        await delay(300)
      })
    }
  }
  const fill = async () => {
    for (const caller of ["a", "b"]) await send(caller, times(16, "ask", padding))
    await delay(4000)
    for (const [index, input] of large.entries()) await send(`large ${index}`, [input])
    for (const caller of "cdefg") await send(caller, times(1, "wait", padding))
    for (const caller of "hij") await send(caller, times(8, "wait", longText))
    await delay(2000)
    for (let session = 0; session < 6; session++) await abandon()
  }
  try {
    const live = await liveWhenFull(child, fill)
    const statuses = await Promise.all(replies)
    if (statuses.some((status) => status !== 200)) throw new Error(`the statuses were ${statuses.join(" ")}`)
    return `${live}; all ${statuses.length} calls that ran were answered`
  } finally {
    for (const { socket } of kept) socket.destroy()
  }
}

const withLarge = { LARGE_ITEMS: "1" }
const largeCalls: ReadonlyArray<Input> = [...times(2, "upload", largePadding), ["query", padding], ["image", padding]]

export const worstMemoryWorkloads = [
  ...cases("worst-stdio", "stdio", stdioLive).map((description) => overStdio(description, strainStdio)),
  ...cases("worst-http", "HTTP", httpLive).map((description) => overHttp(description, strainHttp)),
  ...cases("worst-stdio-large", "stdio with three large items", stdioLargeLive, withLarge).map((description) =>
    overStdio(description, (link, child) => strainStdio(link, child, largeCalls))
  ),
  ...cases("worst-http-large", "HTTP with three large items", httpLargeLive, withLarge).map((description) =>
    overHttp(description, (port, child) => strainHttp(port, child, times(4, "upload", largePadding)))
  ),
  ...partMemoryWorkloads
]
