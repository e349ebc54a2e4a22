/** Sends one request to an upstream, once, and relays what passes between the two ends until it is answered. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { ForwardedError } from "../../base/errors.ts"
import { isAbsent, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { tell } from "../../server/call/port.ts"
import { RequestPort, subscriberCall } from "../../server/call/request.ts"
import { BadReply, type ClientError, type RpcError } from "../../client/errors.ts"
import type { Notification } from "../../client/incoming.ts"
import type { Handlers, Question } from "../../client/session.ts"
import { reject } from "../../dispatch/failure.ts"
import { lostHold } from "../../dispatch/holds.ts"
import { sendingBytes } from "../../limits/body.ts"
import { memoryFull } from "../../limits/memory.ts"
import type { Lease } from "../../limits/pool.ts"
import { has, isStateless, metaKeys } from "../../protocol/revision.ts"
import type { ServerCore } from "../../server/core.ts"
import type { Link, Live } from "./link.ts"
import type { Mounts } from "./mounts.ts"
import { type Failure, failureFor, failureOf } from "./outcome.ts"
import { paramsFor } from "./params.ts"
import { type Peer, peerOf } from "./peers.ts"
import type { Use } from "./pool.ts"
import { noSuchMethod, prepare, unanswered } from "./questions.ts"
import type { Flight } from "./traffic.ts"

type Forwarded = Effect.Effect<JsonObject, unknown>

/** A call of the upstream, which lives and dies with the handler that made it. */
class UpstreamCall implements Flight {
  /** Pays for the request's copies, and for its parsed reply. */
  readonly lease: Lease
  readonly peer: Peer
  readonly over = Latch.makeUnsafe()
  readonly #port: RequestPort

  constructor(port: RequestPort, peer: Peer, lease: Lease) {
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
    onLateReply,
    onProgress: wantsProgress ? (notification) => flight.hear(notification) : undefined,
    onNotification: (notification) => link.hear(notification, live.traffic, flight),
    onRequest: (question) =>
      refusesRoots && question.method === "roots/list" ? Effect.fail(noSuchMethod()) : flight.ask(question)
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
    Effect.tapError(
      live.session[how](method, params, handlersFor(link, live, flight, wantsProgress, onLateReply)),
      (error) => Effect.sync(() => link.failed(method, error))
    )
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

const send = (
  { core }: Mounts,
  { link }: Use,
  live: Live,
  port: RequestPort,
  peer: Peer,
  names: JsonObject
): Forwarded => {
  const { method, context } = port
  const { revision } = live.session
  const params = paramsFor(revision, port, names, { logging: core.logging, roots: link.relaysRoots })
  const request = { method, params, wantsProgress: !isAbsent(port._meta.progressToken) }
  if (core.hasOneClient && core.logging && !isStateless(port.revision)) link.betweenCalls ??= standingPort(core, port)

  const lease = core.memory.take(port.caller, link.isRemote ? sendingBytes(context.request.frame.bytes) : 0)
  if (lease === undefined) return reject(memoryFull())
  const call = new UpstreamCall(port, peer, lease)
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
  return Effect.matchEffect(Effect.ensuring(tracked(link, live, call, { ...request, ...retry }, how), finish), {
    onFailure: (error) => fail(port, failureOf(error, method)),
    onSuccess: (result) => {
      if (!relays || result.resultType !== "input_required") return finished(port, result)
      const { resultType: _, requestState: state, _meta, ...asked } = result
      return askInRound(port, { ...asked, _meta: { ...objectOrEmpty(_meta), [metaKeys.server]: undefined } }, { state })
    }
  })
}

/** Gives the upstream's finished result. `names` has the params that name the item, as the upstream knows it. */
export const forward = (
  mounts: Mounts,
  use: Effect.Effect<Use, unknown>,
  port: RequestPort,
  names: JsonObject
): Forwarded => {
  const hold = port.rounds?.relayed?.hold
  if (typeof hold === "string") return resumeOnOlderNode(mounts.core, port, hold)
  const peer = peerOf(port.context.sender) ?? {}
  const through = (held: Use): Forwarded =>
    Effect.flatMapEager(held.link.ready, (live) => {
      if (
        port.method === "completion/complete" &&
        live.server.capabilities.completions === undefined &&
        has(live.session.revision, "completionsCapability")
      ) {
        return Effect.succeed({ completion: { values: [], total: 0, hasMore: false } })
      }
      const run = (): Forwarded => send(mounts, held, live, port, peer, names)
      const first = live.roots?.before(port, peer, live.connection)
      return first === undefined ? run() : Effect.andThen(first, run)
    })
  return Effect.acquireUseRelease(use, through, ({ release }) => Effect.sync(release))
}
