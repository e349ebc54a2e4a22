/** Resumption: in a session, the events of a streamed reply are kept, and a GET on any node can pick them up. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Pull from "effect/Pull"
import * as Queue from "effect/Queue"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { Overloaded } from "../../../../Errors.ts"
import { NodeLost } from "../../../base/errors.ts"
import type { Account, Replay } from "../../../store/cluster.ts"
import { decoder, orAbsent } from "../../../store/decoding.ts"
import { expiryOf } from "../../../dispatch/credentials.ts"
import type { Outbox } from "../../../dispatch/outbox.ts"
import { isAnswered } from "../../../protocol/envelope.ts"
import { type Answer, type Incoming, refusal } from "../../../protocol/messages.ts"
import type { Revision } from "../../../protocol/revision.ts"
import { comment, counted, event, eventsOf, heartbeatMillis, keepAlive, primer, stream, takeStream } from "../events.ts"
import { empty, HttpRefusal, type HttpResponse, type Served } from "../respond.ts"
import type { HttpRequestContext, HttpState } from "../state.ts"

/** An event id is its stream's name and its number. The name starts with `p` for a POST's stream, `g` for a GET's. */
export const eventId = /^([pg][\da-f]{12})-(\d{1,12})$/

export const streamName = (kind: "p" | "g"): string => `${kind}${crypto.randomUUID().slice(-12)}`

/** The number of the event that stands in for a lost node's answer. No other is later, so nothing follows it. */
const lastNumber = 999_999_999_999

const answerIfLost = (message: Incoming, revision: Revision): Answer => {
  const error = new NodeLost()
  const refuse = (member: Incoming) => refusal(error, "id" in member ? member.id : undefined, revision)
  if (message._tag !== "Batch") return refuse(message)
  return { _tag: "Replies", members: message.members.filter(isAnswered).map(refuse), bytes: 0 }
}

/** A request or a batch in a session, whose reply is a stream. */
export interface KeptCall {
  readonly session: string
  readonly account: Account
  readonly revision: Revision
  readonly message: Incoming
  readonly outbox: Outbox
  /**
   * Hears true when a client resumes the stream, on any node, and false when the last such follower has left. It hears
   * nothing of the POST's own connection, and nothing once the answer is stored.
   */
  readonly onAttended?: ((attended: boolean) => void) | undefined
}

/** The response to a POST whose messages are recorded, until its answer, whether or not the client stays to read them. */
export const recorded: (http: HttpRequestContext, call: KeptCall) => Effect.Effect<HttpResponse, never, Scope.Scope> =
  Effect.fnUntraced(function* (
    http: HttpRequestContext,
    { session, account, revision, message, outbox, onAttended }: KeptCall
  ) {
    const { state } = http
    const name = streamName("p")
    const live = yield* Queue.bounded<string, Cause.Done>(0)
    const ifLost = state.relay.shared
      ? event(state.write(answerIfLost(message, revision)), `${name}-${lastNumber}`)
      : undefined
    let count = 0
    let attached = true

    // A store that is out of reach costs the resumption, and not the reply.
    const keep = (events: ReadonlyArray<string>, finished: boolean): Effect.Effect<void> =>
      state.store
        .append(
          session,
          name,
          count - events.length + 1,
          { events, finished, ifLost: finished ? undefined : ifLost },
          account
        )
        .pipe(
          Effect.andThen(state.relay.tell({ type: "appended", session }, account)),
          Effect.ignore,
          Effect.uninterruptible
        )
    const forward = Effect.flatMap(outbox.take, (messages) => {
      const texts = eventsOf(state, messages, () => `${name}-${++count}`)
      const events = texts.filter((text) => text !== comment)
      const finished = messages.some(({ _tag }) => _tag !== "Notice")
      const kept = events.length === 0 ? Effect.void : keep(events, finished)
      return Effect.andThen(kept, () => (attached ? Queue.offer(live, texts.join("")) : Effect.void))
    })
    // A server stops as soon as its last call has an answer, which must still reach the store for a client that resumes.
    const keepTheRest = Effect.suspend(() => {
      attached = false
      outbox.end()
      return Effect.ignore(Effect.forever(forward))
    })
    state.fork(
      state.attendance.run(`${session}:${name}`, onAttended).pipe(
        Effect.andThen(keep([], false)),
        Effect.andThen(Effect.forever(forward)),
        Pull.catchDone(() => Effect.andThen(Queue.end(live), () => keep([], true))),
        Effect.onInterrupt(() => keepTheRest),
        Effect.ensuring(Effect.andThen(Queue.end(live), () => Effect.sync(() => outbox.discard()))),
        Effect.scoped
      )
    )
    yield* Effect.addFinalizer(() => {
      attached = false
      return Queue.shutdown(live)
    })
    yield* keepAlive(outbox)
    return stream(http, primer(revision, `${name}-0`), yield* counted(http, Queue.take(live)))
  })

