/** One process of an upstream, or one connection to it, which is started again whenever it ends. */
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import { KiB } from "../../base/bounds.ts"
import { ServerFault } from "../../base/errors.ts"
import { cut, type JsonObject, stringify } from "../../base/json.ts"
import { distinctLength, type Redact, redactAll, redactorOf } from "../../base/redact.ts"
import { tokensIn } from "../../server/call/accounts.ts"
import { type Port, tell } from "../../server/call/port.ts"
import { connect, type Connected } from "../../client/connect.ts"
import type { Budget } from "../../client/connection.ts"
import { challengeOf, type ClientError, didNotRun, Disconnected, type RpcError } from "../../client/errors.ts"
import type { Authorize } from "../../client/http/remote.ts"
import type { Notification } from "../../client/incoming.ts"
import type { Question } from "../../client/session.ts"
import type { Spawn, Target } from "../../client/target.ts"
import type { Abilities } from "../../protocol/peer.ts"
import { isStateless } from "../../protocol/revision.ts"
import type { ServerCore } from "../../server/core.ts"
import type { UpstreamState } from "../../server/upstreams.ts"
import type { UpstreamLog } from "./log.ts"
import type { Peer } from "./peers.ts"
import { noSuchMethod } from "./questions.ts"
import { Roots } from "./roots.ts"
import { Subscriptions } from "./subscriptions.ts"
import type { Values } from "./target.ts"
import { capabilitiesOf, type Started, Terms } from "./terms.ts"
import { type Flight, Traffic } from "./traffic.ts"
import { keepLine, type Vitals } from "./vitals.ts"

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
/** A process that is finishing its calls may still print the token that it was started with. */
const maxHiddenTokens = 8
/** What a connection takes while it finishes its calls, when no instance pays for it any longer. */
export const finishingBytes: number = 64 * KiB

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
  /** Whether the target's headers or variables come from calls, so that it cannot start before the first. */
  readonly needsValues: boolean
  /** Whether it serves one caller alone. */
  readonly isOwn: boolean
  readonly spawn: Spawn | undefined
  readonly authorize?: Authorize | undefined
  readonly log: UpstreamLog
  readonly vitals: Vitals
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
  readonly started: Started
}

/** How a connection has ended. It has no `live` if it never started. */
interface Ending {
  readonly why: string
  readonly ranMillis: number
  readonly live?: Live
  /** Present if the server has refused its credentials. */
  readonly challenge?: string | undefined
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
  readonly vitals: Vitals
  /** Once it is `down`, it stays so until an attempt has succeeded. */
  state: UpstreamState = "idle"
  /** Takes the log messages that come between calls, where there is only one client that they can be for. */
  betweenCalls: Port | undefined
  /** What the server said when it refused to connect with an account's token. It is not tried again until a call wants it. */
  challenge: string | undefined
  /** Whether its last attempt to start, with the present headers or variables, has failed. */
  hasFailed = false
  readonly #wanted = Latch.makeUnsafe()
  /** The latest tokens of accounts that it has been given, which neither the log nor a client is shown. */
  #tokens: ReadonlyArray<string> = []
  #redact: Redact | undefined
  readonly #options: LinkOptions
  readonly #terms: Terms
  #live: Live | undefined
  /** The latest connection that was given up for a request's sake, and so is followed by another at once. */
  #replaced: Live | undefined
  #firstUser: Peer | undefined
  #isShared = false
  /** The last words of its latest process. */
  #stderr: Array<string> = []
  /** The outcome of the attempt that is under way, or about to be. */
  #next: Deferred.Deferred<Live | undefined> | undefined = Deferred.makeUnsafe()
  /** Completes when the connection that was last replaced has finished its calls. */
  #finishing: Effect.Effect<void> = Effect.void

  constructor(options: LinkOptions) {
    this.#options = options
    this.subscriptions = new Subscriptions(options.log)
    this.#terms = new Terms(options)
    this.vitals = options.vitals
    this.relaysRoots = options.relaysRoots
    this.isRemote = "url" in options.target
  }

  get hasTakenRoots(): boolean {
    return this.#live?.roots?.wereGiven === true
  }

