/** Sets the limits that a server enforces on its peers. A value that is exactly at its limit is accepted. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { InvalidConfig } from "./Errors.ts"
import {
  aboveCeiling,
  count,
  frameOverheadBytes,
  KiB,
  longestFrameBytes,
  MiB,
  millis,
  Raised
} from "./internal/base/bounds.ts"
import { heapLimit } from "./internal/base/platform.ts"

/** Checked limits, with every default filled in and durations in milliseconds. */
export interface Limits {
  /**
   * The most bytes that clients can make the server hold, over all of them. The default is a quarter of the heap's limit,
   * or of the container's if that is less, and the servers of one process share it.
   */
  readonly memory: number
  /** The most UTF-8 bytes that one request's `arguments` may have, as received. The default is 256 KiB. */
  readonly maxInputBytes: number
  /** The most bytes in one encoded result, without the fields that the protocol adds. The default is 256 KiB. */
  readonly maxOutputBytes: number
  /**
   * The most bytes in one incoming or outgoing frame or body, without its line end. The default is 260 KiB, or 4 KiB
   * more than a raised input or output limit.
   */
  readonly maxMessageBytes: number
  /** How deeply a message may nest, counting its envelope as the first level. The default is 128. */
  readonly maxDepth: number
  /** How many handlers may run at once for one stdio connection, HTTP session or known caller. The default is 8. */
  readonly maxConcurrentRequests: number
  /** How many requests of one such peer may wait for their turn to run. The default is 1,024. */
  readonly maxWaitingRequests: number
  /** How many messages a batch may have, in the revisions that have batches. The default, 0, refuses every batch. */
  readonly maxBatchSize: number
  /** How long one run of a handler may take. A wait to start, or for the client's answer, has as long again. The default is 10 minutes. */
  readonly requestTimeout: number
  /** How long running handlers may go without any of them replying, once input has ended. The default is 5 seconds. */
  readonly drainTimeout: number
  /**
   * Whether a `Violation` fails only its own request (`"refuse"`, the default) or ends `serve` with that error
   * (`"close"`).
   */
  readonly onViolation: "refuse" | "close"
}

/**
 * The `limits` option of a server. It has the fields of `Limits`, and the timeouts may be any duration, such as `"30
 * seconds"`. A limit that is omitted or zero gets its default.
 */
export type Options = {
  readonly [Field in keyof Limits]?: (Field extends `${string}Timeout` ? Duration.Input : Limits[Field]) | undefined
}

const leastMemory = 8 * MiB

/**
 * The default limits. Those for input, output, message size and concurrency are also ceilings, which only
 * `Limits.raised` can exceed.
 *
 * @example
 * ```ts
 * import { Limits } from "sluice-mcp"
 *
 * const limits: Limits.Options = { maxOutputBytes: Limits.defaults.maxOutputBytes / 4 }
 * ```
 */
export const defaults: Limits = Object.freeze({
  memory: Math.max(leastMemory, Math.floor(heapLimit() / 4)),
  maxInputBytes: 256 * KiB,
  maxOutputBytes: 256 * KiB,
  maxMessageBytes: 256 * KiB + frameOverheadBytes,
  maxDepth: 128,
  maxConcurrentRequests: 8,
  maxWaitingRequests: 1024,
  maxBatchSize: 0,
  requestTimeout: 600_000,
  drainTimeout: 5000,
  onViolation: "refuse"
})

const ceilings = ["maxInputBytes", "maxOutputBytes", "maxMessageBytes", "maxConcurrentRequests"] as const
/** Schemas and `JSON.stringify` recurse, and a few thousand levels overflow the stack. */
const deepest = 1000

/**
 * Lets the limits of a server or of one item exceed the ceilings, for example to send images or big files. They all
 * stay within `memory`.
 *
 * @example
 * ```ts
 * import { Limits, Server } from "sluice-mcp"
 *
 * const server = Server.runStdio({ name: "photos", limits: Limits.raised({ maxOutputBytes: 4 * 1024 * 1024 }) })
 * ```
 */
export const raised = (options: Options): Options => Object.assign({ [Raised]: true }, options)

/**
 * Checks limits and fills in the defaults. A server does this itself, so you need it only to use a stage alone.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Limits, Rpc } from "sluice-mcp"
 *
 * const filter = Effect.map(Limits.make({ maxDepth: 32 }), (limits) => Rpc.filter(limits))
 * ```
 */
export const make: (options?: Options) => Effect.Effect<Limits, InvalidConfig> = Effect.fnUntraced(function* (
  options: Options = {}
) {
  const invalid = (field: string, problem: string): InvalidConfig =>
    new InvalidConfig({ field: `limits.${field}`, problem })
  const bound = (field: keyof Limits & ("memory" | `max${string}`), fallback = defaults[field]) =>
    count(`limits.${field}`, options[field], fallback)

  const unknown = Object.keys(options).find((field) => !Object.hasOwn(defaults, field))
  if (unknown !== undefined) return yield* invalid(unknown, `is not one of ${Object.keys(defaults).join(", ")}`)

  const maxInputBytes = yield* bound("maxInputBytes")
  const maxOutputBytes = yield* bound("maxOutputBytes")
  const leastFrame = Math.max(maxInputBytes, maxOutputBytes) + frameOverheadBytes
  const limits: Limits = {
    memory: yield* bound("memory"),
    maxInputBytes,
    maxOutputBytes,
    maxMessageBytes: yield* bound("maxMessageBytes", Math.max(defaults.maxMessageBytes, leastFrame)),
    maxDepth: yield* bound("maxDepth"),
    maxConcurrentRequests: yield* bound("maxConcurrentRequests"),
    maxWaitingRequests: yield* bound("maxWaitingRequests"),
    maxBatchSize: yield* bound("maxBatchSize"),
    requestTimeout: yield* millis("limits.requestTimeout", options.requestTimeout, defaults.requestTimeout),
    drainTimeout: yield* millis("limits.drainTimeout", options.drainTimeout, defaults.drainTimeout),
    onViolation: options.onViolation ?? defaults.onViolation
  }

  const over = Raised in options ? undefined : ceilings.find((field) => limits[field] > defaults[field])
  if (over !== undefined) return yield* invalid(over, aboveCeiling(defaults[over]))
  if (limits.maxMessageBytes < leastFrame) {
    const mend = "raise it, or lower maxInputBytes and maxOutputBytes"
    return yield* invalid("maxMessageBytes", `is below ${leastFrame}, the larger payload and its envelope; ${mend}`)
  }
  const huge = ceilings.find((field) => field.endsWith("Bytes") && limits[field] > longestFrameBytes)
  if (huge !== undefined) return yield* invalid(huge, `must be at most ${longestFrameBytes}, its envelope included`)
  if (limits.memory < leastMemory) return yield* invalid("memory", `is in bytes, and must be at least ${leastMemory}`)
  if (limits.maxDepth > deepest) return yield* invalid("maxDepth", `must be at most ${deepest}`)
  if (!["refuse", "close"].includes(limits.onViolation)) {
    return yield* invalid("onViolation", 'must be "refuse" or "close"')
  }
  return Object.freeze(limits)
})
