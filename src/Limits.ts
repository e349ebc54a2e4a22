/** The bounds that a server holds its peers to. A value exactly at its bound passes. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { InvalidConfig } from "./Errors.ts"
import { count, frameOverheadBytes, KiB, MiB, millis } from "./internal/bounds.ts"

/** Checked limits, with every default filled in and durations in milliseconds. */
export interface Limits {
  /** The UTF-8 bytes of one request's `arguments`, as received. */
  readonly maxInputBytes: number
  /** One encoded result, without the fields that the protocol adds. */
  readonly maxOutputBytes: number
  /** One frame or body, in or out, without its line end. */
  readonly maxMessageBytes: number
  /** The nesting of a message, whose envelope is the first level. */
  readonly maxDepth: number
  /** Running handlers of one stdio connection, HTTP session or known caller. */
  readonly maxConcurrentRequests: number
  /** Requests of one such peer that wait for a slot. */
  readonly maxWaitingRequests: number
  /** Members of a batch, in the revisions that have batches. At 0, every batch is refused. */
  readonly maxBatchSize: number
  /** One run of a handler, its waits for the client included. */
  readonly requestTimeout: number
  /** How long running handlers may go without any of them replying, once input has ended. */
  readonly drainTimeout: number
  /** Whether a `Violation` costs one request, or ends `serve` with that error. */
  readonly onViolation: "refuse" | "close"
}

/** Limits as a user gives them. An omitted or zero bound selects its default. */
export type Options = {
  readonly [Field in keyof Limits]?: (Field extends `${string}Timeout` ? Duration.Input : Limits[Field]) | undefined
}

/** The default limits. Those for input, output, message and concurrency are also ceilings: see `raised`. */
export const defaults: Limits = Object.freeze({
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

const Raised = Symbol.for("sluice-mcp/Limits/raised")
const ceilings = ["maxInputBytes", "maxOutputBytes", "maxMessageBytes", "maxConcurrentRequests"] as const
/** Schemas and `JSON.stringify` recurse, and a few thousand levels overflow the stack. */
const deepest = 1000
/** A frame is held as one string, and the runtime has none much longer than this. */
const longest = 500 * MiB

/** Lets these limits pass the ceilings, for images or big files. The memory bound grows with them. */
export const raised = (options: Options): Options => Object.assign({ [Raised]: true }, options)

/** Checks limits and fills in the defaults. Servers call it; you need it only to use a stage alone. */
export const make: (options?: Options) => Effect.Effect<Limits, InvalidConfig> = Effect.fnUntraced(function* (
  options: Options = {}
) {
  const invalid = (field: string, problem: string): InvalidConfig =>
    new InvalidConfig({ field: `limits.${field}`, problem })
  const bound = (field: keyof Limits & `max${string}`, fallback = defaults[field]) =>
    count(`limits.${field}`, options[field], fallback)

  const unknown = Object.keys(options).find((field) => !Object.hasOwn(defaults, field))
  if (unknown !== undefined) return yield* invalid(unknown, `is not one of ${Object.keys(defaults).join(", ")}`)

  const maxInputBytes = yield* bound("maxInputBytes")
  const maxOutputBytes = yield* bound("maxOutputBytes")
  const leastFrame = Math.max(maxInputBytes, maxOutputBytes) + frameOverheadBytes
  const limits: Limits = {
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
  if (over !== undefined) {
    return yield* invalid(over, `is above its ceiling of ${defaults[over]}; to go higher, use Limits.raised({ ... })`)
  }
  if (limits.maxMessageBytes < leastFrame) {
    const mend = "raise it, or lower maxInputBytes and maxOutputBytes"
    return yield* invalid("maxMessageBytes", `is below ${leastFrame}, the larger payload and its envelope; ${mend}`)
  }
  const huge = ceilings.find((field) => field.endsWith("Bytes") && limits[field] > longest)
  if (huge !== undefined) return yield* invalid(huge, `must be at most ${longest}, its envelope included`)
  if (limits.maxDepth > deepest) return yield* invalid("maxDepth", `must be at most ${deepest}`)
  if (!["refuse", "close"].includes(limits.onViolation)) {
    return yield* invalid("onViolation", 'must be "refuse" or "close"')
  }
  return Object.freeze(limits)
})
