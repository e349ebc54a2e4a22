/** The soak of one transport: rounds of load, with a census of the server at rest after each. */
import { fork } from "node:child_process"
import { once } from "node:events"
import { setTimeout as delay } from "node:timers/promises"
import { within } from "../driver/link.ts"
import type { Census } from "./census.ts"
import { type Transport, transports } from "./clients.ts"
import { crowd, maxSessions } from "./crowd.ts"
import { Ledger } from "./ledger.ts"
import { playAt, type Stage } from "./mix.ts"

export const heapCapMiB = 128
export const rounds = 5
export const inFlight = 32
/** What grown tables and the noise of collection may add after the first round. */
export const slackBytes = 1024 * 1024
const restMillis = 20_000

export interface Outcome {
  readonly transport: Transport
  /** The requests of each kind that ended as they should. */
  readonly accounted: Map<string, number>
  /** The calls of the quiet caller that were served beside a flood. */
  readonly quietCalls: number
  /** Heap and buffers after each round. */
  readonly bytes: Array<number>
  readonly faults: Array<string>
  readonly seconds: number
}

const differences = (expected: Census["held"], actual: Census["held"]) =>
  Object.keys({ ...expected, ...actual })
    .filter((name) => actual[name] !== expected[name])
    .map((name) => `${name} ${actual[name] ?? 0}, not ${expected[name] ?? 0}`)

const startServer = (transport: Transport) => {
  const execArgv = [`--max-old-space-size=${heapCapMiB}`, "--expose-gc"]
  // Zero selects the default.
  const sessions = transport === "crowd" ? maxSessions : 0
  const child = fork(new URL("server.js", import.meta.url), [transport, String(sessions)], {
    execArgv,
    stdio: ["pipe", "pipe", "inherit", "ipc"]
  })
  // A broken pipe means that the server has ended, which is reported with the reason.
  child.stdin?.on("error", () => {})
  const ended = once(child, "exit").then(([code, signal]) => {
    throw new Error(`the server ended (${signal ?? code})`)
  })
  const message = async <A>() => (await within(60, "word from the server", once(child, "message")))[0] as A
  const census = () => {
    child.send("census")
    return message<Census>()
  }
  return { child, ended, message, census }
}

const load = async (stage: Stage, from: number, to: number, accounted: Outcome["accounted"]) => {
  const { ledger } = stage
  let next = from
  const work = async () => {
    while (next < to && ledger.faults.length === 0) {
      const { kind, play } = playAt(next++)
      try {
        await ledger.track((ticket) => play(stage, ticket))
        accounted.set(kind, (accounted.get(kind) ?? 0) + 1)
      } catch (error) {
        ledger.fault(`${kind}: ${(error as Error).message}`)
      }
    }
  }
  await Promise.all(Array.from({ length: inFlight }, work))
}

export const soak = async (transport: Transport, requests: number): Promise<Outcome> => {
  const startedAt = performance.now()
  const ledger = new Ledger()
  const accounted = new Map<string, number>()
  const bytes: Array<number> = []
  let quietCalls = 0
  const server = startServer(transport)

  const run = async () => {
    const target = { process: server.child, root: await server.message<string>(), ledger }
    const connect = () => within(30, "new connection", transports[transport](target))
    const stage = { ledger, client: await connect(), connect: transport === "stdio" ? undefined : connect }
    const atRest = async (isSettled: (census: Census) => boolean) => {
      for (const deadline = performance.now() + restMillis; ; await delay(250)) {
        stage.client.rest()
        const census = await server.census()
        if (isSettled(census) || performance.now() > deadline) return census
      }
    }

    // The first call shows the census this client's session.
    await load(stage, 0, 1, new Map())
    // On HTTP+SSE the answer may arrive before the 202 of its POST, whose connection is not yet idle then.
    await delay(500)
    stage.client.rest()
    // Node caches the `Date` header on a timer of a second.
    await delay(1500)
    const { held } = await server.census()

    for (let round = 0; round < rounds && ledger.faults.length === 0; round++) {
      const boundary = (index: number) => Math.round((requests * index) / rounds)
      await load(stage, boundary(round), boundary(round + 1), accounted)
      if (transport === "crowd" && ledger.faults.length === 0) quietCalls += await crowd(target.root, ledger, requests)
      if (ledger.faults.length > 0) return
      const census = await atRest((census) => differences(held, census.held).length === 0)
      for (const left of differences(held, census.held)) ledger.fault(`left at rest: ${left}`)
      for (const runs of differences(ledger.runs, census.runs)) ledger.fault(`runs of ${runs}`)
      bytes.push(census.bytes)
      console.error(`${transport}: round ${round + 1} of ${rounds}`)
    }
    const growth = (bytes.at(-1) ?? 0) - (bytes[0] ?? 0)
    if (growth > slackBytes) ledger.fault(`the heap grew by ${growth} bytes`)
  }
  await Promise.race([run(), server.ended]).catch((error) => ledger.fault(error))
  const faults = [...ledger.faults]
  server.child.kill("SIGKILL")
  return { transport, accounted, quietCalls, bytes, faults, seconds: (performance.now() - startedAt) / 1000 }
}
