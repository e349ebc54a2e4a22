/** What a handler, or middleware, can see of the request that it serves, and send while it runs. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Credentials, Interruption } from "./internal/dispatch/contract.ts"
import type { Abilities, Identity, LogLevel } from "./internal/protocol/peer.ts"
import type { Prepared } from "./internal/protocol/questions.ts"

export type { Abilities, Credentials, Identity, Interruption, LogLevel }

/** The request being served. Every handler has it: `const call = yield* Call.Call`. */
export interface Call {
  /** Such as `tools/call`. */
  readonly method: string
  /** The name of the tool or prompt, or the URI of the resource, as the client sent it. */
  readonly name: string
  /** As the client sent them, before repair and decoding. The handler's copy is a different one. */
  readonly arguments: Readonly<Record<string, unknown>>
  readonly _meta: Readonly<Record<string, unknown>>
  /** 0, then one more each time that the handler runs again with the answers to its asks. */
  readonly round: number
  /** What the client calls itself, which nothing verifies. */
  readonly client: Identity | undefined
  /** Which asks the client answers. */
  readonly can: Abilities
  /** Who is calling, from the access token or the `caller` option. Undefined on stdio, and for anonymous HTTP. */
  readonly caller: string | undefined
  /** What the access token says, under `Auth`. */
  readonly auth: Credentials | undefined
  /** The bound on the encoded result, for a handler that pages its output. */
  readonly maxOutputBytes: number
  /** Why the server has interrupted the handler, if it has. `suspended` means that it will run again after an ask. */
  readonly interruption: Interruption | undefined
  /** @internal */
  report(progress: number, total: number | undefined, message: string | undefined): void
  /** @internal */
  write(level: LogLevel, data: unknown, logger: string | undefined): void
  /** @internal */
  ask<A>(key: string, prepared: Prepared<A>): Effect.Effect<A, unknown>
}

/** The key of the current call. */
export const Call: Context.Service<Call, Call> = Context.Service<Call>("sluice-mcp/Call")

/**
 * Tells the client how far the work has come. It is sent only if the client asked for progress, the value has risen
 * and the request is still open. It never waits: a client that reads slowly gets the latest value.
 */
export const progress = (
  value: number,
  options?: { readonly total?: number | undefined; readonly message?: string | undefined }
): Effect.Effect<void, never, Call> => Effect.map(Call, (call) => call.report(value, options?.total, options?.message))

/**
 * Sends the client a log message, if the server has `logging: true` and the client wants that level. It never waits: a
 * client that reads slowly loses messages. For the server's own log, use `Effect.log`.
 */
export const log = (
  level: LogLevel,
  data: unknown,
  options?: { readonly logger?: string | undefined }
): Effect.Effect<void, never, Call> => Effect.map(Call, (call) => call.write(level, data, options?.logger))
