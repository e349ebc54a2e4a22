/** The port of one running request. */
import { ServerFault } from "../../base/errors.ts"
import { cut, empty, type JsonObject, objectOrEmpty, parseOrUndefined, stringify } from "../../base/json.ts"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { Mistake } from "../../base/mistake.ts"
import type { Credentials, Interruption, RequestContext, Sender } from "../../dispatch/contract.ts"
import type { Asked, HeldCall, Holds } from "../../dispatch/holds.ts"
import { type FrameLimits, ordinaryFrameBytes } from "../../protocol/frameLimits.ts"
import { echoOf, isTooLong, type Notice, notice, Request, type Result, resultOf } from "../../protocol/messages.ts"
import {
  type Abilities,
  type ClientInfo,
  type Identity,
  isLogLevel,
  type LogLevel,
  logLevels
} from "../../protocol/peer.ts"
import { has, isStateless, metaKeys, type Revision } from "../../protocol/revision.ts"
import type { Heading } from "../audit/record.ts"
import type { Port } from "./port.ts"
import { type Prepared, type Question, readAnswer } from "./questions.ts"
import { misplacedAsk, misplacedStep } from "./replay.ts"
import { bindingOf, Round } from "./rounds.ts"
import type { Seal } from "./seal.ts"

/** Changes the params of an ask that is sent as a request of its own. `requestId` is that of the call, as JSON text. */
type Rewrite = (params: JsonObject, key: string, requestId: string) => JsonObject

/** Whoever serves a connection may provide this for it. */
export const RewriteAsk: Context.Reference<Rewrite | undefined> = Context.Reference<Rewrite | undefined>(
  "sluice-mcp/RewriteAsk",
  { defaultValue: () => undefined }
)

/** What a call needs of its server. */
export interface CallSettings {
  readonly limits: FrameLimits
  readonly logging: boolean
  readonly seal: Seal
  readonly holds: Holds
  readonly monitor: { readonly log: { warn(line: string): void } }
  /** Whether the item that a request names, or else the server, has `replay`. */
  readonly replays: (context: RequestContext, name: string) => boolean
}

export class RequestPort implements Port {
  readonly context: RequestContext
  readonly name: string
  /** Set when the request is replayed, or when its handler first needs one. */
  rounds: Round | undefined
  refusal: Port["refusal"]
  verdict: Port["verdict"]
  logContext: Port["logContext"]
  secrets: Port["secrets"]
  /** Set if it names nothing that its caller may use, so that no handler runs. */
  isRefused = false
  /** A read sets it once it has found which resource serves its URI. */
  upstream: string | undefined
  /** The start of its audit record, or null once something else has taken over the record. */
  heading: Heading | null | undefined
  /** A read lowers it once it has found which resource serves its URI. */
  maxOutputBytes: number
  readonly #settings: CallSettings
  readonly #listedFor: RequestPort | undefined
  #id: string | undefined
  #arguments: JsonObject | undefined
  #meta: JsonObject | undefined
  #progress = Number.NEGATIVE_INFINITY
  #token: string | null | undefined
  #held: HeldCall | undefined

  /** With `listedFor`, it only stands for that call while an item is considered for a list. */
  constructor(settings: CallSettings, context: RequestContext, name: string, listedFor?: RequestPort) {
    if (listedFor === undefined) context.port = this
    this.#listedFor = listedFor
    this.upstream = context.route.upstream
    this.#settings = settings
    this.context = context
    this.name = name
    this.maxOutputBytes = context.route.maxOutputBytes ?? settings.limits.maxOutputBytes
  }

