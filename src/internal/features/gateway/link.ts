/** One process of an upstream, or one connection to it, which is started again whenever it ends. */
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { ServerFault } from "../../base/errors.ts"
import { cut, type JsonObject, stringify } from "../../base/json.ts"
import { type Port, tell } from "../../server/call/port.ts"
import { connect, type Connected } from "../../client/connect.ts"
import type { Budget } from "../../client/connection.ts"
import type { ClientError, RpcError } from "../../client/errors.ts"
import type { Notification } from "../../client/incoming.ts"
import type { Question } from "../../client/session.ts"
import type { Spawn, Target } from "../../client/target.ts"
import { isStateless } from "../../protocol/revision.ts"
import type { ServerCore } from "../../server/core.ts"
import { relayed } from "./extensions.ts"
import type { UpstreamLog } from "./log.ts"
import type { Peer } from "./peers.ts"
import { noSuchMethod } from "./questions.ts"
import { Roots } from "./roots.ts"
import { Subscriptions } from "./subscriptions.ts"
import { type Flight, Traffic } from "./traffic.ts"

/** How long a request waits for an upstream that is starting. */
export const startWaitMillis = 10_000
/** Long enough for `npx` or `uvx` to download a server. */
const startMillis = 120_000
const firstPauseMillis = 250
const longestPauseMillis = 30_000
/** A call does not wait out a longer pause than this. */
const shortPauseMillis = 1000
/** After an upstream has run for this long, the pause before a restart is the first one again. */
const steadyMillis = 10_000
/** The upstream's open questions: four times what one client may have, so that one who answers none does not use them all. */
const maxQuestions = 256

const crowded = (isShared: boolean): string =>
  "asked a question that was refused, since it could be for any of several clients. " +
  (isShared
    ? 'Give each caller a process with isolation: "caller" (--isolation caller)'
    : "Give each client its own key") +
  ", or end long calls with timeout (--timeout)"

const runsOnce =
  '. If it can run only once, as when it holds a port or a lock, set isolation: "shared" (--isolation shared)'

export interface LinkOptions {
  readonly core: ServerCore
  readonly budget: Budget
  readonly target: Target
  readonly spawn: Spawn | undefined
  readonly log: UpstreamLog
  /** Only a link that serves at most one client may have roots. */
  readonly hasRoots: boolean
  /** False if not even a question within one call may ask for roots. */
  readonly relaysRoots: boolean
  /** Whether it is started for a call, beside another process or connection of the same upstream. */
  readonly isCopy?: boolean
  /** Runs beside each connection, until that ends. */
  readonly whileUp?: (live: Live) => Effect.Effect<void, never, Scope.Scope>
  readonly onDown?: () => void
  readonly onListChanged?: (method: string) => void
}

/** What lasts as long as one connection. */
export interface Live extends Connected {
  readonly traffic: Traffic
  readonly roots: Roots | undefined
}

const unavailable: Effect.Effect<never, ServerFault> = Effect.suspend(() =>
  Effect.fail(
    new ServerFault({
      message: "The upstream server is not available; the request was not sent"
    })
  )
)

export class Link {
  readonly subscriptions: Subscriptions
  readonly relaysRoots: boolean
  readonly isRemote: boolean
  /** Takes the log messages that come between calls, where there is only one client that they can be for. */
  betweenCalls: Port | undefined
  readonly #options: LinkOptions
  #live: Live | undefined
  #firstUser: Peer | undefined
  #isShared = false
  /** The outcome of the attempt that is under way, or about to be. */
  #next: Deferred.Deferred<Live | undefined> | undefined = Deferred.makeUnsafe()

  constructor(options: LinkOptions) {
    this.#options = options
    this.subscriptions = new Subscriptions(options.log)
    this.relaysRoots = options.relaysRoots
    this.isRemote = "url" in options.target
  }

  get hasTakenRoots(): boolean {
    return this.#live?.roots?.wereGiven === true
  }

