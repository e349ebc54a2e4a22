/** How long a connection may make no progress, and the end of one whose writes do not. */
import type { Server } from "node:http"
import type { Socket } from "node:net"
import * as Effect from "effect/Effect"
import { patienceFor } from "../socket.ts"

export const checkMillis = 2000

/** The open connections, each with when its writes last made progress. */
export type Sockets = ReadonlyMap<Socket, { flushed: number; since: number }>

export const socketsOf = (server: Server): Sockets => {
  const sockets = new Map<Socket, { flushed: number; since: number }>()
  server.on("connection", (socket) => {
    sockets.set(socket, { flushed: 0, since: performance.now() })
    socket.once("close", () => sockets.delete(socket))
  })
  return sockets
}

/** Node has timeouts for reading, and none for a write that makes no progress. */
export const cutStalledWrites = (sockets: Sockets): Effect.Effect<never> => {
  const check = (): void => {
    const now = performance.now()
    for (const [socket, last] of sockets) {
      const flushed = socket.writableLength === 0 ? Number.NaN : socket.bytesWritten - socket.writableLength
      if (flushed !== last.flushed) Object.assign(last, { flushed, since: now })
      else if (now - last.since >= patienceFor(socket.writableLength)) socket.destroy()
    }
  }
  return Effect.callback(() => {
    const timer = setInterval(check, checkMillis).unref()
    return Effect.sync(() => clearInterval(timer))
  })
}