/** Those who follow a session's recorded streams at this node, each with the name of its stream. */
export type Followers = Map<string, Map<Latch.Latch, string>>

/** Each holds a copy of the stream's events. A client needs one, and the others are for connections that died unseen. */
const maxFollowers = 8

export const makeFollowers = ({ relay }: HttpState): Followers => {
  const followers: Followers = new Map()
  const wake = ({ session }: { readonly session: string }): void =>
    followers.get(session)?.forEach((_, latch) => latch.openUnsafe())
  relay.on("appended", wake)
  relay.on("gap", () => followers.forEach((_, session) => wake({ session })))
  return followers
}

/** A place in a recorded stream: after event number `after`. */
export interface Place {
  readonly session: string
  readonly account: Account
  readonly name: string
  readonly after: number
}

const numbered = /^id: \w+-(\d+)$/m
const KeptEvent = Schema.String.check(Schema.isPattern(numbered))
const decodeReplay = decoder(
  "A stream's event in Redis",
  Schema.UndefinedOr(
    Schema.Struct({ events: Schema.Array(KeptEvent), finished: Schema.Boolean, ifLost: orAbsent(KeptEvent) })
  )
)

/** A store keeps any text, but only an event with a number can be sent on and resumed from. */
const replayAt = (
  { store }: HttpState,
  { session, name, after, account }: Place
): Effect.Effect<Replay | undefined, Overloaded> =>
  Effect.flatMap(store.replay(session, name, after, account), decodeReplay)

/** The response to a GET that continues a recorded stream. */
export const follow = (http: HttpRequestContext, followers: Followers, place: Place): Served =>
  Effect.gen(function* () {
    const { state } = http
    const { session, name, after } = place
    const nudge = Latch.makeUnsafe()
    const latches = followers.get(session) ?? new Map<Latch.Latch, string>()
    if ([...latches.values()].filter((followed) => followed === name).length >= maxFollowers) {
      return yield* new Overloaded({ reason: `too many GETs resume this stream (${maxFollowers})` })
    }
    followers.set(session, latches.set(nudge, name))
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => latches.delete(nudge) && latches.size === 0 && followers.delete(session))
    )

    const first = yield* replayAt(state, place)
    if (first === undefined)
      return yield* Effect.fail(HttpRefusal.rule(410, "This stream is no longer kept; send its request again"))
    // 204 is how a server tells an event source to stop reconnecting.
    if (after === lastNumber || (first.finished && first.events.length === 0)) return empty(http, 204)
    if (http.charge.overdrawn) return yield* state.budget.full()
    yield* takeStream(http)
    let lost = false
    // A node of an earlier release leaves no `ifLost`, and answers no roll call, so its silence is not acted on.
    const onLost = (): void => {
      if (first.ifLost === undefined) return
      lost = true
      nudge.openUnsafe()
    }
    if (!first.finished) yield* state.attendance.follow(`${session}:${name}`, onLost)
    const expiry = yield* Effect.forkScoped(expiryOf(http.auth))
    const events = Effect.raceFirst(
      tail(http, nudge, place, () => lost),
      Effect.andThen(Fiber.await(expiry), Cause.done())
    )
    return stream(http, comment, yield* counted(http, events))
  })

/** It ends early if the store is lost or this node stops, and the client then resumes again. */
const tail = (
  { state, stream: delivery }: HttpRequestContext,
  nudge: Latch.Latch,
  place: Place,
  isLost: () => boolean
): Pull.Pull<string> => {
  let { after } = place
  let finished = false
  const read: Pull.Pull<string> = Effect.gen(function* () {
    if (finished) return yield* Cause.done()
    nudge.closeUnsafe()
    // Asked before the store is, so that an answer which was stored at the last moment wins.
    const lost = isLost()
    const replay = yield* Effect.orElseSucceed(replayAt(state, { ...place, after }), () => undefined)
    if (!delivery!.makeRoom(replay?.events.reduce((sum, { length }) => sum + length, 0) ?? 0))
      return yield* Cause.done()
    const last = replay?.events.at(-1)
    finished = replay === undefined || replay.finished
    if (last !== undefined) {
      after = Number(numbered.exec(last)?.[1])
      return replay?.events.join("") ?? ""
    }
    if (lost && !finished) {
      finished = true
      return replay?.ifLost ?? comment
    }
    if (finished || state.drained.isOpen()) return yield* Cause.done()
    yield* Effect.timeoutOption(Effect.race(nudge.await, state.drained.await), heartbeatMillis)
    return comment
  })
  return read
}
