/**
 * Sends one request to an upstream, and relays what passes between the two ends until it is answered. It is sent again only
 * if it is known not to have run.
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import { arrayOrEmpty } from "../../base/arrays.ts"
import { ForwardedError } from "../../base/errors.ts"
import { isAbsent, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { tokensIn } from "../../server/call/accounts.ts"
import { tell } from "../../server/call/port.ts"
import { RequestPort, subscriberCall } from "../../server/call/request.ts"
import { BadReply, challengeOf, type ClientError, didNotRun, type RpcError } from "../../client/errors.ts"
import type { Notification } from "../../client/incoming.ts"
import type { Handlers, Question } from "../../client/session.ts"
import type { Behalf } from "../../client/transport.ts"
import { reject } from "../../dispatch/failure.ts"
import { lostHold } from "../../dispatch/holds.ts"
import { sendingBytes } from "../../limits/body.ts"
import { memoryFull } from "../../limits/memory.ts"
import type { Lease } from "../../limits/pool.ts"
import { has, isStateless, metaKeys } from "../../protocol/revision.ts"
import type { ServerCore } from "../../server/core.ts"
import type { Instance } from "./instance.ts"
import type { Link, Live } from "./link.ts"
import { type Failure, failureFor, failureOf, needsVisit } from "./outcome.ts"
import { paramsFor } from "./params.ts"
import { type Peer, peerOf } from "./peers.ts"
import type { Use } from "./pool.ts"
import { noSuchMethod, prepare, unanswered } from "./questions.ts"
import type { Values } from "./target.ts"
import type { Flight } from "./traffic.ts"

type Forwarded = Effect.Effect<JsonObject, unknown>

/** How often one request is sent. A user may come back from a URL before they have finished there. */
const maxAttempts = 4

/** One request, as each attempt sends it. */
interface Forwarding {
  readonly core: ServerCore
  readonly instance: Instance
  readonly port: RequestPort
  readonly peer: Peer
  /** The params that name the item, as the upstream knows it. */
  readonly names: JsonObject
  readonly values: Values | undefined
  /** Hears that the server has refused the credentials in `values`, so that the request has not run. */
  readonly onRejected: ((challenge: string) => void) | undefined
  attempts: number
}

/** A call of the upstream, which lives and dies with the handler that made it. */
class UpstreamCall implements Flight {
  /** Pays for the request's copies, and for its parsed reply. */
  readonly lease: Lease
  readonly peer: Peer
  readonly behalf: Behalf
  readonly over = Latch.makeUnsafe()
  readonly #port: RequestPort

  constructor({ port, peer, values }: Forwarding, lease: Lease) {
    this.behalf = { headers: values, auth: port.auth }
    this.lease = lease
    this.peer = peer
    this.#port = port
  }

