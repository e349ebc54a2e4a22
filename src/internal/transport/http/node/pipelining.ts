/** Node hands over pipelined requests all at once, and would hold all of their replies for a client that never reads. */
import { AsyncResource } from "node:async_hooks"
import type { IncomingMessage, ServerResponse } from "node:http"
import type { Socket } from "node:net"
import * as Effect from "effect/Effect"
import { Overloaded } from "../../../../Errors.ts"

/** How many requests of one connection wait behind its current one, and how many more are refused before it is cut. */
const maxQueued = 64
const maxRefused = 192
/** How many wait on all connections together. Past that, the connection that has most is cut. */
const maxPipelined = 4096

const tooMany = (bound: number): Overloaded => new Overloaded({ reason: `too many pipelined requests (${bound})` })

/** The requests of one server that wait behind another on their connection. */
export class Pipelines {
  #total = 0
  readonly #queued = new Map<Socket, number>()
  /** What interrupts each waiting request. Its own `close` cannot: that also comes when a parser has read its body. */
  readonly #interrupts = new WeakMap<Socket, Set<() => void>>()
  readonly #onCut: (error: Overloaded) => void

  constructor(onCut: (error: Overloaded) => void) {
    this.#onCut = onCut
  }

  /** Waits until this request's response is the one that its connection is writing. */
  awaitTurn(request: IncomingMessage, response: ServerResponse): Effect.Effect<void, Overloaded> {
    const { socket } = request
    // Node goes on parsing what it has read from a connection that has been cut.
    if (socket.destroyed) return Effect.interrupt
    if (!this.#queued.has(socket)) this.#watch(socket)
    const place = this.#count(socket, 1)
    response.once("socket", () => this.#queued.has(socket) && this.#count(socket, -1))
    if (place > maxQueued + maxRefused) this.#cut(socket, maxQueued)
    else if (this.#total > maxPipelined) this.#cut(this.#longest(socket), maxPipelined)
    if (socket.destroyed) return Effect.interrupt
    if (place > maxQueued) return Effect.fail(tooMany(maxQueued))
    return Effect.callback((resume) => {
      // Its turn comes in the async context of the request before it.
      const goOn = AsyncResource.bind(() => resume(Effect.void))
      const interrupt = (): void => resume(Effect.interrupt)
      const interrupts = this.#interrupts.get(socket)?.add(interrupt)
      response.once("socket", () => {
        interrupts?.delete(interrupt)
        // Node is still setting the response up when it says so.
        process.nextTick(goOn)
      })
    })
  }

  #watch(socket: Socket): void {
    const interrupts = new Set<() => void>()
    this.#interrupts.set(socket, interrupts)
    socket.once("close", () => {
      this.#forget(socket)
      for (const interrupt of interrupts) interrupt()
    })
  }

  /** Changes the count of a connection's waiting requests, and returns it. */
  #count(socket: Socket, change: number): number {
    const count = (this.#queued.get(socket) ?? 0) + change
    this.#queued.set(socket, count)
    this.#total += change
    return count
  }

  /** The connection with most waiting requests. Of equals, it is the one that has just added one. */
  #longest(adding: Socket): Socket {
    let longest = adding
    let most = this.#queued.get(adding) ?? 0
    for (const [socket, count] of this.#queued) if (count > most) [longest, most] = [socket, count]
    return longest
  }

  #cut(socket: Socket, bound: number): void {
    this.#forget(socket.destroy())
    this.#onCut(tooMany(bound))
  }

  #forget(socket: Socket): void {
    this.#total -= this.#queued.get(socket) ?? 0
    this.#queued.delete(socket)
  }
}
