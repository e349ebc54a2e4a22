/** The `Call` service of one running request. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import { Call } from "../Call.ts"
import { labelled } from "./asking/labels.ts"
import { Round } from "./asking/rounds.ts"
import type { Seal } from "./asking/seal.ts"
import type { Config } from "./config.ts"
import type { Credentials, Interruption, Source, Task } from "./dispatch/contract.ts"
import * as Eager from "./eager.ts"
import { cut, empty, isObject, type JsonObject, objectOrEmpty, stringify } from "./json.ts"
import { echoOf, isTooLong } from "./protocol/id.ts"
import { type Notice, notice, Request } from "./protocol/messages.ts"
import { type Abilities, type Identity, isLogLevel, type LogLevel, logLevels, type Peer } from "./protocol/peer.ts"
import { invalidAnswer, type Prepared, type Question } from "./protocol/questions.ts"
import { has, isStateless, metaKeys } from "./protocol/revision.ts"

/** What a call needs of its server. */
export interface Host {
  readonly config: Config
  readonly seal: Seal
}

const mayAsk = new Set(["tools/call", "resources/read", "prompts/get"])

export class CurrentCall implements Call {
  readonly task: Task
  readonly name: string
  /** Set when the request is a retry, or when its handler first asks. */
  rounds: Round | undefined
  readonly #host: Host
  #arguments: JsonObject | undefined
  #progress = Number.NEGATIVE_INFINITY
  #token: string | null | undefined

  constructor(host: Host, task: Task, name: string) {
    this.#host = host
    this.task = task
    this.name = name
  }

  get method(): string {
    return this.task.request.method
  }
  get arguments(): JsonObject {
    if (this.#listens) return empty
    if (this.#arguments !== undefined) return this.#arguments
    const sent = this.task.request.reparse().arguments
    return (this.#arguments = objectOrEmpty(typeof sent === "string" ? parseOrNothing(sent) : sent))
  }
  get _meta(): JsonObject {
    const { request } = this.task
    // A listen can last for days, and must not keep its request parsed.
    if (this.#listens) queueMicrotask(() => request.shrink())
    return objectOrEmpty(request.params._meta)
  }
  get round(): number {
    return this.rounds?.number ?? 0
  }
  get client(): Identity | undefined {
    return this.task.request.peer.client
  }
  get can(): Abilities {
    return this.task.request.peer.can
  }
  get caller(): string | undefined {
    return this.task.source.caller
  }
  get auth(): Credentials | undefined {
    return this.task.source.auth
  }
  get maxOutputBytes(): number {
    return this.#host.config.limits.maxOutputBytes
  }
  get interruption(): Interruption | undefined {
    return this.task.interruption
  }

  report(progress: number, total: number | undefined, message: string | undefined): void {
    const { request, source } = this.task
    if (this.#silent || !Number.isFinite(progress) || progress <= this.#progress) return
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
    source.outlet.offer(() => this.#fitting(build(text)) ?? build(undefined), this.task)
  }

  write(level: LogLevel, data: unknown, logger: string | undefined): void {
    const { request, source } = this.task
    if (this.#silent || !this.#host.config.logging) return
    const least = isStateless(request.peer.revision)
      ? this._meta[metaKeys.logLevel]
      : (source.session?.logLevel ?? "info")
    if (!isLogLevel(least) || logLevels.indexOf(level) < logLevels.indexOf(least)) return
    const build = (fields: string): Notice => notice("notifications/message", `{"level":"${level}",${fields}}`)
    const from = logger === undefined ? "" : `"logger":${stringify(logger)},`
    source.outlet.offer(
      () =>
        this.#fitting(build(`${from}"data":${loggable(data)}`)) ??
        build('"data":"(a log message past maxMessageBytes)"')
    )
  }

  ask<A>(key: string, prepared: Prepared<A>): Effect.Effect<A, unknown> {
    return Effect.withFiber((fiber) => {
      const { task } = this
      const { limits } = this.#host.config
      if (!mayAsk.has(this.method)) return Effect.die(new Error(`Ask cannot be used while serving ${this.method}`))
      // Suspending is done by interruption, so the ask would wait here for good.
      if ("interruptible" in fiber && fiber.interruptible === false) {
        return Effect.die(new Error("Ask cannot be used in an uninterruptible region"))
      }
      if (task.over) return Effect.interrupt
      const { peer } = task.request
      const prepare = Effect.suspend(() => prepared(peer))
      const exchange: Effect.Effect<[Question<A>, unknown], unknown> = isStateless(peer.revision)
        ? this.openRound().ask(key, prepare)
        : Effect.flatMap(prepare, (question) =>
            Effect.map(task.ask(question.method, stringify(labelled(task, key, question.params))), (answer) => [
              question,
              answer
            ])
          )
      return Effect.flatMap(exchange, ([question, answer]) =>
        isObject(answer) ? question.read(answer, limits.maxDepth) : invalidAnswer("it must be an object")
      )
    })
  }

  get #listens(): boolean {
    return this.method === "subscriptions/listen"
  }

  /** This run of a stateless request. */
  openRound(): Round {
    return (this.rounds ??= new Round(this.task, this.#host.seal, this.#host.config.limits))
  }

  /** The stream of a listen carries only what was subscribed to. */
  get #silent(): boolean {
    return this.task.over || this.#listens
  }

  #fitting(message: Notice): Notice | undefined {
    return message.bytes <= this.#host.config.limits.maxMessageBytes ? message : undefined
  }
}

/** A log message must not fail its call, whatever it holds. */
const loggable = (data: unknown): string => {
  try {
    return stringify(data ?? null)
  } catch {
    return '"(a log message that is not JSON)"'
  }
}

const parseOrNothing = (text: string): unknown => {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}

/**
 * Runs `body` with the call and a scope of its own. It must be the outermost step of a fiber's work, or of a span's,
 * because it spares itself the cost of putting the context back.
 */
export const within = <A, E>(call: CurrentCall, body: () => Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.withFiber((fiber) => {
    const scope = Scope.makeUnsafe()
    fiber.setContext(Context.add(Context.add(fiber.context, Call, call), Scope.Scope, scope))
    const effect = Eager.now(body)
    if (Eager.isSuccess(effect) && scope.state._tag === "Empty") return effect
    return Effect.onExitPrimitive(effect, (exit) => Scope.closeUnsafe(scope, exit))
  })

/** A call for the code that runs on a subscriber's behalf between its requests. Nothing can be sent through it. */
export const standingCall = (host: Host, peer: Peer, source: Source): CurrentCall => {
  const request = new Request("0", "resources/subscribe", {}, peer, { _tag: "Frame", text: "{}", bytes: 2 })
  const never = (): Effect.Effect<never> => Effect.interrupt
  const task = {
    request,
    source,
    over: true,
    interruption: undefined,
    ask: never,
    suspend: never,
    closing: Effect.never
  }
  return new CurrentCall(host, task, "")
}
