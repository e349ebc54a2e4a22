/** The graceful end of a Node server of our own. */
import type { Server } from "node:http"
import { Server as NetServer } from "node:net"
import * as Effect from "effect/Effect"
import { drain, type HttpState } from "../state.ts"
import type { Sockets } from "./stalls.ts"

/** How long the server goes on accepting, if connections never stop arriving. */
const backlogMillis = 2000
/** How long requests that were already on their way are still served, once the server has stopped listening. */
const graceMillis = 250
const flushMillis = 2000

/** In real time, even under a test clock. */
const within = (millis: number, register: (done: () => void) => void): Effect.Effect<void> =>
  Effect.callback((resume) => {
    const timer = setTimeout(resume, millis, Effect.void)
    register(() => {
      clearTimeout(timer)
      resume(Effect.void)
    })
  })

/**
 * The system resets the connections that a closing listener has not accepted, though their clients have sent requests. Node
 * accepts one in each turn of the event loop, so none is left once a whole turn has brought none.
 */
const acceptBacklog = (server: Server): Effect.Effect<void> =>
  Effect.callback((resume) => {
    const deadline = performance.now() + backlogMillis
    // The turn in which this begins may be past accepting, so it proves nothing.
    let arrived = true
    const onConnection = (): void => void (arrived = true)
    const afterTurn = (): void => {
      if (arrived && performance.now() < deadline) {
        arrived = false
        setImmediate(afterTurn)
      } else {
        server.off("connection", onConnection)
        resume(Effect.void)
      }
    }
    server.on("connection", onConnection)
    setImmediate(afterTurn)
  })

export const shutDown: (server: Server, sockets: Sockets, state: HttpState) => Effect.Effect<void> = Effect.fnUntraced(
  function* (server: Server, sockets: Sockets, state: HttpState) {
    state.phase = "closing"
    yield* acceptBacklog(server)
    // `http.Server` would also drop its idle connections at once, under requests that are in transit.
    const closed = new Promise<unknown>((resolve) => NetServer.prototype.close.call(server, resolve))
    const untilClosed = (millis: number): Effect.Effect<void> => within(millis, (done) => void closed.then(done))
    yield* untilClosed(graceMillis)
    const closeIdle = (): void => {
      // To Node, a connection that has never been used is not idle, and one whose last reply is being flushed is.
      for (const socket of sockets.keys()) if (socket.bytesRead === 0) socket.destroy()
      if ([...sockets.keys()].every((socket) => socket.writableLength === 0)) server.closeIdleConnections()
    }
    // A balancer takes a request elsewhere when its connection is closed, and not when it is answered with 503.
    closeIdle()
    const closing = setInterval(closeIdle, 20)
    yield* drain(state)
    yield* untilClosed(flushMillis)
    clearInterval(closing)
    server.closeAllConnections()
    server.close()
  }
)
