/** Resumption: in a session, the events of a streamed reply are kept, and a GET on any node can pick them up. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Pull from "effect/Pull"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import { Overloaded } from "../../Errors.ts"
import type { Outbox } from "../dispatch/outbox.ts"
import type { Revision } from "../protocol/revision.ts"
import { buffersFull } from "./budget.ts"
import { comment, counted, eventsOf, heartbeatMillis, keepAlive, primer, stream, takeStream } from "./events.ts"
import { empty, type HttpResponse, type Served, Stop } from "./respond.ts"
import type { Site, Visit } from "./site.ts"

/** An event id is its stream's name and its number. The name starts with `p` for a POST's stream, `g` for a GET's. */
export const eventId = /^([pg][\da-f]{12})-(\d{1,12})$/

export const streamName = (kind: "p" | "g"): string => `${kind}${crypto.randomUUID().slice(-12)}`

/** The response to a POST whose messages are recorded, until its answer, whether or not the client stays to read them. */
export const recorded: (
  visit: Visit,
  session: string,
  revision: Revision,
  outbox: Outbox
) => Effect.Effect<HttpResponse, never, Scope.Scope> = Effect.fnUntraced(function* (
  visit: Visit,
  session: string,
  revision: Revision,
  outbox: Outbox
) {
  const { site } = visit
  const name = streamName("p")
  const live = yield* Queue.bounded<string, Cause.Done>(0)
  let count = 0
  let attached = true

  // A store that is out of reach costs the resumption, and not the reply.
  const keep = (events: ReadonlyArray<string>, finished: boolean): Effect.Effect<void> =>
    site.store
      .append(session, name, count - events.length + 1, { events, finished })
      .pipe(Effect.andThen(Effect.suspend(() => site.relay.tell({ type: "appended", session }))), Effect.ignore)
  const forward = Effect.flatMap(outbox.take, (messages) => {
    const texts = eventsOf(site, messages, () => `${name}-${++count}`)
    const events = texts.filter((text) => text !== comment)
    const finished = messages.some((message) => message._tag !== "Notice")
    const kept = events.length === 0 ? Effect.void : keep(events, finished)
    return Effect.andThen(kept, () => (attached ? Queue.offer(live, texts.join("")) : Effect.void))
  })
  site.fork(
    keep([], false).pipe(
      Effect.andThen(Effect.forever(forward)),
      Pull.catchDone(() => Effect.andThen(Queue.end(live), () => keep([], true))),
      Effect.ensuring(Effect.andThen(Queue.end(live), () => Effect.sync(() => outbox.discard())))
    )
  )
  yield* Effect.addFinalizer(() => {
    attached = false
    return Queue.shutdown(live)
  })
  yield* keepAlive(outbox)
  return stream(visit, primer(revision, `${name}-0`), yield* counted(site, Queue.take(live)))
})

/** Those who follow a session's recorded streams at this node, each with the name of its stream. */
export type Followers = Map<string, Map<Latch.Latch, string>>

/** Each holds a copy of the stream's events. A client needs one, and the others are for connections that died unseen. */
const maxFollowers = 8

export const makeFollowers = ({ relay }: Site): Followers => {
  const followers: Followers = new Map()
  const wake = ({ session }: { readonly session: string }): void =>
    followers.get(session)?.forEach((_, latch) => latch.openUnsafe())
  relay.on("appended", wake)
  relay.on("gap", () => followers.forEach((_, session) => wake({ session })))
  return followers
}

/** The response to a GET that continues a recorded stream after event number `after`. */
export const follow = (visit: Visit, followers: Followers, session: string, name: string, after: number): Served =>
  Effect.gen(function* () {
    const { site } = visit
    const nudge = Latch.makeUnsafe()
    const latches = followers.get(session) ?? new Map<Latch.Latch, string>()
    if ([...latches.values()].filter((followed) => followed === name).length >= maxFollowers) {
      return yield* new Overloaded({ reason: `too many GETs resume this stream (${maxFollowers})` })
    }
    followers.set(session, latches.set(nudge, name))
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => latches.delete(nudge) && latches.size === 0 && followers.delete(session))
    )

    const first = yield* site.store.replay(session, name, after)
    if (first === undefined)
      return yield* Effect.fail(Stop.rule(410, "This stream is no longer kept; send its request again"))
    // 204 is how a server tells an event source to stop reconnecting.
    if (first.finished && first.events.length === 0) return empty(visit, 204)
    if (site.budget.exhausted) return yield* buffersFull()
    yield* takeStream(site)
    return stream(visit, comment, yield* counted(site, tail(site, nudge, session, name, after)))
  })

/** It ends early if the store is lost or this node stops, and the client then resumes again. */
const tail = (site: Site, nudge: Latch.Latch, session: string, name: string, after: number): Pull.Pull<string> => {
  let finished = false
  const read: Pull.Pull<string> = Effect.gen(function* () {
    if (finished) return yield* Cause.done()
    nudge.closeUnsafe()
    const replay = yield* Effect.orElseSucceed(site.store.replay(session, name, after), () => undefined)
    if (site.budget.exhausted) return yield* Cause.done()
    const last = replay?.events.at(-1)
    finished = replay === undefined || replay.finished
    if (last !== undefined) {
      after = Number(/^id: \w+-(\d+)$/m.exec(last)?.[1])
      return replay?.events.join("") ?? ""
    }
    if (finished || site.drained.isOpen()) return yield* Cause.done()
    yield* Effect.timeoutOption(Effect.race(nudge.await, site.drained.await), heartbeatMillis)
    return comment
  })
  return read
}
