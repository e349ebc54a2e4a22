/** Node hands over pipelined requests all at once, and would hold all of their replies for a client that never reads. */
import { AsyncResource } from "node:async_hooks"
import type { IncomingMessage, ServerResponse } from "node:http"
import type { Socket } from "node:net"
import * as Effect from "effect/Effect"
import { Overloaded } from "../../../../Errors.ts"
import { type Lease, pipelined, Pool } from "../../../limits/pool.ts"

/** How many requests of one connection wait behind its current one, and how many more are refused before it is cut. */
const maxQueued = 64
const maxRefused = 192
/** How many wait on all connections together. */
const maxPipelined = 4096

const tooMany = (bound: number): Overloaded => new Overloaded({ reason: `too many pipelined requests (${bound})` })

/** The requests that wait behind the current one on a connection. */
interface Queue {
  /** Its amount is their number. */
  readonly lease: Lease
  bytes: number
  /** What interrupts each of them. A request's own `close` cannot: that also comes when a parser has read its body. */
  readonly interrupts: Set<() => void>
}

export class Pipelines {
  readonly #pool: Pool
  readonly #queues = new WeakMap<Socket, Queue>()
  readonly #onCut: (error: Overloaded) => void

  constructor(memory: Pool, onCut: (error: Overloaded) => void) {
    this.#pool = new Pool(maxPipelined, { within: [memory, 1] })
    this.#onCut = onCut
  }

  /** Waits until this request, which takes `bytes` of memory, has the response that its connection is writing. */
  awaitTurn({ socket }: IncomingMessage, response: ServerResponse, bytes: number): Effect.Effect<void, Overloaded> {
    // Node goes on parsing what it has read from a connection that has been cut.
    if (socket.destroyed) return Effect.interrupt
    const queue = this.#queues.get(socket) ?? this.#watch(socket)
    const { lease, interrupts } = queue
    const place = lease.amount + 1
    if (place > maxQueued + maxRefused) this.#cut(socket, maxQueued)
    else if (!lease.resize(place, (queue.bytes += bytes))) this.#cut(socket, maxPipelined)
    if (socket.destroyed) return Effect.interrupt
    response.once("socket", () => socket.destroyed || lease.set(lease.amount - 1, (queue.bytes -= bytes)))
    if (place > maxQueued) return Effect.fail(tooMany(maxQueued))
    return Effect.callback((resume) => {
      // Its turn comes in the async context of the request before it.
      const goOn = AsyncResource.bind(() => resume(Effect.void))
      const interrupt = (): void => resume(Effect.interrupt)
      interrupts.add(interrupt)
      response.once("socket", () => {
        interrupts.delete(interrupt)
        // Node is still setting the response up when it says so.
        process.nextTick(goOn)
      })
    })
  }

  #watch(socket: Socket): Queue {
    const lease = this.#pool.lease(pipelined, { cut: () => this.#cut(socket, maxPipelined) })
    const queue = { lease, bytes: 0, interrupts: new Set<() => void>() }
    // The queue that has gone longest without moving is cut first.
    lease.mark("stalled")
    this.#queues.set(socket, queue)
    socket.once("close", () => {
      lease.release()
      for (const interrupt of queue.interrupts) interrupt()
    })
    return queue
  }

  #cut(socket: Socket, bound: number): void {
    this.#queues.get(socket.destroy())?.lease.release()
    this.#onCut(tooMany(bound))
  }
}