  get awaitsClient(): boolean {
    return this.#terms.awaitsClient
  }

  /** Those of the latest call. It is another object whenever they have changed. */
  get values(): Values | undefined {
    return this.#terms.values
  }

  /** The connection, if there is one at the moment. */
  get live(): Live | undefined {
    return this.#live
  }

  /** A connection that suits a call with these values. One that is on its way is waited for. */
  ready(values: Values | undefined): Effect.Effect<Live, ServerFault> {
    if (values !== undefined) this.supply(values)
    if (this.#live?.connection.hasEnded === false) return Effect.succeed(this.#live)
    if (this.#live !== undefined) this.#next ??= Deferred.makeUnsafe()
    if (this.#next === undefined) return unavailable
    // The call that a copy was started for has nothing else to wait for.
    const millis = this.#options.isCopy || this.#options.needsValues ? startMillis : startWaitMillis
    return Effect.flatMap(Effect.timeoutOption(Deferred.await(this.#next), millis), (outcome) => {
      if (outcome._tag === "None" || outcome.value === undefined) return unavailable
      // It was started for another call, which goes first.
      const isOthers = this.#terms.needsRestart(outcome.value.started, values)
      return isOthers ? Effect.andThen(Effect.yieldNow, () => this.ready(values)) : Effect.succeed(outcome.value)
    })
  }

  /** Takes the headers or variables that a call has given, and says if they have yet to be tried. That happens at once. */
  supply(values: Values): boolean {
    const areNew = this.#terms.supply(values) || this.challenge !== undefined
    this.hasFailed &&= !areNew
    if (areNew) this.#hide(tokensIn(values))
    this.challenge = undefined
    this.#wanted.openUnsafe()
    if (areNew && this.#live === undefined) this.#next ??= Deferred.makeUnsafe()
    if (this.#live && this.#terms.needsRestart(this.#live.started, values))
      this.#replace("a call has other headers or variables")
    return areNew
  }

  /** Called with what the client can do, on a link that serves one client alone. */
  introduce(can: Abilities | undefined): void {
    if (can !== undefined && !this.#terms.introduce(can)) return
    const live = this.#live
    if (live === undefined || isStateless(live.session.revision)) return
    if (this.#terms.misinforms(live.started, live.traffic.wasUsed)) this.#replace("its client has other capabilities")
  }

  /** Keeps the upstream running until this is interrupted. */
  get run(): Effect.Effect<never> {
    const { log, onDown } = this.#options
    const tokens = (): ReadonlyArray<string> => this.#tokens
    return Effect.gen({ self: this }, function* () {
      log.secrets.add(tokens)
      if (this.#options.needsValues) yield* this.#terms.renewed(undefined)
      yield* this.#terms.known
      for (let pause = firstPauseMillis; ; pause = Math.min(2 * pause, longestPauseMillis)) {
        this.#next ??= Deferred.makeUnsafe()
        if (this.state === "down") this.vitals.restarts++
        else this.state = "starting"
        this.#stderr = []
        const { values } = this.#terms
        const scope = Scope.makeUnsafe()
        const ending = Effect.map(Scope.provide(this.#once, scope), ({ why, ranMillis, live, challenge }) => {
          if (challenge !== undefined && values === this.#terms.values && tokensIn(values) !== undefined) {
            this.challenge = challenge
            this.state = "idle"
            this.#wanted.closeUnsafe()
            this.#settle(undefined)
            onDown?.()
            return { why, isRoutine: false, awaitsToken: true }
          }
          this.hasFailed = live === undefined && values === this.#terms.values
          const [isSteady, wasCalled] = [ranMillis >= steadyMillis, live?.traffic.wasUsed === true]
          if (isSteady) pause = firstPauseMillis
          // A call may have ended it, and one caller must not be able to lock the others out.
          if (wasCalled) pause = Math.min(pause, shortPauseMillis)
          const isRoutine = live?.connection.isRetired === true && (isSteady || wasCalled || live === this.#replaced)
          this.state = isRoutine ? "starting" : "down"
          if (!isRoutine) this.vitals.failed(why, values, this.#stderr)
          const isSoon = isRoutine || pause <= shortPauseMillis || values !== this.#terms.values
          if (live === undefined || !isSoon) this.#settle(undefined)
          if (isSoon) this.#next ??= Deferred.makeUnsafe()
          if (!live?.connection.isRetired) onDown?.()
          return { why, isRoutine, awaitsToken: false }
        })
        const { why, isRoutine, awaitsToken } = yield* Effect.onExit(ending, (exit) =>
          this.#close(scope, Exit.isSuccess(exit))
        )
        if (awaitsToken) yield* this.#wanted.await
        else if (isRoutine) log.said(() => `${why}. It is connected to anew`)
        else {
          log.warn(`${why}. It is tried again in ${pause / 1000} s`)
          yield* Effect.raceFirst(Effect.sleep(pause), this.#terms.renewed(values))
        }
      }
    }).pipe(
      Effect.ensuring(
        Effect.sync(() => {
          this.#settle(undefined)
          this.subscriptions.close()
          Effect.runFork(Effect.map(this.#finishing, () => log.secrets.delete(tokens)))
        })
      )
    )
  }

  /** Called before each use of a link that is not one caller's own. */
  usedBy(user: Peer): void {
    this.#isShared ||= user !== (this.#firstUser ??= user)
  }

  /** Logs why a request got no answer, which its client is not told. */
  failed(method: string, error: ClientError, values: Values | undefined): void {
    if (error._tag === "RpcError" && !didNotRun(error)) return
    // The end of a connection is reported with more, such as a process's last words.
    if (this.#live?.connection.hasEnded === false) this.vitals.failed(`failed a ${method}: ${error.message}`, values)
    const kind = error._tag === "Disconnected" ? `lost ${error.status}` : error._tag
    this.#options.log.fold(kind, `failed a ${method}: ${error.message}`)
  }

  rootsChanged(peer: unknown): void {
    this.#live?.roots?.changed(peer)
  }

  /** A notification that came for `flight`, or for no call that the transport can name. */
  hear(notification: Notification, traffic: Traffic, flight?: Flight): void {
    const { method, params } = notification
    if (method === "notifications/message") this.redacted(params)
    if (method.endsWith("/list_changed")) this.#options.onListChanged?.(method)
    else if (method === "notifications/resources/updated") this.subscriptions.updated(String(params.uri))
    else if (method !== "notifications/message") return
    else if (this.#options.core.logging && (flight ?? traffic).hear(notification)) return
    else if (traffic.isQuiet && this.betweenCalls !== undefined) tell(this.betweenCalls, notification)
    else this.#options.log.said(() => `logged: ${stringify(params)}`)
  }

  /** Takes the tokens of accounts out of what the upstream has sent. */
  redacted<A>(sent: A): A {
    return this.#redact === undefined ? sent : redactAll(sent, this.#redact)
  }

  #hide(tokens: ReadonlyArray<string> | undefined): void {
    if (tokens === undefined) return
    this.#tokens = [...new Set([...this.#tokens, ...tokens])].slice(-maxHiddenTokens)
    // To hide a password such as `postgres` would damage the data, and show where the word stood.
    this.#redact = redactorOf(
      this.#tokens.filter((token) => token.length >= distinctLength && !/^[a-z]{1,15}$/.test(token))
    )
  }

  #replace(reason: string): void {
    this.#replaced = this.#live
    this.#live?.connection.retire(new Disconnected({ reason }))
  }

  #settle(live: Live | undefined): void {
    const next = this.#next
    this.#live = live
    this.hasFailed &&= live === undefined
    this.#next = undefined
    if (next !== undefined) Deferred.doneUnsafe(next, Effect.succeed(live))
  }

  /** Closes a connection. One that has calls finishes them first, in the background, unless the server itself is closing. */
  #close(scope: Scope.Closeable, goesOn: boolean): Effect.Effect<void> {
    const [live, earlier] = [this.#live, this.#finishing]
    const close = Scope.close(scope, Exit.void)
    this.#live = this.#replaced = undefined
    if (live === undefined || live.traffic.isQuiet || (goesOn && !live.connection.isRetired)) return close
    const { core, budget } = this.#options
    const remainder = Scope.forkUnsafe(core.catalog.settings.lifetime.scope)
    // It cannot be refused, since its calls are running. Newer work then finds less room.
    const lease = budget.memory.lease(budget.holder)
    lease.set(finishingBytes)
    this.#finishing = live.traffic.quiet
    return Scope.addFinalizer(
      remainder,
      Effect.ensuring(
        close,
        Effect.sync(() => lease.release())
      )
    ).pipe(
      Effect.andThen(Effect.forkDetach(Effect.andThen(live.traffic.quiet, Scope.close(remainder, Exit.void)))),
      // However often its env changes, a caller has at most two processes that are finishing.
      Effect.andThen(goesOn && !this.isRemote ? Effect.interruptible(earlier) : Effect.void)
    )
  }

  /** One connection, from its start to its end. */
  get #once(): Effect.Effect<Ending, never, Scope.Scope> {
    const serve = Effect.fnUntraced(
      { self: this },
      function* (this: Link, live: Live) {
        const since = performance.now()
        yield* Effect.forkScoped(this.subscriptions.keep(live), { startImmediately: true })
        yield* Effect.forkScoped(this.#options.whileUp?.(live) ?? Effect.void)
        this.subscriptions.refresh()
        this.state = "up"
        this.vitals.answered()
        this.#settle(live)
        this.introduce(undefined)
        const { message } = yield* live.connection.ended
        return { why: `has stopped: ${message}`, ranMillis: performance.now() - since, live }
      },
      Effect.scoped
    )
    return Effect.matchCauseEffect(
      Effect.timeout(
        Effect.suspend(() => this.#connect()),
        startMillis
      ),
      {
        onSuccess: serve,
        onFailure: (cause) => {
          const error = Cause.squash(cause)
          const why = Cause.isTimeoutError(error)
            ? `no answer to server/discover or initialize came in ${startMillis / 1000} s`
            : (error as Error).message
          const advice = this.#options.isCopy && "command" in this.#options.target ? runsOnce : ""
          return Effect.succeed({ why: `did not start: ${why}${advice}`, ranMillis: 0, challenge: challengeOf(error) })
        }
      }
    )
  }

  #connect(): Effect.Effect<Live, unknown, Scope.Scope> {
    const { core, budget, spawn, authorize, log, isOwn, isCopy, needsValues } = this.#options
    const traffic = new Traffic(() => this.#isShared)
    const stderr = this.#stderr
    const isShared = !isOwn && !core.hasOneClient
    const roots = this.relaysRoots && !isShared ? new Roots() : undefined
    const onRequest = (question: Question): Effect.Effect<JsonObject, RpcError> => {
      if (question.method === "roots/list") return roots?.answer(question, traffic) ?? Effect.fail(noSuchMethod())
      if (traffic.isCrowded) log.fold("crowded", crowded(this.#isShared))
      return Effect.map(traffic.ask(this.redacted(question)), ([answer]) => answer)
    }
    const { target, started, abilities } = this.#terms.start(isShared)
    const connecting = connect(target, {
      spawn,
      authorize,
      budget,
      limits: { maxQuestions },
      clientInfo: { name: core.config.name, version: core.config.version },
      capabilities: capabilitiesOf(undefined, roots !== undefined),
      declared: Effect.map(abilities, (can) => capabilitiesOf(can, roots !== undefined)),
      behalf: () => ({ headers: this.#terms.needsRestart(started, this.values) ? started.values : this.values }),
      isShared,
      keepsCookies: !(isShared && needsValues),
      logLevel: core.logging ? "debug" : undefined,
      onRequest,
      onNotification: (notification) => this.hear(notification, traffic),
      onDropped: (problem, text) =>
        log.said(() => `sent output that was ignored (${problem}): ${cut(log.masked(text ?? ""), 256)}`),
      onStderr: (line) => {
        keepLine(stderr, line)
        log.said(() => `wrote: ${line}`)
      }
    })
    return Effect.flatMap(connecting, (connected) => {
      const live = { ...connected, server: this.redacted(connected.server), traffic, roots, started }
      if (isStateless(connected.session.revision)) {
        started.isBound &&= !this.isRemote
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
