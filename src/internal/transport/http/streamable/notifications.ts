/** The GET stream of a session, which carries the notifications that belong to no request. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { Listener } from "../../../server/catalog/listener.ts"
import { expiryOf } from "../../../dispatch/credentials.ts"
import type { Outbox } from "../../../dispatch/outbox.ts"
import { sessionListener } from "../../../server/methods/listen.ts"
import { openOutbox, primer, stream, textOf } from "../events.ts"
import type { Served } from "../respond.ts"
import type { HttpRequestContext, HttpState } from "../state.ts"
import { streamName } from "./resume.ts"
import type { KnownSession } from "./session.ts"

interface NotificationStream {
  readonly name: string
  readonly outbox: Outbox
  readonly listener: Listener
  /** Open while the listener may lag behind the stored subscriptions. */
  readonly stale: Latch.Latch
}

/** The GET streams at this node, by session. */
export type NotificationStreams = Map<string, NotificationStream>

export const makeNotificationStreams = ({ relay, fork }: HttpState): NotificationStreams => {
  const streams: NotificationStreams = new Map()
  relay.on("ended", ({ session }) => streams.get(session)?.outbox.end())
  relay.on("subscribed", ({ session, added }) => {
    const current = streams.get(session)
    // At once, since an update may be right behind this event.
    if (current !== undefined && added !== undefined) fork(current.listener.watch(added))
    current?.stale.openUnsafe()
  })
  relay.on("gap", () => streams.forEach(({ stale }) => stale.openUnsafe()))
  // A proxy can cut a stream without the server's noticing, so the newest GET always wins.
  relay.on("listening", ({ session, stream: name }) => {
    const current = streams.get(session)
    if (current?.name !== name) current?.outbox.end()
  })
  return streams
}

/** A subscription that cannot be had at this moment is left out until the next change. */
const catchUp = Effect.fnUntraced(function* (state: HttpState, { id, account }: KnownSession, listener: Listener) {
  const wanted = new Set(yield* state.store.subscriptions(id, account))
  for (const uri of listener.uris) if (!wanted.has(uri)) listener.unwatch(uri)
  for (const uri of wanted) yield* Effect.ignoreCause(listener.watch(uri))
})

/** These notifications say only that something has changed, so a `resumed` stream gets them all afresh. */
export const listen = (
  http: HttpRequestContext,
  streams: NotificationStreams,
  known: KnownSession,
  resumed: boolean
): Served =>
  Effect.gen(function* () {
    const { state, services, caller, auth, headers } = http
    const { id, record, account } = known
    const outbox = yield* openOutbox(http)
    const sender = { outlet: outbox, services, session: undefined, sessionId: id, caller, auth, headers }
    const { current } = yield* Effect.acquireRelease(
      Effect.sync(() => {
        const listener = sessionListener(state.core, record.peer, sender)
        const own = { name: streamName("g"), outbox, listener, stale: Latch.makeUnsafe() }
        streams.get(id)?.outbox.end()
        streams.set(id, own)
        return { current: own, peer: state.peers.ofSession(id, caller) }
      }),
      (held) =>
        Effect.sync(() => {
          if (streams.get(id) === held.current) streams.delete(id)
          held.current.listener.close()
          held.peer.release()
        })
    )
    const { listener } = current
    yield* state.relay.publish({ type: "listening", session: id, stream: current.name }, account)
    yield* catchUp(state, known, listener)
    if (resumed) listener.refresh()

    const keepUp = Effect.andThen(current.stale.await, () => {
      current.stale.closeUnsafe()
      return Effect.ignore(catchUp(state, known, listener))
    })
    yield* Effect.forkScoped(Effect.forever(keepUp))
    yield* Effect.forkScoped(Effect.map(Effect.race(state.draining.await, expiryOf(auth)), () => outbox.end()))
    let count = 0
    return stream(
      http,
      primer(record.peer.revision, `${current.name}-0`),
      textOf(state, outbox, () => `${current.name}-${++count}`)
    )
  })
