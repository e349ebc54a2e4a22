/** The ways in which a greedy caller floods a server. They run in a process of their own, and end with it. */
import { once } from "node:events"
import { get, type IncomingMessage } from "node:http"
import { setTimeout as delay } from "node:timers/promises"
import * as Http from "../driver/http.ts"
import { nextReply } from "../driver/link.ts"
import { blob, burn, type Call, initialize, LEGACY, narrow } from "../driver/messages.ts"
import { requestFor, type Revision, sleep, smallEcho } from "../driver/messages.ts"
import { messageOf } from "../driver/responses.ts"

/** The server that a flood is for, and how long the flood must last. */
export interface Scene {
  readonly port: number
  /** The revision of stateless calls. */
  readonly revision: Revision
  /** How many sessions the server keeps. */
  readonly maxSessions: number
  readonly seconds: number
}

export interface Flood {
  readonly id: string
  readonly title: string
  /** Resolves when the flood is at its height, where it stays. */
  readonly raise: (scene: Scene) => Promise<unknown>
  /** What the quiet caller calls, if not a small `echo`. */
  readonly quietCall?: Call
  /** Whether the quiet caller connects afresh for each call. */
  readonly reconnects?: boolean
  /** Whether it needs HTTP+SSE, which the peers do not serve here. */
  readonly sse?: boolean
  /** The most that we aim for the quiet caller's p99 to be. */
  readonly targetMs?: number
}

/** How many of the flood's requests were served, where it reads their replies. */
export const tally = { served: 0 }

const greedy = Http.asCaller("greedy")
const large = blob(200_000)
/** Enough to fill a socket's buffers, which take several MiB on loopback. */
const unreadResults = 40
let lastId = 0

const several = <A>(count: number, make: () => Promise<A>) => Promise.all(Array.from({ length: count }, make))

const stateless = ({ port, revision }: Scene, call: Call) => {
  const post = Http.post(port, { ...Http.statelessHeaders(call, revision), ...greedy })
  const body = requestFor(call, revision)
  return () => post(body(++lastId))
}

/** Whether a request was served. Any failure but a refusal or a cut ends the flooder, lest a broken flood look harmless. */
const isServed = async (connection: Http.Connection, request: string) => {
  const reply = nextReply(connection)
  connection.send(request)
  const response = await reply.catch(() => undefined)
  if (response === undefined || response.status === 503) return false
  const message = messageOf(response).toString()
  if (/"error":\{"code":-31000/.test(message)) return false
  if (/"error":|"isError":true/.test(message)) throw new Error(`the flood got ${message.slice(0, 300)}`)
  tally.served++
  return true
}

const insist = async <A>(step: () => Promise<A>): Promise<A> => step().catch(() => delay(20).then(() => insist(step)))

const connect = ({ port }: Scene) => insist(() => Http.connect(port))

const repeat = async (scene: Scene, request: () => string, first: Http.Connection) => {
  for (let connection = first; ; await isServed(connection, request())) {
    if (connection.socket.destroyed) connection = await connect(scene)
  }
}

const keepCalling = async (scene: Scene, count: number, call: Call) => {
  // A busy server is slow to accept, so every connection is answered once before the load begins.
  const connections = await several(count, async () => {
    const connection = await connect(scene)
    await isServed(connection, stateless(scene, smallEcho)())
    return connection
  })
  const before = tally.served
  for (const connection of connections) void repeat(scene, stateless(scene, call), connection)
  // The flood is at its height once the server has read the opening burst, and is answering it.
  while (tally.served < before + 10) await delay(5)
}

const stallPosts = async (scene: Scene) => {
  const { socket } = await connect(scene)
  socket.pause().write(Array.from({ length: unreadResults }, stateless(scene, large)).join(""))
}

const stallStream = async (scene: Scene) => {
  const opening = get({ host: Http.host, port: scene.port, path: "/sse", headers: greedy }).on("error", () => {})
  const [stream] = (await once(opening, "response")) as [IncomingMessage]
  if (stream.statusCode === 503) return
  if (stream.statusCode !== 200) throw new Error(`HTTP ${stream.statusCode} for /sse`)
  const [first] = (await once(stream, "data")) as [Buffer]
  stream.pause().on("error", () => {})
  const post = Http.post(scene.port, greedy, /^data: (.*)$/m.exec(first.toString())?.[1])
  const calls = Array.from({ length: unreadResults }, () => requestFor(large, LEGACY)(++lastId))
  const connection = await connect(scene)
  connection.send([initialize(), ...calls].map(post).join(""))
}

const openSessions = async (scene: Scene) => {
  const request = Http.post(scene.port, greedy)(initialize())
  await several(16, async () => {
    const connection = await connect(scene)
    while (tally.served <= scene.maxSessions && !connection.socket.destroyed) await isServed(connection, request)
    void repeat(scene, () => request, connection)
  })
}

/** It gives no name, since a known caller has only eight slots across all of its sessions. */
const hangUp = async (scene: Scene) => {
  const body = requestFor(sleep(Math.ceil(scene.seconds + 5) * 1000), LEGACY)
  const sessions = await several(40, () => insist(() => Http.openSession(scene.port)))
  const start = async (headers: Http.Headers) => {
    const connection = await connect(scene)
    connection.send(Http.post(scene.port, headers)(body(++lastId)))
    return connection
  }
  const connections = await Promise.all(sessions.map((headers) => several(8, () => start(headers))))
  await delay(500)
  for (const { socket } of connections.flat()) socket.destroy()
}

const keepConnecting = async (scene: Scene) => {
  await keepCalling(scene, 100, burn)
  const request = stateless(scene, smallEcho)
  void several(1000, async () => {
    for (;;) {
      const connection = await connect(scene)
      await isServed(connection, request())
      // A reset frees the port at once, so that the machine does not run out of them.
      if (!connection.socket.destroyed) connection.socket.resetAndDestroy()
    }
  })
}

/** Gives the server a moment to fill up with what will not be read. */
const stalling = (stall: (scene: Scene) => Promise<void>) => (scene: Scene) =>
  several(64, () => stall(scene)).then(() => delay(1000))

export const floods: ReadonlyArray<Flood> = [
  {
    id: "cpu",
    title: "400 calls at a time of a handler that computes for 5 ms",
    raise: (scene) => keepCalling(scene, 400, burn),
    targetMs: 100
  },
  {
    id: "concurrency",
    title: "400 calls at a time of a 10 ms tool that runs 4 at once",
    raise: (scene) => keepCalling(scene, 400, narrow),
    quietCall: narrow,
    targetMs: 100
  },
  { id: "streams", title: "64 event streams of 200 KB results, never read", raise: stalling(stallStream), sse: true },
  { id: "posts", title: "64 pipelines of 200 KB results, never read", raise: stalling(stallPosts) },
  { id: "sessions", title: "Sessions without end", raise: openSessions },
  {
    id: "connections",
    title: "1,000 new connections at a time, beside 100 calls of 5 ms",
    raise: keepConnecting,
    reconnects: true
  },
  { id: "hang-ups", title: "8 slow calls in each of 40 sessions, hung up", raise: hangUp }
]
