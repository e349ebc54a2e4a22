/** `proxy --config` with a large company's file: what its size costs a call, and how soon a change to it is in force. */
import { mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs"
import * as Net from "node:net"
import { once } from "node:events"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout as delay } from "node:timers/promises"
import { checkAnswer } from "../driver/answers.ts"
import * as Http from "../driver/http.ts"
import { exchange, within } from "../driver/link.ts"
import { drive } from "../driver/load.ts"
import { MODERN, requestFor, smallEcho, statelessRequest } from "../driver/messages.ts"
import { cpuMs } from "../driver/processes.ts"
import { messageOf, type Response } from "../driver/responses.ts"
import { residentMiB } from "../driver/rss.ts"
import { interleave } from "../rounds.ts"
import { type Company, freeTools, large, serversOf, toolName, upTo, userName, yamlOf } from "./company-file.ts"
import { gateway } from "./gateway.ts"
import { type Timing, warmUp } from "./throughput.ts"

/** As many as one key may run at once, so that the file with one key is not held back by that limit. */
export const inFlight = 8
export const trials = 5
/** Longer than the command waits after a save, so that no reload runs into the next trial. */
const restMs = 400

type Use = readonly [user: number, tool: string]

const callOf = (port: number, [user, name]: Use) => {
  const call = { ...smallEcho, name }
  const post = Http.post(port, {
    ...Http.statelessHeaders(call, MODERN),
    Authorization: `Bearer ${Http.keyOf(userName(user))}`
  })
  const body = requestFor(call, MODERN)
  return (id: number) => post(body(id))
}

const requestOf = (port: number, user: number, method: string, params: object) =>
  Http.post(port, { ...Http.asCaller(userName(user)), "MCP-Protocol-Version": MODERN, "Mcp-Method": method })(
    statelessRequest(method, params)
  )

const ask = (port: number, request: string) => Http.withConnection(port, (link) => exchange(link, request))

/** The connections share out the uses, and each goes through its own in turn. */
const load = (port: number, uses: ReadonlyArray<Use>, connections: number, seconds: number) =>
  Http.withConnections(port, connections, (links) => {
    const lanes = links.map((link, lane) => {
      const own = uses.filter((_, index) => uses.length === 1 || index % connections === lane)
      return { link, request: own.map((use) => callOf(port, use)), messageOf }
    })
    return drive(lanes, { call: smallEcho, inFlight: 1, seconds })
  })

/** Starts the command, and waits until it serves all of its upstreams. */
const serve = async (folder: string, company: Company) => {
  const file = join(mkdtempSync(join(folder, "config-")), "company.yaml")
  const save = (version: Company) => {
    writeFileSync(`${file}.new`, yamlOf(version))
    renameSync(`${file}.new`, file)
  }
  save(company)
  const started = performance.now()
  const child = await Http.serve(gateway("--config", file))
  // A list waits for every upstream that is starting.
  messageOf(await ask(child.port, requestOf(child.port, 0, "tools/list", {})))
  return { ...child, save, startMs: performance.now() - started }
}

type Served = Awaited<ReturnType<typeof serve>>

export interface Setting {
  readonly label: string
  readonly role: "no roles" | "smallest" | "spread" | "large"
  readonly company: Company
  readonly uses: ReadonlyArray<Use>
}

const smallest: Company = { servers: 1, tools: 1, roles: 1, keys: 1 }
const lone: ReadonlyArray<Use> = [[0, toolName(0, 0)]]
const lastServer = large.servers - 1

const everyUser = (toolOf: (user: number) => string) => upTo(large.keys).map((user): Use => [user, toolOf(user)])

const everywhere = everyUser((user) =>
  toolName(serversOf(large, user % large.roles)[Math.floor(user / large.roles) % 5]!, user % freeTools)
)

const withLarge = (called: string, uses: ReadonlyArray<Use>): Setting => ({
  label: `The large file, calls to ${called}`,
  role: "large",
  company: large,
  uses
})

const settings: ReadonlyArray<Setting> = [
  { label: "1 upstream, 1 tool, 1 key, no roles", role: "no roles", company: { ...smallest, roles: 0 }, uses: lone },
  { label: "The same with 1 role", role: "smallest", company: smallest, uses: lone },
  withLarge(
    "one tool of its last upstream",
    everyUser(() => toolName(lastServer, 0))
  ),
  withLarge(
    `${freeTools} tools of that upstream`,
    everyUser((user) => toolName(lastServer, user % freeTools))
  ),
  withLarge("all upstreams", everywhere),
  // What it costs to call so many processes on one machine, whatever the size of the file.
  {
    label: `${large.servers} upstreams with 1 tool each, 1 key, no roles, calls to all`,
    role: "spread",
    company: { servers: large.servers, tools: large.servers, roles: 0, keys: 1 },
    uses: upTo(large.keys).map((call) => [0, toolName(call % large.servers, 0)])
  }
]