  get id(): string {
    return (this.#id ??= this.#listedFor?.id ?? this.rounds?.id ?? crypto.randomUUID())
  }
  get task(): undefined {
    return undefined
  }
  get method(): string {
    const { method } = this.context.request
    // Tool search is a call, and makes a list.
    return this.#listedFor !== undefined && method === "tools/call" ? "tools/list" : method
  }
  get revision(): Revision {
    return this.context.request.peer.revision
  }
  get arguments(): JsonObject {
    if (this.#listens || this.#listedFor !== undefined) return empty
    if (this.#arguments !== undefined) return this.#arguments
    const sent = this.context.request.reparse().arguments
    return (this.#arguments = objectOrEmpty(typeof sent === "string" ? parseOrUndefined(sent) : sent))
  }
  get _meta(): JsonObject {
    return (this.#meta ??= objectOrEmpty(this.context.request.params._meta))
  }
  get round(): number {
    return this.rounds?.number ?? 0
  }
  get client(): Identity | undefined {
    return this.context.request.peer.client
  }
  get can(): Abilities {
    return this.context.request.peer.can
  }
  get extensions(): Readonly<Record<string, JsonObject>> {
    const declared = Object.entries(this.context.request.peer.extensions ?? {})
    return Object.fromEntries(declared.map(([id, settings]) => [id, objectOrEmpty(parseOrUndefined(settings))]))
  }
  get caller(): string | undefined {
    return this.context.sender.caller
  }
  get auth(): Credentials | undefined {
    return this.context.sender.auth
  }
  get interruption(): Interruption | undefined {
    return this.context.interruption
  }

  /** Whether an ask ends this run. A call that began that way goes on that way, whichever server began it. */
  get replays(): boolean {
    return isStateless(this.revision) && (this.round > 0 || this.#settings.replays(this.context, this.name))
  }

  /** Whether an ask can reach its client, and be waited for. */
  get mayAsk(): boolean {
    if (!this.context.route.asks || this.#listedFor !== undefined) return false
    return !isStateless(this.revision) || this.replays || this.#settings.holds.unreliable === undefined
  }

  listing(name: string): RequestPort {
    return new RequestPort(this.#settings, this.context, name, this)
  }

  report(progress: number, total: number | undefined, message: string | undefined): void {
    const { request, sender } = this.context
    if (this.#silent || !Number.isFinite(progress) || progress <= this.#progress) return
    if (this.#held?.isDetached) return this.#held.tell("notifications/progress", { progress, total, message })
    if (this.#token === undefined) {
      const token = echoOf(this._meta.progressToken, request.frame.text, ["params", "_meta", "progressToken"])
      this.#token = token === undefined || isTooLong(token) ? null : token
    }
    const token = this.#token
    if (token === null) return
    this.#progress = progress
    const fields = { progress, total: Number.isFinite(total) ? total : undefined }
    const build = (text: string | undefined): Notice =>
      notice("notifications/progress", `{"progressToken":${token},${stringify({ ...fields, message: text }).slice(1)}`)
    const text =
      message !== undefined && has(request.peer.revision, "progressMessages") ? cut(message, 4096) : undefined
    sender.outlet.offer(() => this.#fitting(build(text)) ?? build(undefined), this.context)
  }

  write(level: LogLevel, data: unknown, logger: string | undefined): void {
    const { request, sender } = this.context
    if (this.#silent || !this.#settings.logging) return
    if (this.#held?.isDetached)
      return this.#held.tell("notifications/message", { level, logger, data: JSON.parse(loggable(data)) })
    const least = isStateless(request.peer.revision)
      ? this._meta[metaKeys.logLevel]
      : (sender.session?.logLevel ?? "info")
    if (!isLogLevel(least) || logLevels.indexOf(level) < logLevels.indexOf(least)) return
    const build = (fields: string): Notice => notice("notifications/message", `{"level":"${level}",${fields}}`)
    const from = logger === undefined ? "" : `"logger":${stringify(logger)},`
    sender.outlet.offer(
      () =>
        this.#fitting(build(`${from}"data":${loggable(data)}`)) ??
        build('"data":"(a log message past maxMessageBytes)"')
    )
  }

  /**
   * A question relayed from another server is held even under `replay`, since what asks cannot be run again. It is output,
   * so it has the limit of its item.
   */
  ask<A>(key: string, prepared: Prepared<A>, isRelayed = false): Effect.Effect<A, unknown> {
    return Effect.withFiber((fiber) => {
      const { context } = this
      const { limits } = this.#settings
      if (!context.route.asks || this.#listedFor !== undefined)
        return Effect.die(new Mistake(`Ask cannot be used while serving ${this.method}`))
      const mistake = misplacedAsk(fiber)
      if (mistake !== undefined) return Effect.die(mistake)
      if (context.over) return Effect.interrupt
      const { peer } = context.request
      const prepare = Effect.suspend(() => prepared(peer))
      const exchange =
        this.replays && !isRelayed
          ? this.openRound().ask(key, prepare)
          : this.#wait(key, prepare, isRelayed ? this.maxOutputBytes : limits.maxOutputBytes)
      return Effect.flatMap(exchange, ([question, answer]) => readAnswer(question, answer, limits.maxDepth))
    })
  }

  /** For a call that goes on only to wait. It keeps what progress and logs need, which would otherwise parse the request again. */
  dropArguments(): void {
    const needed = ["progressToken", metaKeys.logLevel].map((key) => [key, this._meta[key]] as const)
    this.#meta = Object.fromEntries(needed.filter(([, value]) => typeof value !== "object"))
    this.#arguments = undefined
    this.context.dropArguments()
  }

  /** The result that puts the questions of a held call to its client. */
  asking({ inputRequests, hold }: Asked): Result {
    const requestState = this.#settings.seal.close("v2", hold, bindingOf(this.context))
    return { ...resultOf({ inputRequests, requestState }), type: "input_required" }
  }

  #wait<A>(
    key: string,
    prepare: Effect.Effect<Question<A>, unknown>,
    maxResultBytes: number
  ): Effect.Effect<[Question<A>, unknown], unknown> {
    const { context } = this
    const { holds } = this.#settings
    if (isStateless(this.revision)) {
      if (holds.unreliable !== undefined && !this.replays) return needsReplay(this.#settings, holds.unreliable)
      this.#held ??= context.hold(holds, (asked) => this.asking(asked))
    }
    return Effect.flatMap(this.#held?.gathering.after(prepare) ?? prepare, (question) => {
      const rewrite = this.#held === undefined ? Context.get(context.sender.services, RewriteAsk) : undefined
      const params = stringify(rewrite?.(question.params, key, context.request.id) ?? question.params)
      return Effect.map(context.ask({ key, method: question.method, params, maxResultBytes }), (answer) => [
        question,
        answer
      ])
    })
  }

  step<E, R>(name: string, work: Effect.Effect<string, E, R>): Effect.Effect<string, E, R> {
    const stepping = this.openRound().step(name, work)
    return this.replays ? Effect.andThen(misplacedStep, stepping) : stepping
  }

  get #listens(): boolean {
    return this.context.route.kind === "listen"
  }

  /** This run of a stateless request. */
  openRound(): Round {
    const round = (this.rounds ??= new Round(this.context, this.#settings.seal, this.#settings.limits))
    round.id ??= this.id
    return round
  }

  /** The stream of a listen carries only what was subscribed to. */
  get #silent(): boolean {
    return this.context.over || this.#listens
  }

  #fitting(message: Notice): Notice | undefined {
    return message.bytes <= ordinaryFrameBytes(this.#settings.limits) ? message : undefined
  }
}

/** The client is told too, since the log of a serverless function is seldom at hand. */
const needsReplay = ({ monitor }: CallSettings, reason: string): Effect.Effect<never> => {
  const message =
    `A handler cannot wait for an answer ${reason}. ` +
    "Set replay: true on the item or the server, if the handler is safe to run again from the top"
  monitor.log.warn(message)
  return Effect.die(new ServerFault({ message }))
}

/** A log message must not fail its call, whatever it holds. */
const loggable = (data: unknown): string => {
  try {
    return stringify(data ?? null)
  } catch {
    return '"(a log message that is not JSON)"'
  }
}

/** A call for the code that runs on a subscriber's behalf between its requests. Nothing can be sent through it. */
export const subscriberCall = (
  settings: CallSettings,
  peer: ClientInfo,
  sender: Sender,
  method = "resources/subscribe"
): RequestPort => {
  const request = new Request("0", method, {}, peer, { _tag: "Frame", text: "{}", bytes: 2 })
  const never = (): Effect.Effect<never> => Effect.interrupt
  const context: RequestContext = {
    port: undefined,
    request,
    route: { method: request.method, kind: "handler", run: never },
    sender,
    queuedMillis: 0,
    over: true,
    interruption: undefined,
    ask: never,
    waitForUser: never,
    hold: () => {
      throw new Error("A subscriber cannot be asked")
    },
    dropArguments: () => {},
    suspend: never,
    closing: Effect.never,
    isClosing: false
  }
  return new RequestPort(settings, context, "")
}
