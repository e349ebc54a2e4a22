/** What the dispatch core asks of a transport below it, and offers to the methods above it. */
import type * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Declined, OutputLimit, Overloaded, WireError } from "../../Errors.ts"
import type { Limits } from "../../Limits.ts"
import type { JsonObject } from "../json.ts"
import type { Answer, Notice, Request, Result } from "../protocol/messages.ts"
import type { LogLevel, Peer } from "../protocol/peer.ts"
import type { Gate } from "./gate.ts"

/** Where the messages that belong to a request go. */
export interface Outlet {
  /** Sends what must not be lost. False if nothing but the answer can travel here. */
  send(notice: Notice): boolean
  /** Sends now if there is room. If not, the latest offer under each `key` follows later, and the others are dropped. */
  offer(notice: () => Notice, key?: object): void
  /** Forgets an offer that has not been sent. */
  retract(key: object): void
  /** Called once for each request, with nothing if it was cancelled. */
  answer(answer: Answer | undefined): void
}

/** What a verified access token says. The token itself is not kept. */
export interface Credentials {
  /** Who is calling. Sessions, limits and sealed state belong to it, so it must not be shared between users. */
  readonly caller: string
  readonly scopes: ReadonlyArray<string>
  /** The claims of a JWT, or whatever a custom verifier adds. */
  readonly claims?: JsonObject | undefined
}

/** What a peer that began with a handshake has asked the server to remember. */
export interface Session {
  readonly logLevel: LogLevel | undefined
  /** Called with each of its requests. */
  heard(peer: Peer): void
  setLogLevel(level: LogLevel): Effect.Effect<void, Overloaded>
  subscribe(uri: string): Effect.Effect<void, unknown>
  unsubscribe(uri: string): Effect.Effect<void, Overloaded>
}

/** What a transport knows of a request, besides its frame. */
export interface Source {
  readonly outlet: Outlet
  readonly context: Context.Context<never>
  readonly session: Session | undefined
  readonly caller: string | undefined
  readonly auth: Credentials | undefined
  /** Absent on stdio. */
  readonly headers: Readonly<Record<string, string | undefined>> | undefined
}

/** The access token that came with a request, so that a log can leave it out. */
export const tokenIn = (headers: Source["headers"]): string | undefined =>
  /^Bearer +(\S+) *$/i.exec(headers?.authorization ?? "")?.[1]

/** Why the server interrupted a handler. */
export type Interruption = "cancelled" | "suspended" | "timed out"

/** A running request, as its method sees it. */
export interface Task {
  readonly request: Request
  readonly source: Source
  /** Whether it has been answered or cancelled, after which nothing more is sent for it. */
  readonly over: boolean
  readonly interruption: Interruption | undefined
  /** Sends the client a request, and waits for the result without a slot. `params` is JSON text. */
  ask(method: string, params: string): Effect.Effect<unknown, Declined | Overloaded | OutputLimit>
  /** Interrupts the handler, and replies with `result` once it has unwound. */
  suspend(result: Result): void
  /** Completes when the peer's input has ended, or the server is stopping. */
  readonly closing: Effect.Effect<void>
}

/** How one kind of request runs. */
export interface Route {
  /** Labels for telemetry, which never hold a peer's text. */
  readonly method: string
  readonly target?: string | undefined
  /** A `handler` needs a slot. What is `instant` runs no user code, and a `listen` has a limit of its own. */
  readonly kind: "handler" | "instant" | "listen"
  readonly gate?: Gate | undefined
  readonly timeout?: number | undefined
  readonly run: (task: Task) => Effect.Effect<Result, unknown>
}

/** What a request can be doing once it is left waiting or suspended. */
export type Activity = "waiting" | "running" | "asking" | "listening"

export interface Monitor {
  /** The route's effect, in a span if a tracer is installed. */
  run(route: Route, task: Task): Effect.Effect<Result, unknown>
  moved(from: Activity | undefined, to: Activity | undefined): void
  /** `failure` is an error's tag, `tool_error` or `cancelled`. */
  finished(route: Route, millis: number, failure: string | undefined): void
  refused(error: WireError): void
}

/** A server's methods, as dispatch sees them. */
export interface Methods {
  readonly limits: Limits
  readonly monitor: Monitor
  route(request: Request): Route
  /** The context that handlers run in, given that of the connection or request. */
  contextFor(context: Context.Context<never>): Context.Context<never>
  /** A session that lasts as long as one channel, whose notifications go to `source`. */
  openSession(source: Omit<Source, "session">): (Session & { close(): void }) | undefined
}