const compareCalls = (served: ReadonlyMap<Company, Served>, { rounds, seconds, warmup }: Timing) => {
  const warm = new Set<Setting>()
  return interleave(settings, rounds, async (setting) => {
    const { port, process: child } = served.get(setting.company)!
    const run = (length: number, connections = inFlight) => load(port, setting.uses, connections, length)
    if (!warm.has(setting)) await warmUp({ run }, warmup)
    warm.add(setting)
    const before = cpuMs(child.pid) ?? NaN
    const busy = await run(seconds)
    return { busy, cpuMs: ((cpuMs(child.pid) ?? NaN) - before) / busy.calls, lone: await run(seconds / 2, 1) }
  })
}

interface Change {
  readonly title: string
  readonly version: Company
  /** A call that shows whether the change is in force. */
  readonly probe: Use
  readonly isInForce: (response: Response) => boolean
}

const isUnknown = (response: Response) => {
  if (response.body.includes("Unknown tool")) return true
  checkAnswer(messageOf(response), smallEcho)
  return false
}

const leaver = large.keys - 1
const spareTool = toolName(lastServer, freeTools + 2)

const changes: ReadonlyArray<Change> = [
  {
    title: "A key is revoked",
    version: { ...large, revoked: leaver },
    probe: [leaver, spareTool],
    isInForce: (response) => response.status === 401 || isUnknown(response)
  },
  {
    title: "A role loses a tool",
    version: { ...large, denied: spareTool },
    probe: [0, spareTool],
    isInForce: isUnknown
  },
  {
    title: "A server is added",
    version: { ...large, hasAdded: true },
    probe: [0, toolName("added", 0)],
    isInForce: (response) => !isUnknown(response)
  }
]

/** Makes a change and takes it back, and gives the milliseconds from its save until a client saw it. */
const timeChange = async ({ port, save, process: child }: Served, change: Change, signals: boolean) => {
  const isInForce = async () => change.isInForce(await ask(port, callOf(port, change.probe)(1)))
  const saved = async (version: Company, wanted: boolean) => {
    if ((await isInForce()) === wanted) throw new Error(`"${change.title}" shows before its save`)
    save(version)
    const started = performance.now()
    if (signals) child.kill("SIGHUP")
    while ((await isInForce()) !== wanted) {
      if (performance.now() - started > 20_000) throw new Error(`"${change.title}" did not show in 20 s`)
      await delay(10)
    }
    const ms = performance.now() - started
    await delay(restMs)
    return ms
  }
  const ms = await saved(change.version, true)
  await saved(large, false)
  return ms
}

/** Opens a stream on which a user hears of changes to the tools, as a host does. What it hears is dropped. */
const listen = async (port: number, user: number) => {
  const socket = Net.connect({ host: Http.host, port })
  socket.write(requestOf(port, user, "subscriptions/listen", { notifications: { toolsListChanged: true } }))
  const [head] = (await within(20, "stream", once(socket, "data"))) as [Buffer]
  if (!head.includes("text/event-stream")) throw new Error(`no stream was opened: ${head.toString().slice(0, 300)}`)
  return socket.on("error", () => {}).resume()
}

export interface Reload {
  readonly title: string
  readonly listeners: number
  readonly afterSave: ReadonlyArray<number>
  readonly afterSignal: ReadonlyArray<number>
}

/** The other users call all the while. One call that fails ends the measurement. */
const timeReloads = async (served: Served) => {
  const others = everywhere.filter(([user]) => user !== leaver)
  const reloads: Array<Reload> = []
  const streams: Array<Net.Socket> = []
  const state = { calls: 0, isOver: false }
  const calling = async () => {
    while (!state.isOver) state.calls += (await load(served.port, others, inFlight, 1)).calls
  }
  const changing = async () => {
    for (const listeners of [0, large.keys]) {
      while (streams.length < listeners) streams.push(await listen(served.port, streams.length))
      for (const change of changes) {
        const [afterSave, afterSignal]: [Array<number>, Array<number>] = [[], []]
        while (afterSave.length < trials && !state.isOver) {
          afterSave.push(await timeChange(served, change, false))
          afterSignal.push(await timeChange(served, change, true))
        }
        reloads.push({ title: change.title, listeners, afterSave, afterSignal })
      }
    }
  }
  await Promise.all([calling, changing].map((work) => work().finally(() => (state.isOver = true)))).finally(() =>
    streams.forEach((stream) => stream.destroy())
  )
  return { reloads, calls: state.calls }
}

export const measureCompany = async (timing: Timing) => {
  const folder = mkdtempSync(join(tmpdir(), "sluice-bench-"))
  const served = new Map<Company, Served>()
  try {
    for (const company of new Set(settings.map((setting) => setting.company)))
      served.set(company, await serve(folder, company))
    const big = served.get(large)!
    const start = { ms: big.startMs, miB: residentMiB(big) }
    return { start, speeds: await compareCalls(served, timing), ...(await timeReloads(big)) }
  } finally {
    // The upstreams end with their input.
    for (const child of served.values()) await child.stop()
    rmSync(folder, { recursive: true })
  }
}

export type CompanyCosts = Awaited<ReturnType<typeof measureCompany>>
