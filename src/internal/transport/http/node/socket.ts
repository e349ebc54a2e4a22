/** Node's request and response, as the routes see them. */
import { IncomingMessage, type ServerResponse } from "node:http"
import type { Server as NetServer } from "node:net"
import * as NodeHttpServerRequest from "@effect/platform-node/NodeHttpServerRequest"
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { Overloaded } from "../../../../Errors.ts"
import type { Holder } from "../../../limits/pool.ts"
import type { Headers } from "../../../protocol/headers.ts"
import { smallBodyBytes } from "../budget.ts"
import type { RequestSocket } from "../socket.ts"
import { drain, type HttpState } from "../state.ts"
import type { Connections } from "./connections.ts"
import { Pipelines } from "./pipelining.ts"

/** What the requests of one Node server share. */
export class NodeSockets {
  readonly state: HttpState
  readonly pipelines: Pipelines
  /** Present on a server of our own. */
  readonly connections: Connections | undefined
  /** The server under the routes, once a stream has been opened on it. */
  listener: NetServer | undefined

  constructor(state: HttpState, connections?: Connections) {
    this.state = state
    this.pipelines = new Pipelines(state.core.memory, (error) => state.core.monitor.refused(error))
    this.connections = connections
  }

  readonly socketOf = (request: HttpServerRequest): RequestSocket | undefined =>
    request.source instanceof IncomingMessage
      ? new NodeSocket(this, request.source, NodeHttpServerRequest.toServerResponse(request) as ServerResponse)
      : undefined

  /** An application's server waits for open streams before it closes the routes, so they watch for it to stop listening. */
  readonly drainWhenUnbound: Effect.Effect<void> = Effect.callback<void>((resume) => {
    const timer = setInterval(() => {
      if (this.listener?.listening !== false) return
      clearInterval(timer)
      resume(drain(this.state))
    }, 250).unref()
    return Effect.sync(() => clearInterval(timer))
  })
}

class NodeSocket implements RequestSocket {
  readonly #shared: NodeSockets
  readonly #request: IncomingMessage
  readonly #response: ServerResponse

  constructor(shared: NodeSockets, request: IncomingMessage, response: ServerResponse) {
    this.#shared = shared
    this.#request = request
    this.#response = response
  }

  get arrived(): boolean {
    return this.#request.complete
  }
  get wasRead(): boolean {
    return this.#request.readableEnded
  }
  get closed(): boolean {
    return this.#request.socket.destroyed
  }
  get headers(): Headers | undefined {
    const { headers } = this.#request
    // Node gives every other header as one string.
    return this.#shared.connections && headers["set-cookie"] === undefined ? (headers as Headers) : undefined
  }
  get rawHeaders(): ReadonlyArray<string> {
    return this.#request.rawHeaders
  }

  /** By Node's own events, since a `Stream` for each body costs as much as all the rest of a small call. */
  read(consume: (chunk: Uint8Array) => boolean): Effect.Effect<void, unknown> | undefined {
    const message = this.#request
    if (message.headers.expect !== undefined || message.headers.upgrade !== undefined) return undefined
    if (message.complete) {
      const whole = message.read() as Uint8Array | null
      if (whole !== null) consume(whole)
      return Effect.void
    }
    return Effect.callback<void, unknown>((resume) => {
      // A listener that stayed would keep what has been read alive, unpaid for, for as long as the connection is open.
      const detach = (): IncomingMessage => message.off("data", onData).off("end", onEnd)
      const onData = (chunk: Uint8Array): void => {
        if (consume(chunk)) return
        detach().pause()
        resume(Effect.void)
      }
      const onEnd = (): void => {
        detach()
        resume(Effect.void)
      }
      message.on("data", onData).on("end", onEnd)
      return Effect.sync(detach)
    })
  }

  awaitTurn(requestBytes: number): Effect.Effect<void, Overloaded> {
    if (this.#response.socket !== null) return Effect.void
    // Node reads the beginning of a body before it is wanted.
    const bodyBytes = Math.min(Number(this.#request.headers["content-length"] ?? Infinity), smallBodyBytes)
    return this.#shared.pipelines.awaitTurn(this.#request, this.#response, requestBytes + bodyBytes)
  }

  claim(holder: Holder): Effect.Effect<void, Overloaded> {
    return this.#shared.connections?.claim(this.#request.socket, holder) ?? Effect.void
  }

  beginStream(): void {
    const shared = this.#shared
    const { socket } = this.#request
    shared.listener ??= (socket as { server?: NetServer }).server
    // Its headers may be gone by the time that the server stops, so they cannot say that the connection will close.
    this.#response.once("finish", () => {
      if (shared.state.phase !== "open" || shared.listener?.listening === false) socket.destroySoon()
    })
  }

  onClose(callback: () => void): void {
    this.#response.once("close", callback)
  }

  destroy(): void {
    this.#response.destroy()
  }
}
