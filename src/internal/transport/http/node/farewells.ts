/**
 * Ends connections with a 503. A request may be on its way over one that looks idle, and takes that as its answer. Closing
 * under it would reset the connection, at which a client drops what it has not read, so we go on reading for a while.
 */
import type { Socket } from "node:net"

const lingerMillis = 2000
/** Past this many, the one that has had longest to read its answer is closed. */
const maxLingering = 1024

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

/** A listener of our own takes the socket from Node's parser, so a request that was told 503 never runs. */
const discardInput = (socket: Socket): void => {
  socket.removeAllListeners("data")
  socket.on("data", () => {}).resume()
}

export class Farewells {
  readonly #lingering = new Set<Socket>()

  /** The connection must have no response in progress. */
  send(socket: Socket, body: string): void {
    if (!socket.writable) return void socket.destroy()
    discardInput(socket)
    socket.end(unavailable(body))
    const timer = setTimeout(() => socket.destroy(), lingerMillis).unref()
    socket.once("close", () => {
      clearTimeout(timer)
      this.#lingering.delete(socket)
    })
    this.#lingering.add(socket)
    for (const oldest of this.#lingering) {
      if (this.#lingering.size <= maxLingering) return
      this.#lingering.delete(oldest.destroy())
    }
  }
}
