/** Node hands over pipelined requests all at once, and would hold all of their replies for a client that never reads. */
import type { Socket } from "node:net"
import * as Effect from "effect/Effect"
import { Overloaded } from "../../Errors.ts"
import type { Budget } from "./budget.ts"
import type { Visit } from "./site.ts"

/** How many requests of one connection wait behind its current one, and how many more are refused before it is cut. */
const maxQueued = 64
const maxRefused = 192
/** How many wait on all connections together. The connection that adds one more is cut. */
const maxPipelined = 4096

const queued = new WeakMap<Socket, number>()

/** Changes the count of a connection's waiting requests, and returns it. */
const count = (budget: Budget, socket: Socket, change: number): number => {
  const before = queued.get(socket)
  if (before === undefined) socket.once("close", () => count(budget, socket, Number.NEGATIVE_INFINITY))
  const after = Math.max(0, (before ?? 0) + change)
  queued.set(socket, after)
  budget.pipelined += after - (before ?? 0)
  return after
}

/** Waits until this request's response is the one that its connection is writing. */
export const awaitTurn = ({ node, site }: Visit): Effect.Effect<void, Overloaded> => {
  if (node === undefined || node.response.socket !== null) return Effect.void
  const { request, response } = node
  const { socket } = request
  // Node goes on parsing what it has read from a connection that has been cut.
  if (socket.destroyed) return Effect.interrupt
  const place = count(site.budget, socket, 1)
  response.once("socket", () => count(site.budget, socket, -1))
  if (place > maxQueued + maxRefused || site.budget.pipelined > maxPipelined) {
    count(site.budget, socket.destroy(), Number.NEGATIVE_INFINITY)
    return Effect.interrupt
  }
  if (place > maxQueued) return Effect.fail(new Overloaded({ reason: `too many pipelined requests (${maxQueued})` }))
  return Effect.callback((resume) => {
    // Node is still setting the response up when it says so.
    response.once("socket", () => process.nextTick(resume, Effect.void))
    request.once("close", () => resume(Effect.interrupt))
  })
}
