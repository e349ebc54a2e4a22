/** Our gateway and two other proxies, each over HTTP in front of the same stdio server on the official SDK. */
import { fileURLToPath } from "node:url"
import { type Child, type Program, start } from "../driver/child.ts"
import * as Http from "../driver/http.ts"
import { drive, type Sample } from "../driver/load.ts"
import { LEGACY, requestFor, smallEcho } from "../driver/messages.ts"
import { cpuMs } from "../driver/processes.ts"
import { messageOf } from "../driver/responses.ts"
import * as Stdio from "../driver/stdio.ts"
import { interleave, type Outcome } from "../rounds.ts"
import { median } from "../stats.ts"
import { type Speed, speedOf, type Timing, warmUp } from "./throughput.ts"

export const fromRoot = (path: string) => fileURLToPath(new URL(`../../../${path}`, import.meta.url))

export const sdkServer = fromRoot("build/bench/servers/sdk1.js")
export const connections = 32

export interface Entrant extends Program {
  readonly label: string
  readonly role: "ours" | "peer" | "direct"
}

/** `target` is the arguments of `sluice-mcp proxy` that name what to serve. */
export const gateway = (...target: ReadonlyArray<string>): Entrant => ({
  label: "sluice-mcp proxy",
  role: "ours",
  script: fromRoot("dist/bin.js"),
  httpArgs: (host, port) => ["proxy", "-t", "http", "--address", `${host}:${port}`, ...target]
})

/** The peers are set up to be fast: no event store, no logging, and one process for the session. */
const entrants: ReadonlyArray<Entrant> = [
  gateway("--", process.execPath, sdkServer),
  {
    label: "mcp-proxy",
    role: "peer",
    script: fromRoot("node_modules/mcp-proxy/dist/bin/mcp-proxy.mjs"),
    httpArgs: (host, port) => [`--host=${host}`, `--port=${port}`, "--no-eventStore", "--", process.execPath, sdkServer]
  },
  {
    label: "supergateway",
    role: "peer",
    script: fromRoot("node_modules/supergateway/dist/index.js"),
    nodeFlags: ["--import", fromRoot("test/fixtures/loopback.mjs")],
    httpArgs: (_, port) => [
      `--port=${port}`,
      "--outputTransport=streamableHttp",
      "--stateful",
      "--logLevel=none",
      "--stdio",
      `"${process.execPath}" "${sdkServer}"`
    ]
  },
  { label: "The server itself, on stdio", role: "direct", script: sdkServer }
]

type Run = (inFlight: number, seconds: number) => Promise<Sample>

/** Every connection is in one session, since supergateway starts a server for each. */
const overHttp = async (port: number): Promise<Run> => {
  const post = Http.post(port, await Http.openSession(port))
  const body = requestFor(smallEcho, LEGACY)
  return (inFlight, seconds) =>
    Http.withConnections(port, inFlight, (links) => {
      const lanes = links.map((link) => ({ link, request: (id: number) => post(body(id)), messageOf }))
      return drive(lanes, { call: smallEcho, inFlight: 1, seconds })
    })
}

const direct = async (child: Child): Promise<Run> => {
  const link = Stdio.connect(child)
  await Stdio.handshake(link)
  const body = requestFor(smallEcho, LEGACY)
  const lane = { link, request: (id: number) => `${body(id)}\n`, messageOf: (line: Buffer) => line }
  return (inFlight, seconds) => drive([lane], { call: smallEcho, inFlight, seconds })
}

export interface ProxyCosts {
  readonly busy: Speed
  /** The entrant's own process, for each call of the busy rounds. */
  readonly cpuMs: number | undefined
  readonly loneMs: number
}

export const compareProxies = async ({ rounds, seconds, warmup }: Timing) => {
  const children: Array<Child> = []
  const open = async (entrant: Entrant) => {
    const served = entrant.role === "direct" ? undefined : await Http.serve(entrant)
    const child = served ?? start(entrant)
    children.push(child)
    const run = await (served ? overHttp(served.port) : direct(child))
    await warmUp({ run: (length) => run(connections, length) }, warmup)
    return { run, cpu: () => cpuMs(child.process.pid) ?? NaN }
  }
  const opened = new Map<Entrant, Awaited<ReturnType<typeof open>>>()
  const results = await interleave(entrants, rounds, async (entrant) => {
    const client = opened.get(entrant) ?? (await open(entrant))
    opened.set(entrant, client)
    const before = client.cpu()
    const busy = await client.run(connections, seconds)
    return { busy, cpuMs: (client.cpu() - before) / busy.calls, lone: await client.run(1, seconds) }
  })
  for (const child of children) await child.stop()

  const costs = new Map<Entrant, Outcome<ProxyCosts>>()
  for (const [entrant, samples] of results) {
    costs.set(
      entrant,
      samples instanceof Error
        ? samples
        : {
            busy: speedOf(samples.map(({ busy }) => busy)),
            cpuMs: median(samples.map((sample) => sample.cpuMs)) || undefined,
            loneMs: median(samples.map(({ lone }) => lone.p50Ms))
          }
    )
  }
  return costs
}
