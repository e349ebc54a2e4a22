/** What a client needs of whatever carries its messages. Every request id here is JSON text. */
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { JsonObject } from "../base/json.ts"
import type { Credentials } from "../dispatch/contract.ts"
import type { Lease } from "../limits/pool.ts"
import type { Frame, Refusal } from "../protocol/messages.ts"
import type { ClientError, Disconnected } from "./errors.ts"

export type OnReply = (result: JsonObject | undefined) => void

/** The connection, as its transport sees it. */
export interface Receiver {
  /**
   * Takes what a `Collector` has made of a line, an event or a body, and is done with it on return. `requestId` names
   * the client's request that the message belongs to, when the transport knows. `onReply` hears that this is the reply to
   * that request, with its result if it has one, before the request's caller does.
   */
  readonly receive: (frame: Frame | Refusal, requestId?: string, onReply?: OnReply) => void
  /** An empty lease for what the transport holds, on the account of that request's caller or else of the connection. */
  readonly lease: (requestId?: string) => Lease
  /** The server takes no new request on this connection. Those that it has taken may still be answered. */
  readonly retire: (why: Disconnected) => void
  /** Nothing more will arrive. */
  readonly end: (cause?: unknown) => void
}

/** On whose behalf a request is made. Each transport takes what it can carry. */
export interface Behalf {
  /** By name, in lower case. They replace the connection's. */
  readonly headers?: Readonly<Record<string, string>> | undefined
  readonly auth?: Credentials | undefined
}

/**
 * Sends one JSON-RPC message. For a request it may go on to read the response, since it is interrupted when the request
 * is answered or cancelled. A failure before then fails that request alone. One that needs no waiting may be sent at
 * once, and give `Effect.void`.
 */
export type Send = (message: JsonObject, behalf?: Behalf) => Effect.Effect<void, ClientError>

/** Opens a channel to a server until the scope closes. The bound on a frame's size is the transport's. */
export type Transport<E = never> = (receiver: Receiver) => Effect.Effect<Send, E, Scope.Scope>
