/** What the dispatch core asks of a transport below it, and offers to the methods above it. */
import type * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Declined, OutputLimit, Overloaded, WireError } from "../../Errors.ts"
import type { JsonObject } from "../base/json.ts"
import type { Secrets } from "../base/secrets.ts"
import type { FrameLimits } from "../protocol/frameLimits.ts"
import type { Answer, Incoming, Notice, Refusal, Reply, Request, Result } from "../protocol/messages.ts"
import type { ClientInfo, LogLevel } from "../protocol/peer.ts"
import type { Gate } from "../limits/gate.ts"
import type { Asked, HeldCall, Holds } from "./holds.ts"
import type { Question } from "./question.ts"
import type { Memory } from "../limits/memory.ts"
import type { Scheduler } from "../limits/scheduler.ts"

/** How far a request has got. One that is `forbidden` lacks a scope, and is on its way to being refused. */
export type Stage = "waiting" | "running" | "forbidden"

/** Where the messages that belong to a request go. */
export interface Outlet {
  /** Sends what must not be lost. False if nothing but the answer can travel here. */
  send(notice: Notice): boolean
  /** Sends now if there is room. If not, the latest offer under each `key` follows later, and the others are dropped. */
  offer(notice: () => Notice, key?: object): void
  /** Forgets an offer that has not been sent. */
  retract(key: object): void
  /** Hears each change of stage. A request is `running` until this is told otherwise. */
  reached?(stage: Stage): void
  /** Makes room for a long reply, which `answer` then gets at once. False if there is none to be had. */
  makeRoom?(bytes: number): boolean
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
  /** @internal Whose accounts it may use. Unlike a caller's name, this is never given to anybody else. */
  readonly accountOwner?: string | undefined
}

/** The owner is not enumerable, so that a handler which shows its credentials does not show a digest of the key. */
export const withOwner = (credentials: Credentials, owner: string | undefined): Credentials =>
  owner === undefined
    ? credentials
    : Object.defineProperty(credentials, "accountOwner", { value: owner, enumerable: false })

/** What a peer that began with a handshake has asked the server to remember. */
export interface Session {
  readonly logLevel: LogLevel | undefined
  /** Called with each of its requests. */
  heard(peer: ClientInfo): void
  setLogLevel(level: LogLevel): Effect.Effect<void, Overloaded>
  subscribe(uri: string): Effect.Effect<void, unknown>
  unsubscribe(uri: string): Effect.Effect<void, Overloaded>
}

/** What a transport knows of a request, besides its frame. */
export interface Sender {
  readonly outlet: Outlet
  readonly services: Context.Context<never>
  readonly session: Session | undefined
  /** The id of the HTTP session that the request is part of, or opens. */
  readonly sessionId?: string | undefined
  readonly caller: string | undefined
  readonly auth: Credentials | undefined
  /** Absent on stdio. */
  readonly headers: Readonly<Record<string, string | undefined>> | undefined
  /** What the HTTP request takes in memory, since a handler keeps it there. */
  readonly requestBytes?: number
  /** Present where a request goes on after its client has hung up, because the client may come back for the reply. */
  readonly client?: { readonly hungUp: boolean }
}

export const bearerIn = (headers: Sender["headers"]): string | undefined =>
  /^Bearer +(\S+) *$/i.exec(headers?.authorization ?? "")?.[1]

