/**
 * Who has the connections of a server of our own. Node's own cap resets a newcomer, whoever it is. Here, callers share the
 * connections that carry requests, and some more are accepted, so that there is always one on which to learn who is calling.
 * An idle connection belongs to the caller whom it served last, and is the first thing that such a caller gives up.
 */
import type { IncomingMessage, ServerResponse } from "node:http"
import type { Socket } from "node:net"
import * as Effect from "effect/Effect"
import { Overloaded } from "../../../../Errors.ts"
import { KiB, MiB } from "../../../base/bounds.ts"
import { memoryFull } from "../../../limits/memory.ts"
import { type Holder, type Lease, Pool, reserveShare, reserving, unidentified } from "../../../limits/pool.ts"

/** However small the capacity, a probe and a few newcomers find a connection. */
const minSpare = 16
/** A socket, its parser, and as much of a header as Node accepts. A busy connection is counted with its request instead. */
const idleBytes = 28 * KiB
const lingerMillis = 2000

interface OpenSocket {
  /** Part of a header does not end its idleness, so dribbling keeps no place. */
  place: Lease
  /** Requests whose headers have arrived, and whose responses have not ended. */
  requests: number
  /** Its place among the connections of the caller whom it is serving. */
  claim: Lease | undefined
}

const unavailable = (body: string): string =>
  [
    "HTTP/1.1 503 Service Unavailable",
    "connection: close",
    "retry-after: 1",
    "content-type: application/json",
    `content-length: ${Buffer.byteLength(body)}`,
    "",
    body
  ].join("\r\n")

export class Connections {
  readonly #open = new Map<Socket, OpenSocket>()
  readonly #capacity: number
  readonly #places: Pool
  readonly #claims: Pool
  /** Those that have been told 503, oldest first. */
  readonly #closing = new Set<Socket>()
  readonly #maxClosing: number
  readonly #refuse: (error: Overloaded) => string

  /** `refuse` reports a refusal, and gives the body that tells the client of it. */
  constructor(capacity: number, memory: Pool, refuse: (error: Overloaded) => string) {
    const spare = Math.max(minSpare, Math.ceil(2 * reserveShare * capacity))
    this.#capacity = capacity
    this.#places = new Pool(capacity + spare, { within: [memory, idleBytes] })
    this.#claims = reserving(capacity)
    this.#maxClosing = Math.min(1024, Math.ceil(memory.capacity / MiB))
    this.#refuse = refuse
  }

  accept(socket: Socket): void {
    const place = this.#placeFor(socket, unidentified)
    this.#open.set(socket, { place, requests: 0, claim: undefined })
    socket.once("close", () => this.#forget(socket))
    this.#rest(socket, place)
  }

  /** Keeps a request's connection from being cut until its response has ended. */
  begin({ socket }: IncomingMessage, response: ServerResponse): void {
    const open = this.#open.get(socket)
    if (open === undefined) return
    if (open.requests++ === 0) {
      open.place.mark(undefined)
      open.place.set(1, 0)
    }
    response.on("close", () => {
      open.claim?.release()
      if (--open.requests === 0 && this.#open.has(socket)) this.#rest(socket, open.place)
    })
  }

  /** Counts a connection as a caller's until its current response has ended, unless the caller has its share. */
  claim(socket: Socket, holder: Holder): Effect.Effect<void, Overloaded> {
    const open = this.#open.get(socket)
    if (open === undefined) return Effect.void
    open.claim?.release()
    if (open.place.holder !== holder) {
      open.place.release()
      open.place = this.#placeFor(socket, holder)
      open.place.set(1, 0)
    }
    open.claim = this.#claims.take(holder, 1)
    return open.claim === undefined ? Effect.fail(this.#full()) : Effect.void
  }

  #placeFor(socket: Socket, holder: Holder): Lease {
    return this.#places.lease(holder, { cut: () => this.#turnAway(socket) })
  }

  /** If there is no room for it, some is made after this turn, which reads the requests that have arrived on others. */
  #rest(socket: Socket, place: Lease): void {
    place.set(1)
    place.mark("stalled")
    if (place.hasFree(0)) return
    setImmediate(() => {
      if (this.#open.get(socket)?.place !== place) return
      const bytes = place.worth === undefined ? 0 : idleBytes
      place.set(0)
      if (place.resize(1, bytes)) return
      // If every other connection is busy, an idle newcomer is the one that goes.
      if (place.worth === undefined) place.set(1, 0)
      else place.cut()
    })
  }

  #forget(socket: Socket): void {
    const open = this.#open.get(socket)
    open?.place.release()
    open?.claim?.release()
    this.#open.delete(socket)
  }

  /**
   * A request may be on its way over a connection that looks idle, and takes the 503 as its answer. Closing under it would
   * reset the connection, at which a client drops what it has not read, so we go on reading for a while.
   */
  #turnAway(socket: Socket): void {
    this.#forget(socket)
    const body = this.#refuse(this.#open.size >= this.#capacity ? this.#full() : memoryFull())
    if (!socket.writable) return void socket.destroy()
    // A listener of our own takes the socket from Node's parser, so a request that was told 503 never runs.
    socket.removeAllListeners("data").on("data", () => {})
    socket.resume().end(unavailable(body))
    const timer = setTimeout(() => socket.destroy(), lingerMillis).unref()
    socket.once("close", () => {
      clearTimeout(timer)
      this.#closing.delete(socket)
    })
    const [oldest] = this.#closing.add(socket)
    if (this.#closing.size > this.#maxClosing) this.#closing.delete(oldest!.destroy())
  }

  #full(): Overloaded {
    return new Overloaded({ reason: `all ${this.#capacity} connections are in use (capacity.maxStreams raises that)` })
  }
}
