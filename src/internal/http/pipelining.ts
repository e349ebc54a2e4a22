/** Node hands over pipelined requests all at once, and would hold all of their replies for a client that never reads. */
import type { Socket } from "node:net"
import * as Effect from "effect/Effect"
import { Overloaded } from "../../Errors.ts"
import type { Visit } from "./site.ts"

/** How many requests of one connection wait behind its current one, and how many more are refused before it is cut. */
const maxQueued = 64
const maxRefused = 192

const queued = new WeakMap<Socket, number>()

/** Waits until this request's response is the one that its connection is writing. */
export const awaitTurn = ({ node }: Visit): Effect.Effect<void, Overloaded> => {
  if (node === undefined || node.response.socket !== null) return Effect.void
  const { request, response } = node
  const { socket } = request
  const place = (queued.get(socket) ?? 0) + 1
  queued.set(socket, place)
  response.once("socket", () => queued.set(socket, (queued.get(socket) ?? 1) - 1))
  if (place > maxQueued + maxRefused) socket.destroy()
  if (place > maxQueued) return Effect.fail(new Overloaded({ reason: `too many pipelined requests (${maxQueued})` }))
  return Effect.callback((resume) => {
    // Node is still setting the response up when it says so.
    response.once("socket", () => process.nextTick(resume, Effect.void))
    request.once("close", () => resume(Effect.interrupt))
  })
}
