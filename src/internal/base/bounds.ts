/** The limits that no option moves, and the checks that every configurable one shares. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { InvalidConfig } from "../../Errors.ts"

export const KiB: number = 1024
export const MiB: number = 1024 * KiB

/** Room in a frame for the envelope: the id, the server's identity and the fields that a revision adds. */
export const frameOverheadBytes: number = 4 * KiB
/** An id as it is echoed, quotes included. */
export const maxIdBytes: number = 3584
/** The server's name and version as JSON, which is what the overhead has left beside the longest id. */
export const maxIdentityBytes: number = 320
/** The settings that a client declares for one extension, as JSON. */
export const maxExtensionBytes: number = 256
/** The frames of one peer's requests that wait to start. */
export const maxWaitingBytes: number = 4 * MiB
/** Unwritten messages of one stream. */
export const maxOutboxBytes: number = MiB
/** A shorter message is queued without asking for room, since the lease of its job or its stream is larger. */
export const longMessageBytes: number = 4 * KiB
/** One peer's handlers that wait for its answer, and one handler's open questions. */
export const maxAsks: number = 64
/** What a call that outlives its request keeps alive of the transport's objects for that request. */
export const heldCallBytes: number = 12 * KiB
/** How long the state that an ask leaves with the client under `replay` can be used. */
export const stateLifetimeMillis: number = 60 * 60 * 1000
/** The names and results of finished steps that travel in that state. */
export const maxCarriedStepBytes: number = 64 * KiB
/** One peer's open `subscriptions/listen` requests. */
export const maxListens: number = 16
/** The resources that one listen or one session subscribes to, and the bytes of their URIs. */
export const maxSubscriptions: number = 1024
export const maxSubscriptionBytes: number = 64 * KiB

/** What a session store may hold over all sessions: their subscriptions, and the events kept for resumption. */
export const maxStoredSubscriptionBytes: number = 4 * MiB
export const maxReplayBytes: number = 16 * MiB
/** The events kept of one stream, besides its newest. */
export const maxStreamReplayBytes: number = MiB

/** What paging keeps: for how long, how much over all callers, and what each text counts as beyond its UTF-8. */
export const keptTextMillis: number = 10 * 60 * 1000
export const maxKeptTextBytes: number = 64 * MiB
export const keptTextOverheadBytes: number = KiB

/** The body of a request for a page or an OAuth endpoint. */
export const maxFormBytes: number = 16 * KiB

/** A whole number, with `fallback` standing in for an omitted or zero one. */
export const count = (field: string, value: unknown, fallback: number): Effect.Effect<number, InvalidConfig> => {
  if (value === undefined || value === 0) return Effect.succeed(fallback)
  return typeof value === "number" && Number.isSafeInteger(value) && value > 0
    ? Effect.succeed(value)
    : Effect.fail(new InvalidConfig({ field, problem: "must be a positive whole number; omit it for the default" }))
}

/** A finite duration in milliseconds, with `fallback` standing in for an omitted or zero one. */
export const millis = (
  field: string,
  value: Duration.Input | undefined,
  fallback: number
): Effect.Effect<number, InvalidConfig> => {
  const duration = value === undefined ? Option.some(Duration.zero) : Duration.fromInput(value)
  const ms = Option.isSome(duration) && !Number.isNaN(value) ? Duration.toMillis(duration.value) : Number.NaN
  if (ms === 0) return Effect.succeed(fallback)
  return ms > 0 && Number.isFinite(ms)
    ? Effect.succeed(ms)
    : Effect.fail(new InvalidConfig({ field, problem: 'must be a positive, finite duration, such as "30 seconds"' }))
}

/** The mark that `Limits.raised` puts on limits. */
export const Raised: unique symbol = Symbol.for("sluice-mcp/Limits/raised")

/** A frame is held as one string, and the runtime has none much longer than this. */
export const longestFrameBytes: number = 500 * MiB

export const aboveCeiling = (ceiling: number): string =>
  `is above its ceiling of ${ceiling}; to go higher, use Limits.raised({ ... })`