  /** The connection. One that is on its way is waited for. */
  get ready(): Effect.Effect<Live, ServerFault> {
    if (this.#live !== undefined) return Effect.succeed(this.#live)
    if (this.#next === undefined) return unavailable
    // The call that a copy was started for has nothing else to wait for.
    const millis = this.#options.isCopy ? startMillis : startWaitMillis
    return Effect.flatMap(Effect.timeoutOption(Deferred.await(this.#next), millis), (outcome) =>
      outcome._tag === "Some" && outcome.value !== undefined ? Effect.succeed(outcome.value) : unavailable
    )
  }

  /** Keeps the upstream running until this is interrupted. */
  get run(): Effect.Effect<never> {
    const { log, onDown } = this.#options
    return Effect.gen({ self: this }, function* () {
      for (let pause = firstPauseMillis; ; pause = Math.min(2 * pause, longestPauseMillis)) {
        this.#next ??= Deferred.makeUnsafe()
        const problem = yield* Effect.scoped(
          Effect.map(this.#once, ({ why, ranMillis, wasCalled }) => {
            if (ranMillis >= steadyMillis) pause = firstPauseMillis
            // A call may have ended it, and one caller must not be able to lock the others out.
            if (wasCalled) pause = Math.min(pause, shortPauseMillis)
            this.#settle(undefined)
            if (pause <= shortPauseMillis) this.#next = Deferred.makeUnsafe()
            onDown?.()
            return why
          })
        )
        log.warn(`${problem}. It is tried again in ${pause / 1000} s`)
        yield* Effect.sleep(pause)
      }
    }).pipe(Effect.ensuring(Effect.sync(() => this.#settle(undefined))))
  }

  /** Called before each use of a link that is not one caller's own. */
  usedBy(user: Peer): void {
    this.#isShared ||= user !== (this.#firstUser ??= user)
  }

  /** Logs why a request got no answer, which its client is not told. */
  failed(method: string, error: ClientError): void {
    if (error._tag === "RpcError") return
    const kind = error._tag === "Disconnected" ? `lost ${error.status}` : "bad reply"
    this.#options.log.fold(kind, `failed a ${method}: ${error.message}`)
  }

  rootsChanged(peer: unknown): void {
    this.#live?.roots?.changed(peer)
  }

  /** A notification that came for `flight`, or for no call that the transport can name. */
  hear(notification: Notification, traffic: Traffic, flight?: Flight): void {
    const { method, params } = notification
    if (method.endsWith("/list_changed")) this.#options.onListChanged?.(method)
    else if (method === "notifications/resources/updated") this.subscriptions.updated(String(params.uri))
    else if (method !== "notifications/message") return
    else if (this.#options.core.logging && (flight ?? traffic).hear(notification)) return
    else if (traffic.isQuiet && this.betweenCalls !== undefined) tell(this.betweenCalls, notification)
    else this.#options.log.said(() => `logged: ${stringify(params)}`)
  }

  #settle(live: Live | undefined): void {
    const next = this.#next
    this.#live = live
    this.#next = undefined
    if (next !== undefined) Deferred.doneUnsafe(next, Effect.succeed(live))
  }

  /** One connection, from its start to its end. */
  get #once(): Effect.Effect<
    { readonly why: string; readonly ranMillis: number; readonly wasCalled: boolean },
    never,
    Scope.Scope
  > {
    const serve = Effect.fnUntraced({ self: this }, function* (this: Link, live: Live) {
      const since = performance.now()
      yield* Effect.forkScoped(this.subscriptions.keep(live), { startImmediately: true })
      yield* Effect.forkScoped(this.#options.whileUp?.(live) ?? Effect.void)
      this.subscriptions.refresh()
      this.#settle(live)
      const { message } = yield* live.connection.ended
      return { why: `has stopped: ${message}`, ranMillis: performance.now() - since, wasCalled: live.traffic.wasUsed }
    })
    return Effect.matchCauseEffect(Effect.timeout(this.#connect(), startMillis), {
      onSuccess: serve,
      onFailure: (cause) => {
        const error = Cause.squash(cause)
        const why = Cause.isTimeoutError(error)
          ? `no answer to server/discover or initialize came in ${startMillis / 1000} s`
          : (error as Error).message
        const advice = this.#options.isCopy && "command" in this.#options.target ? runsOnce : ""
        return Effect.succeed({ why: `did not start: ${why}${advice}`, ranMillis: 0, wasCalled: false })
      }
    })
  }

  #connect(): Effect.Effect<Live, unknown, Scope.Scope> {
    const { core, budget, target, spawn, log, hasRoots, isCopy } = this.#options
    const traffic = new Traffic(() => this.#isShared)
    const roots = hasRoots ? new Roots() : undefined
    const onRequest = (question: Question): Effect.Effect<JsonObject, RpcError> => {
      if (question.method === "roots/list") return roots?.answer(question, traffic) ?? Effect.fail(noSuchMethod())
      if (traffic.isCrowded) log.fold("crowded", crowded(this.#isShared))
      return Effect.map(traffic.ask(question), ([answer]) => answer)
    }
    const connecting = connect(target, {
      spawn,
      budget,
      limits: { maxQuestions },
      clientInfo: { name: core.config.name, version: core.config.version },
      // An older server is told once, for all clients. A question that its client cannot answer is refused.
      capabilities: {
        elicitation: { form: {}, url: {} },
        sampling: { tools: {} },
        roots: roots && { listChanged: true },
        extensions: relayed
      },
      logLevel: core.logging ? "debug" : undefined,
      onRequest,
      onNotification: (notification) => this.hear(notification, traffic),
      onDropped: (problem, text) =>
        log.said(() => `sent output that was ignored (${problem}): ${cut(text ?? "", 256)}`),
      onStderr: (line) => log.said(() => `wrote: ${line}`)
    })
    return Effect.flatMap(connecting, (connected) => {
      const live = { ...connected, traffic, roots }
      if (isStateless(connected.session.revision)) {
        // A call may come at once, and a URL's transport learns its headers from the list.
        const listsFirst = isCopy && this.isRemote
        return listsFirst ? Effect.as(Effect.ignore(connected.session.list("tools")), live) : Effect.succeed(live)
      }
      if (roots === undefined) return Effect.succeed(live)
      // A round trip lets a server that wants roots say so before the first call.
      return Effect.as(Effect.ignore(Effect.timeout(connected.session.round("ping", {}), shortPauseMillis)), live)
    })
  }
}
