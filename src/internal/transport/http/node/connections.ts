/**
 * Who has the connections of a server of our own. Node's own cap resets a newcomer, whoever it is. Here, callers share the
 * connections that carry requests by the rule for every pool, and some more are accepted, so that there is always one on
 * which to learn who is calling. When those run out too, the one that has been idle longest makes room.
 */
import type { IncomingMessage, ServerResponse } from "node:http"
import type { Socket } from "node:net"
import * as Effect from "effect/Effect"
import { Overloaded } from "../../../../Errors.ts"
import { type Holder, reserveShare, Shares } from "../../../limits/shares.ts"
import { Farewells } from "./farewells.ts"

/** However small the capacity, a probe and a few newcomers find a connection. */
const minSpare = 16

interface Connection {
  /** Requests whose headers have arrived, and whose responses have not ended. */
  requests: number
  /** Whose request it is serving, once that is known. */
  claim: { readonly holder: Holder } | undefined
}

export class Connections {
  readonly #open = new Map<Socket, Connection>()
  /** Those with no request, longest idle first. Part of a header counts for nothing, so dribbling keeps no place. */
  readonly #idle = new Set<Socket>()
  readonly #shares: Shares
  readonly #maxOpen: number
  readonly #farewells = new Farewells()
  readonly #refuse: (error: Overloaded) => string

  /** `refuse` reports a refusal, and gives the body that tells the client of it. */
  constructor(capacity: number, refuse: (error: Overloaded) => string) {
    this.#shares = new Shares(capacity)
    this.#maxOpen = capacity + Math.max(minSpare, Math.ceil(2 * reserveShare * capacity))
    this.#refuse = refuse
  }

  accept(socket: Socket): void {
    this.#open.set(socket, { requests: 0, claim: undefined })
    this.#idle.add(socket)
    socket.once("close", () => this.#forget(socket))
    // The rest of this turn reads the requests that have arrived, so that their connections are not taken for idle.
    if (this.#open.size > this.#maxOpen) setImmediate(() => this.#makeRoom())
  }

  /** Keeps a request's connection from making room until its response has ended. */
  begin({ socket }: IncomingMessage, response: ServerResponse): void {
    const connection = this.#open.get(socket)
    if (connection === undefined) return
    if (connection.requests++ === 0) this.#idle.delete(socket)
    response.on("close", () => {
      this.#release(connection)
      if (--connection.requests === 0 && this.#open.has(socket)) this.#idle.add(socket)
    })
  }

  /** Counts a connection as a caller's until its current response has ended, unless the caller has its share. */
  claim(socket: Socket, holder: Holder): Effect.Effect<void, Overloaded> {
    const connection = this.#open.get(socket)
    if (connection === undefined) return Effect.void
    this.#release(connection)
    if (!this.#shares.fits(holder, 1)) return Effect.fail(this.#full())
    this.#shares.add(holder, 1)
    connection.claim = { holder }
    return Effect.void
  }

  #release(connection: Connection): void {
    if (connection.claim !== undefined) this.#shares.add(connection.claim.holder, -1)
    connection.claim = undefined
  }

  #forget(socket: Socket): void {
    const connection = this.#open.get(socket)
    if (connection !== undefined) this.#release(connection)
    this.#open.delete(socket)
    this.#idle.delete(socket)
  }

  /** A newcomer is idle too, so if every other connection is busy, it is the one that goes. */
  #makeRoom(): void {
    for (const socket of this.#idle) {
      if (this.#open.size <= this.#maxOpen) return
      this.#forget(socket)
      this.#farewells.send(socket, this.#refuse(this.#full()))
    }
  }

  #full(): Overloaded {
    const { capacity } = this.#shares
    return new Overloaded({ reason: `all ${capacity} connections are in use (capacity.maxStreams raises that)` })
  }
}
