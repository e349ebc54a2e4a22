/** Lets a handler or middleware read the request that it is serving, and send progress and log messages. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { Mistake } from "./internal/base/mistake.ts"
import { NotAwaitable } from "./internal/server/call/awaited.ts"
import type { Prepared } from "./internal/server/call/questions.ts"
import type { Credentials, Interruption } from "./internal/dispatch/contract.ts"
import type { Abilities, Identity, LogLevel } from "./internal/protocol/peer.ts"

export type { Abilities, Credentials, Identity, Interruption, LogLevel }

/** The request that is being served. */
export interface Call {
  /** Unique to this call, and the same in each of its runs, under `replay` or as a task. It serves as an idempotency key. */
  readonly id: string
  /** Present in a run of a task, and not in the call that starts one. `run` is 1 in the first run. */
  readonly task: { readonly id: string; readonly run: number } | undefined
  /** The request's method, such as `tools/call`. */
  readonly method: string
  /**
   * The name of the tool or prompt, or the resource's URI. A URI in an equivalent form is given as it was registered. While a list is
   * made, it is the name of the item that is being considered.
   */
  readonly name: string
  /** The arguments as the client sent them, before repair and decoding. The handler gets a separate copy. */
  readonly arguments: Readonly<Record<string, unknown>>
  /** The request's `_meta` object. */
  readonly _meta: Readonly<Record<string, unknown>>
  /** It is 0, unless the handler has run again with the answers to its asks, as it does under `replay` and in a task. */
  readonly round: number
  /** The name and version that the client reports. They are not verified. */
  readonly client: Identity | undefined
  /** Which kinds of ask the client can answer. */
  readonly can: Abilities
  /** The settings of each extension that both the client and this server have, by its id. */
  readonly extensions?: Readonly<Record<string, Readonly<Record<string, unknown>>>>
  /** Who is calling, from the access token or the `caller` option. Undefined on stdio, and for anonymous HTTP. */
  readonly caller: string | undefined
  /** The verified credentials, if the server has the `auth` option. */
  readonly auth: Credentials | undefined
  /** The largest size that the encoded result may have, for a handler that pages its own output. */
  readonly maxOutputBytes: number
  /** Why the server has interrupted the handler, if it has. `suspended` means that it will run again after an ask. */
  readonly interruption: Interruption | undefined
  /** @internal The call as `visible` and `access` see it while the item with this name is considered for a list. */
  listing(name: string): Call
  /** @internal */
  report(progress: number, total: number | undefined, message: string | undefined): void
  /** @internal */
  write(level: LogLevel, data: unknown, logger: string | undefined): void
  /** @internal */
  ask<A>(key: string, prepared: Prepared<A>): Effect.Effect<A, unknown>
  /** @internal `work` gives the result as text. */
  step<E, R>(name: string, work: Effect.Effect<string, E, R>): Effect.Effect<string, E, R>
}

/**
 * Every handler can use this service to get the current request.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Call, Tool } from "sluice-mcp"
 *
 * const whoami = Tool.make("whoami", {
 *   handler: () => Effect.map(Call.Call, (call) => call.caller ?? "anonymous")
 * })
 * ```
 */
export const Call: Context.Service<Call, Call> = Object.defineProperty(
  Context.Service<Call>("sluice-mcp/Call"),
  // oxlint-disable-next-line unicorn/no-thenable
  "then",
  {
    get: () => {
      throw new Mistake("Call.Call is an Effect, which await does not run. Use the last parameter of execute")
    }
  }
)

/**
 * Tells the client how far the work has come. The notification is sent only if the client asked for progress, the value
 * has risen and the request is still open. It never waits: a client that reads slowly gets the latest value.
 *
 * @example
 * ```ts
 * import { Call } from "sluice-mcp"
 *
 * const halfway = Call.progress(50, { total: 100, message: "Indexing" })
 * ```
 */
export const progress = (
  value: number,
  options?: {
    /** The value at which the work is complete, if it is known. */
    readonly total?: number | undefined
    /** A description of the current step, for the user. */
    readonly message?: string | undefined
  }
): Effect.Effect<void, never, Call> =>
  new NotAwaitable(
    "Call.progress",
    Effect.map(Call, (call) => call.report(value, options?.total, options?.message))
  )

/**
 * Sends the client a log message, if the server has `logging: true` and the client wants that level. It never waits: a
 * client that reads slowly loses messages. For the server's own log, use `Effect.log`.
 *
 * @example
 * ```ts
 * import { Call } from "sluice-mcp"
 *
 * const warn = Call.log("warning", { freeBytes: 1024 }, { logger: "disk" })
 * ```
 */
export const log = (
  level: LogLevel,
  data: unknown,
  options?: {
    /** The name of the part of the server that the message comes from. */
    readonly logger?: string | undefined
  }
): Effect.Effect<void, never, Call> =>
  new NotAwaitable(
    "Call.log",
    Effect.map(Call, (call) => call.write(level, data, options?.logger))
  )
