/** What the nodes of one server share. A single node keeps it all in memory; `Redis.layer` provides the other kind. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { RateLimiter } from "effect/persistence/RateLimiter"
import type * as Scope from "effect/Scope"
import { Overloaded } from "../../Errors.ts"
import type { Pool } from "../limits/pool.ts"
import type { ClientInfo, LogLevel } from "../protocol/peer.ts"

/** All that is kept of a session, besides its subscriptions. */
export interface SessionRecord {
  readonly transport: "streamable" | "sse"
  readonly peer: ClientInfo
  /** A digest of the caller who opened it. */
  readonly owner: string | undefined
  readonly logLevel: LogLevel | undefined
}

/** Whose share of a pool something counts against: a session's `owner`, or one of the two below, which no digest is. */
export type Account = string
/** All anonymous peers together. */
export const anonymous: Account = "anonymous"
/** What a node does for no one caller. */
export const ownAccount: Account = "node"

export const accountOf = (owner: SessionRecord["owner"]): Account => owner ?? anonymous

/** The events of one stream that follow a given one. */
export interface Replay {
  readonly events: ReadonlyArray<string>
  /** Whether the stream's last event is among them, or before them. */
  readonly finished: boolean
  /** The event that ends an unfinished stream if its node is lost. A store that goes with that node need not keep it. */
  readonly ifLost?: string | undefined
}

/** Sessions. Every operation fails with `Overloaded` when the store is out of reach, or its account asks too much at once. */
export interface Store {
  /**
   * At the cap, the least recently used idle session of whoever has most makes room. It fails if none is idle but those of
   * callers who have fewer than this one.
   */
  open(id: string, record: SessionRecord): Effect.Effect<void, Overloaded>
  /** Counts as a use of the session. */
  get(id: string, account: Account): Effect.Effect<SessionRecord | undefined, Overloaded>
  /** Does nothing to a session that has ended. */
  update(id: string, record: SessionRecord): Effect.Effect<void, Overloaded>
  close(id: string, account: Account): Effect.Effect<void, Overloaded>
  /** Past the bound on all sessions' subscriptions, only those who have few may have more. */
  subscribe(id: string, uri: string, account: Account): Effect.Effect<void, Overloaded>
  unsubscribe(id: string, uri: string, account: Account): Effect.Effect<void, Overloaded>
  subscriptions(id: string, account: Account): Effect.Effect<ReadonlyArray<string>, Overloaded>
  /** Keeps events for resumption, numbered from `first`. The oldest stream of whoever has most makes room. */
  append(id: string, stream: string, first: number, replay: Replay, account: Account): Effect.Effect<void, Overloaded>
  /** What is still kept after event number `after`. Undefined if nothing of the stream is. */
  replay(id: string, stream: string, after: number, account: Account): Effect.Effect<Replay | undefined, Overloaded>
  /** Whether it is in reach, and takes writes. */
  readonly healthy: Effect.Effect<boolean>
  /** Where records can vanish, as in a flush, `handler` hears every few seconds of each busy session that has none. */
  onMissing?(handler: (id: string) => void): void
}

export const sessionsFull = (): Overloaded =>
  new Overloaded({ reason: "capacity.maxSessions is used up, with none idle" })

export const subscriptionsFull = (): Overloaded =>
  new Overloaded({
    reason: "too many subscriptions (1,024, or 64 KiB of URIs, for each subscriber; and the server's own bound)"
  })

export interface StoreOptions {
  /** What a store in this process draws on. */
  readonly memory: Pool
  readonly maxSessions: number
  readonly idleMillis: number
  /** How long the events of a stream outlive its last one. */
  readonly replayMillis: number
  /** The sessions that have a request or a stream open on this node, which are not idle. */
  readonly busy: { has(id: string): boolean; keys(): Iterable<string> }
}

/** The failure of a command that never left this node. After any other, the command may have taken effect. */
export class Unsent extends Overloaded {}

/** Carries text to the other nodes, at most once. */
export interface Bus {
  publish(message: string, account: Account): Effect.Effect<void, Overloaded>
  /**
   * `receive` is called as each message arrives, so nothing queues. It gets undefined after a break in the connection,
   * when messages may have been missed; and then `unheard` if some that this node published may have reached nobody.
   */
  subscribe(
    receive: (message: string | undefined, unheard?: boolean) => Effect.Effect<void>
  ): Effect.Effect<void, never, Scope.Scope>
}

/** A long text that paging keeps. */
export interface KeptText {
  readonly caller: string | undefined
  readonly id: string
  readonly account: Account
  /** Whose it is among the anonymous peers, who share their account's part of the pool by the same rule as accounts do. */
  readonly owner: string
  /** Short, and read by paging alone. */
  readonly record: string
  /** The length of the text in UTF-8. */
  readonly bytes: number
}

/** The texts of paged results. Each lasts `keptTextMillis`, unless it has to make room. */
export interface Texts {
  /** The oldest texts of whoever holds most make room. It fails rather than take from one who holds less. */
  keep(kept: KeptText, text: string): Effect.Effect<void, Overloaded>
  record(id: string, account: Account): Effect.Effect<string | undefined, Overloaded>
  /** A range of the text's UTF-8, whose last character may be broken. It is empty if the text is gone. */
  read(id: string, start: number, length: number, account: Account): Effect.Effect<string, Overloaded>
}

export const textsFull = (): Overloaded => new Overloaded({ reason: "there is no room to keep a paged result" })

/** The sealed records of logins and accounts. A key is a digest, and a time is in milliseconds since 1970. */
export interface Records {
  get(key: string): Promise<string | undefined>
  set(key: string, sealed: string, expiresAt: number | undefined): Promise<void>
  remove(key: string): Promise<void>
  /** False if another has the lock. It lasts `millis` at most. */
  lock(key: string, holder: string, millis: number): Promise<boolean>
  unlock(key: string, holder: string): Promise<void>
  /** Drops what has expired, and replaces each record for which `reseal` gives a text, unless it has changed meanwhile. */
  tidy(reseal: ((key: string, sealed: string) => string | undefined) | undefined): Promise<void>
}

export interface Cluster {
  readonly records: Effect.Effect<Records>
  readonly texts: Texts
  readonly store: (options: StoreOptions) => Effect.Effect<Store, never, Scope.Scope>
  readonly bus: Bus
  readonly rateLimiter: Pick<RateLimiter, "consume">
}

export const Cluster: Context.Reference<Cluster | undefined> = Context.Reference<Cluster | undefined>(
  "sluice-mcp/Cluster",
  { defaultValue: () => undefined }
)
