/** The GET stream of a session, which carries the notifications that belong to no request. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { Listener } from "../catalog/listener.ts"
import type { Outbox } from "../dispatch/outbox.ts"
import { standingListener } from "../methods/listen.ts"
import { openOutbox, primer, stream, textOf } from "./events.ts"
import type { Served } from "./respond.ts"
import { streamName } from "./resume.ts"
import type { Known } from "./session.ts"
import type { Site, Visit } from "./site.ts"

interface Standing {
  readonly name: string
  readonly outbox: Outbox
  readonly listener: Listener
  /** Open while the listener may lag behind the stored subscriptions. */
  readonly stale: Latch.Latch
}

/** The GET streams at this node, by session. */
export type Standings = Map<string, Standing>

export const makeStandings = ({ relay, fork }: Site): Standings => {
  const standings: Standings = new Map()
  relay.on("ended", ({ session }) => standings.get(session)?.outbox.end())
  relay.on("subscribed", ({ session, added }) => {
    const standing = standings.get(session)
    // At once, since an update may be right behind this event.
    if (standing !== undefined && added !== undefined) fork(standing.listener.watch(added))
    standing?.stale.openUnsafe()
  })
  relay.on("gap", () => standings.forEach(({ stale }) => stale.openUnsafe()))
  // A proxy can cut a stream without the server's noticing, so the newest GET always wins.
  relay.on("listening", ({ session, stream: name }) => {
    const standing = standings.get(session)
    if (standing?.name !== name) standing?.outbox.end()
  })
  return standings
}

/** A subscription that cannot be had at this moment is left out until the next change. */
const catchUp = Effect.fnUntraced(function* (site: Site, session: string, listener: Listener) {
  const wanted = new Set(yield* site.store.subscriptions(session))
  for (const uri of listener.uris) if (!wanted.has(uri)) listener.unwatch(uri)
  for (const uri of wanted) yield* Effect.ignoreCause(listener.watch(uri))
})

/** These notifications say only that something has changed, so a `resumed` stream gets them all afresh. */
export const listen = (visit: Visit, standings: Standings, { id, record }: Known, resumed: boolean): Served =>
  Effect.gen(function* () {
    const { site, context, caller, auth, headers } = visit
    const outbox = yield* openOutbox(site)
    const source = { outlet: outbox, context, session: undefined, caller, auth, headers }
    const { standing } = yield* Effect.acquireRelease(
      Effect.sync(() => {
        const listener = standingListener(site.engine, record.peer, source)
        const own = { name: streamName("g"), outbox, listener, stale: Latch.makeUnsafe() }
        standings.get(id)?.outbox.end()
        standings.set(id, own)
        return { standing: own, presence: site.peers.ofSession(id, caller) }
      }),
      (held) =>
        Effect.sync(() => {
          if (standings.get(id) === held.standing) standings.delete(id)
          held.standing.listener.close()
          held.presence.release()
        })
    )
    const { listener } = standing
    yield* site.relay.publish({ type: "listening", session: id, stream: standing.name })
    yield* catchUp(site, id, listener)
    if (resumed) listener.refresh()

    const keepUp = Effect.andThen(standing.stale.await, () => {
      standing.stale.closeUnsafe()
      return Effect.ignore(catchUp(site, id, listener))
    })
    yield* Effect.forkScoped(Effect.forever(keepUp))
    yield* Effect.forkScoped(Effect.map(site.draining.await, () => outbox.end()))
    let count = 0
    return stream(
      visit,
      primer(record.peer.revision, `${standing.name}-0`),
      textOf(site, outbox, () => `${standing.name}-${++count}`)
    )
  })