/** An API key without what gets pasted along with it: white space, quotes and the word `Bearer`. */
export const unwrapKey = (pasted = ""): string | undefined => {
  const words = pasted.split(/[\s"'‘’“”]+/).filter((word) => !/^(?:Bearer)?$/i.test(word))
  return words.length === 1 ? words[0] : undefined
}

/** The access token or API key that came with a request, so that a log can leave it out. */
export const tokenIn = (headers: Sender["headers"]): string | undefined =>
  unwrapKey(headers?.authorization) ?? bearerIn(headers) ?? unwrapKey(headers?.["x-api-key"])

/** What the log of a request's failure must leave out. */
export const secretsOf = ({ sender, port }: Pick<RequestContext, "sender" | "port">): Secrets => [
  tokenIn(sender.headers),
  ...(port?.secrets ?? [])
]

/** Why the server interrupted a handler. */
export type Interruption = "cancelled" | "suspended" | "timed out"

/** How a call has ended. */
export type CallOutcome = "ok" | "tool_error" | "denied" | "declined" | "failed" | "cancelled"

/** What the log and the audit trail need to know of a call. */
export interface CallFacts {
  readonly id: string
  readonly method: string
  readonly name: string
  readonly caller: string | undefined
  readonly upstream?: string | undefined
  /** Why it has failed, where its answer does not tell. A denied tool, for one, is answered as an unknown one is. */
  verdict?: Extract<CallOutcome, "tool_error" | "denied" | "declined"> | undefined
  /** The context in which its handler began, with the span and the log annotations of middleware. */
  logContext?: Context.Context<never> | undefined
  /** The tokens of accounts that it has been given, which the log leaves out. */
  secrets?: ReadonlyArray<string> | undefined
}

/** A running request, as its method sees it. */
export interface RequestContext {
  /** Set by the method, once it has one. */
  port: CallFacts | undefined
  readonly request: Request
  readonly route: Route
  readonly sender: Sender
  /** How long it waited for its turn. */
  readonly queuedMillis: number
  /** Whether it has been answered or cancelled, after which nothing more is sent for it. */
  readonly over: boolean
  readonly interruption: Interruption | undefined
  /** The error that it was answered with while its handler ran, if that is why the handler was interrupted. */
  readonly stoppedBy?: WireError | undefined
  /** Asks the client, and waits for the answer without a slot. */
  ask(question: Question): Effect.Effect<unknown, Declined | Overloaded | OutputLimit>
  /** Waits in the same way for something that the user does elsewhere, such as on a page. */
  waitForUser<A, E>(done: Effect.Effect<A, E>): Effect.Effect<A, E | Declined | Overloaded | OutputLimit>
  /** Lets the handler outlive the request, which `word` then answers with its questions. It must come before `ask`. */
  hold(holds: Holds, word: (asked: Asked) => Result): HeldCall
  /** Gives back the memory for working, once the handler has let go of its parsed arguments for good. */
  dropArguments(): void
  /** Interrupts the handler, and replies with `result` once it has unwound. */
  suspend(result: Result): void
  /** Completes when the peer's input has ended, or the server is stopping. */
  readonly closing: Effect.Effect<void>
  /** Whether its connection is ending, in good order or not. A cancel is then not its client's wish. */
  readonly isClosing: boolean
}

/** How one kind of request runs. */
export interface Route {
  /** Labels for telemetry, which never hold a peer's text. */
  readonly method: string
  readonly target?: string | undefined
  /** The server or the API that serves the target, if that is not this one. */
  readonly upstream?: string | undefined
  /** Gives the request that it runs, if that arrives inside another. */
  readonly carried?: ((request: Request) => Request) | undefined
  /** Whether it only brings answers to a task, and so is no call of its own. */
  readonly isAnswer?: boolean | undefined
  /**
   * A `handler` needs a slot. What is `instant` runs no user code, and a `listen` has a limit of its own. An `answer` waits
   * for a held call, which has the slot and the deadline.
   */
  readonly kind: "handler" | "instant" | "listen" | "answer"
  /** Whether its handler may ask the client. */
  readonly asks?: boolean | undefined
  /** The parameter that names what the request is about. */
  readonly subject?: string | undefined
  readonly gate?: Gate | undefined
  /** Gives the gates to pass in the place of those that all requests share. */
  readonly narrow?: ((shared: ReadonlyArray<Gate>) => ReadonlyArray<Gate>) | undefined
  readonly timeout?: number | undefined
  /** Its item's own limit, if that has one. */
  readonly maxOutputBytes?: number | undefined
  readonly run: (context: RequestContext) => Effect.Effect<Result, unknown>
  /** The route to take instead if the request lacks a scope, so that it does not queue for a handler it cannot run. */
  readonly ifForbidden?: (sender: Sender) => Route | undefined
  /** Whether this is such a route. */
  readonly forbidden?: boolean
  /** Whether it only tells the client that there is no room for the request. */
  readonly isOverloaded?: boolean
}

/** What a request can be doing once it is left waiting or suspended. */
export type Activity = "waiting" | "running" | "asking" | "listening"

/** What the log should know of a refusal, besides its error. */
export interface Circumstances {
  /** What was refused, in words that are not the peer's. */
  readonly subject?: string
  /** Whether the server's author may have to act, where the error's tag does not tell. */
  readonly warn?: boolean | undefined
  /** Which warnings it is folded with, where the error's tag is too broad. */
  readonly kind?: string | undefined
  readonly caller?: string | undefined
  /** Whether the error stands for an item that the caller may not use. */
  readonly isDenied?: boolean
}

/** How a request failed: the JSON-RPC code of its error, a result with `isError`, or no answer at all. */
export type Failure = number | "tool_error" | "cancelled"

export interface Monitor {
  /** The route's effect, in a span if a tracer is installed. */
  run(route: Route, context: RequestContext): Effect.Effect<Result, unknown>
  moved(from: Activity | undefined, to: Activity | undefined): void
  finished(route: Route, millis: number, failure: Failure | undefined): void
  refused(error: WireError, circumstances?: Circumstances): void
}

export type EndedRequest = Pick<RequestContext, "request" | "route" | "sender" | "port" | "stoppedBy">

/** Hears of each request once. */
export interface Auditor {
  /** `millis` is the time since it arrived. A request that was cancelled has no answer. */
  ended(request: EndedRequest, answer: Reply | Refusal | undefined, millis: number): void
  /** For a message, or a whole batch, that was refused before it was routed. */
  refused(message: Incoming, sender: Pick<Sender, "caller">): void
}

/** What a `Server` gives to `Dispatch.run` in place of one handler: a table of methods, with each item's limits. */
export interface Methods {
  /** Only a server makes one. */
  readonly _tag: "Methods"
  /** @internal */
  readonly limits: FrameLimits
  /** @internal */
  readonly monitor: Monitor
  /** @internal */
  readonly audit?: Auditor | undefined
  /** @internal */
  readonly memory: Memory
  /** @internal */
  readonly scheduler: Scheduler
  /** @internal Absent where no handler can ask. */
  readonly holds?: Holds
  /** @internal */
  route(request: Request, sender: Sender): Route
  /** @internal Hears of each notification but a cancel. */
  notified?(method: string, sender: Sender): void
  /** @internal The context that handlers run in, given that of the connection or request. */
  contextFor(context: Context.Context<never>): Context.Context<never>
  /** @internal A session that lasts as long as one channel, whose notifications go to `sender`. */
  openSession(sender: Omit<Sender, "session">): (Session & { close(): void }) | undefined
}