  hear(notification: Notification): boolean {
    tell(this.#port, notification)
    return true
  }

  ask(question: Question): Effect.Effect<JsonObject, RpcError> {
    const port = this.#port
    if (!port.context.route.asks) return Effect.fail(noSuchMethod())
    return Effect.flatMap(prepare(question), (prepared) =>
      Effect.mapError(port.ask(question.key ?? "question", prepared, true), unanswered)
    )
  }
}

const handlersFor = (
  link: Link,
  live: Live,
  flight: UpstreamCall,
  wantsProgress: boolean,
  onLateReply: () => void
): Handlers => {
  const refusesRoots = isStateless(live.session.revision) ? !link.relaysRoots : live.roots === undefined
  return {
    lease: flight.lease,
    behalf: flight.behalf,
    onLateReply,
    onProgress: wantsProgress ? (notification) => flight.hear(link.redacted(notification)) : undefined,
    onNotification: (notification) => link.hear(notification, live.traffic, flight),
    onRequest: (question) =>
      refusesRoots && question.method === "roots/list"
        ? Effect.fail(noSuchMethod())
        : flight.ask(link.redacted(question))
  }
}

const tracked = (
  link: Link,
  live: Live,
  flight: UpstreamCall,
  {
    method,
    params,
    wantsProgress
  }: { readonly method: string; readonly params: JsonObject; readonly wantsProgress: boolean },
  how: "round" | "request"
): Effect.Effect<JsonObject, ClientError> =>
  live.traffic.track(flight, (onLateReply) =>
    live.session[how](method, params, handlersFor(link, live, flight, wantsProgress, onLateReply))
  )

const fail = (port: RequestPort, failure: Failure): Effect.Effect<never, ForwardedError> =>
  Effect.fail(new ForwardedError(failureFor(port.revision, port.method, failure)))

const finished = (port: RequestPort, result: JsonObject): Forwarded =>
  (result.resultType ?? "complete") === "complete"
    ? Effect.succeed(result)
    : fail(port, failureOf(new BadReply({ message: "its resultType cannot be passed on" }), port.method))

/** Ends the run with questions. `relayed` comes back, sealed, with the client's answers. */
const askInRound = (port: RequestPort, asked: JsonObject, relayed: JsonObject): Forwarded =>
  Effect.flatMap(Clock.currentTimeMillis, (now) => {
    const error = port.openRound().relay(asked, relayed, now)
    return error === undefined ? Effect.never : reject(error)
  })

/** In a state of format 1, a node of release 0.1 names the call that it holds. */
const resumeOnOlderNode = ({ holds }: ServerCore, port: RequestPort, hold: string): Forwarded => {
  const responses = objectOrEmpty(port.context.request.params.inputResponses)
  return Effect.flatMap(
    holds.resume(hold, responses, port.caller, (notification) => tell(port, notification)),
    (reached) => {
      if ("result" in reached) return finished(port, reached.result)
      if ("hold" in reached) return askInRound(port, { inputRequests: reached.inputRequests }, { hold: reached.hold })
      return reject(("error" in reached ? reached : lostHold()).error)
    }
  )
}

/** A port for a stdio client's session, which outlasts any request. */
const standingPort = (core: ServerCore, { context: { request, sender } }: RequestPort): RequestPort =>
  new RequestPort(core, { ...subscriberCall(core, request.peer, sender).context, over: false }, "")

/** Sends the user to each URL that an upstream wants visited first, and says whether they have agreed to all. */
const askToVisit = Effect.fnUntraced(function* (port: RequestPort, data: unknown) {
  const visits = arrayOrEmpty(objectOrEmpty(data).elicitations).map(objectOrEmpty)
  for (const { url, message } of visits) {
    const question = yield* prepare({ method: "elicitation/create", params: { mode: "url", url, message } })
    if ((yield* port.ask("url", question, true)).action !== "accept") return false
  }
  return visits.length > 0
})

/** Removes what kept a request from running, if that can be done, and says whether to send it again. */
const remedy = (
  { instance, port, attempts }: Forwarding,
  live: Live,
  error: ClientError
): Effect.Effect<boolean, unknown> => {
  if (error._tag === "RpcError" && error.code === needsVisit && isStateless(port.revision) && port.context.route.asks)
    return attempts < maxAttempts ? askToVisit(port, instance.link.redacted(error.data)) : Effect.succeed(false)
  if (!didNotRun(error)) return Effect.succeed(false)
  if (error._tag === "Disconnected") return Effect.succeed(live.connection.hasEnded && attempts < maxAttempts)
  // Its headers did not match, and the list says which it wants.
  return attempts === 1 ? Effect.as(instance.lists.refetch("tools"), true) : Effect.succeed(false)
}

const send = (forwarding: Forwarding, live: Live): Forwarded => {
  const { core, port, names, instance } = forwarding
  const { link } = instance
  const { method, context } = port
  const { revision } = live.session
  const params = paramsFor(revision, port, names, { logging: core.logging, roots: link.relaysRoots })
  const request = { method, params, wantsProgress: !isAbsent(port._meta.progressToken) }
  if (core.hasOneClient && core.logging && !isStateless(port.revision)) link.betweenCalls ??= standingPort(core, port)

  const lease = core.memory.take(port.caller, link.isRemote ? sendingBytes(context.request.frame.bytes) : 0)
  if (lease === undefined) return reject(memoryFull())
  const call = new UpstreamCall(forwarding, lease)
  // Under `replay` the upstream's rounds pass through. Otherwise its questions are asked as our own.
  const relays = isStateless(revision) && isStateless(port.revision) && context.route.asks === true && port.replays
  const { requestState, inputResponses } = context.request.params
  const relayed = port.rounds?.relayed
  const retry = relays &&
    (relayed !== undefined || isAbsent(requestState)) && {
      params: { ...params, inputResponses, requestState: relayed?.state }
    }
  const how = isStateless(revision) && !relays ? "request" : "round"
  // The result is encoded in the turn in which this ends, and dispatch charges it from then on.
  const finish = Effect.sync(() => {
    call.over.openUnsafe()
    lease.release()
  })
  const failed = (error: ClientError): Effect.Effect<undefined, unknown> =>
    Effect.flatMap(remedy(forwarding, live, error), (isMended) => {
      if (isMended) return Effect.undefined
      const challenge = challengeOf(error)
      if (challenge !== undefined) forwarding.onRejected?.(challenge)
      if (challenge === undefined || tokensIn(forwarding.values) === undefined)
        link.failed(method, error, forwarding.values)
      return fail(port, link.redacted(failureOf(error, method)))
    })
  const sending = Effect.catch(tracked(link, live, call, { ...request, ...retry }, how), failed)
  return Effect.flatMap(Effect.ensuring(sending, finish), (result) => {
    if (result === undefined) return attempt(forwarding)
    if (!relays || result.resultType !== "input_required") return finished(port, link.redacted(result))
    const { resultType: _, requestState: state, ...shown } = result
    const { _meta, ...asked } = link.redacted(shown)
    return askInRound(port, { ...asked, _meta: { ...objectOrEmpty(_meta), [metaKeys.server]: undefined } }, { state })
  })
}

const connected = ({ instance: { link }, values, onRejected }: Forwarding): Effect.Effect<Live, unknown> =>
  onRejected === undefined
    ? link.ready(values)
    : Effect.tapError(link.ready(values), () =>
        Effect.sync(() => link.challenge !== undefined && onRejected(link.challenge))
      )

const attempt = (forwarding: Forwarding): Forwarded =>
  Effect.flatMapEager(connected(forwarding), (live) => {
    const { port, peer } = forwarding
    if (
      port.method === "completion/complete" &&
      live.server.capabilities.completions === undefined &&
      has(live.session.revision, "completionsCapability")
    ) {
      return Effect.succeed({ completion: { values: [], total: 0, hasMore: false } })
    }
    forwarding.attempts++
    const first = live.roots?.before(port, peer, live.connection)
    return first === undefined ? send(forwarding, live) : Effect.andThen(first, () => send(forwarding, live))
  })

/** Gives the upstream's finished result. `names` has the params that name the item, as the upstream knows it. */
export const forward = (
  core: ServerCore,
  use: Effect.Effect<Use, unknown>,
  port: RequestPort,
  names: JsonObject,
  values?: Values,
  onRejected?: Forwarding["onRejected"]
): Forwarded => {
  const hold = port.rounds?.relayed?.hold
  if (typeof hold === "string") return resumeOnOlderNode(core, port, hold)
  const peer = peerOf(port.context.sender) ?? {}
  const through = ({ instance }: Use): Forwarded =>
    attempt({ core, instance, port, peer, names, values, onRejected, attempts: 0 })
  const since = performance.now()
  return Effect.acquireUseRelease(use, through, ({ instance: { link }, release }, exit) =>
    Effect.sync(() => {
      release()
      if (Exit.isSuccess(exit)) link.vitals.answered()
      link.vitals.calls.add(
        since,
        Exit.isSuccess(exit) ? exit.value.isError === true : Exit.hasFails(exit) || port.context.stoppedBy !== undefined
      )
    })
  )
}
