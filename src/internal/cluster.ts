/** What the nodes of one server share. A single node keeps it all in memory; `Redis.layer` provides the other kind. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { RateLimiter } from "effect/persistence/RateLimiter"
import type * as Scope from "effect/Scope"
import { Overloaded } from "../Errors.ts"
import type { LogLevel, Peer } from "./protocol/peer.ts"

/** All that is kept of a session, besides its subscriptions. */
export interface SessionRecord {
  readonly transport: "streamable" | "sse"
  readonly peer: Peer
  /** A digest of the caller who opened it. */
  readonly owner: string | undefined
  readonly logLevel: LogLevel | undefined
}

/** The events of one stream that follow a given one. */
export interface Replay {
  readonly events: ReadonlyArray<string>
  /** Whether the stream's last event is among them, or before them. */
  readonly finished: boolean
}

/** Sessions. Every operation fails with `Overloaded` when the store is out of reach. */
export interface Store {
  /** At the cap, the least recently used idle session makes room. With none idle, it fails. */
  open(id: string, record: SessionRecord): Effect.Effect<void, Overloaded>
  /** Counts as a use of the session. */
  get(id: string): Effect.Effect<SessionRecord | undefined, Overloaded>
  /** Does nothing to a session that has ended. */
  update(id: string, record: SessionRecord): Effect.Effect<void, Overloaded>
  close(id: string): Effect.Effect<void, Overloaded>
  subscribe(id: string, uri: string): Effect.Effect<void, Overloaded>
  unsubscribe(id: string, uri: string): Effect.Effect<void, Overloaded>
  subscriptions(id: string): Effect.Effect<ReadonlyArray<string>, Overloaded>
  /** Keeps events for resumption, numbered from `first`. The oldest, over all sessions, make room. */
  append(id: string, stream: string, first: number, replay: Replay): Effect.Effect<void, Overloaded>
  /** What is still kept after event number `after`. Undefined if nothing of the stream is. */
  replay(id: string, stream: string, after: number): Effect.Effect<Replay | undefined, Overloaded>
  readonly healthy: Effect.Effect<boolean>
}

export const sessionsFull = (): Overloaded =>
  new Overloaded({ reason: "capacity.maxSessions is used up, with none idle" })

export const subscriptionsFull = (): Overloaded =>
  new Overloaded({
    reason: "too many subscriptions (1,024, or 64 KiB of URIs, for each subscriber; and the server's own bound)"
  })

export interface StoreOptions {
  readonly maxSessions: number
  readonly idleMillis: number
  /** How long the events of a stream outlive its last one. */
  readonly replayMillis: number
  /** The sessions that have a request or a stream open on this node, which are not idle. */
  readonly busy: { has(id: string): boolean; keys(): Iterable<string> }
}

/** Carries text to the other nodes, at most once. */
export interface Bus {
  publish(message: string): Effect.Effect<void, Overloaded>
  /**
   * `receive` is called as each message arrives, so nothing queues. It gets undefined after a break in the connection,
   * when messages may have been missed.
   */
  subscribe(receive: (message: string | undefined) => Effect.Effect<void>): Effect.Effect<void, never, Scope.Scope>
}

export interface Cluster {
  readonly store: (options: StoreOptions) => Effect.Effect<Store, never, Scope.Scope>
  readonly bus: Bus
  readonly rateLimiter: Pick<RateLimiter, "consume">
}

export const Cluster: Context.Reference<Cluster | undefined> = Context.Reference<Cluster | undefined>(
  "sluice-mcp/Cluster",
  { defaultValue: () => undefined }
)
