/** The connection under a request. A web-standard handler has none, and `node/socket.ts` has Node's. */
import type * as Effect from "effect/Effect"
import type { Overloaded } from "../../../Errors.ts"
import type { Holder } from "../../limits/pool.ts"
import type { Headers } from "../../protocol/headers.ts"

export const stallMillis = 30_000

/** How long a transfer may show no progress. Nothing tells of a write until all of it has passed, so each 256 KiB gets a second more. */
export const patienceFor = (bytes: number): number => stallMillis + 1000 * Math.floor(bytes / 2 ** 18)

export interface RequestSocket {
  /** Whether all of the body has arrived. */
  readonly arrived: boolean
  /** Whether the application has read the body. */
  readonly wasRead: boolean
  /** The name and the value of each header line, in turn. */
  readonly rawHeaders: ReadonlyArray<string>
  /** The request's headers without the cost of a copy, where no application can have changed them. */
  readonly headers: Headers | undefined
  readonly closed: boolean
  /** Gives a consumer each chunk of the body until it returns false. Undefined where the request's stream must be used. */
  read(consume: (chunk: Uint8Array) => boolean): Effect.Effect<void, unknown> | undefined
  /** Waits for the responses to the requests that were pipelined before this one. */
  awaitTurn(requestBytes: number): Effect.Effect<void, Overloaded>
  /** Counts the connection as a caller's until the response has ended, unless that caller has its share. */
  claim(holder: Holder): Effect.Effect<void, Overloaded>
  /** Says that the response is to be an event stream. */
  beginStream(): void
  /** Calls back when the response has been flushed, or its connection has gone. */
  onClose(callback: () => void): void
  destroy(): void
}
