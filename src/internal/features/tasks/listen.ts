/** The `taskIds` of `subscriptions/listen`. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { KiB } from "../../base/bounds.ts"
import { MissingExtension } from "../../base/errors.ts"
import { subscriptionsFull } from "../../store/cluster.ts"
import { invalidParams, reject } from "../../dispatch/failure.ts"
import { extensionId } from "./spec.ts"
import type { RequestPort } from "../../server/call/request.ts"
import type { ServerCore, Subscription } from "../../server/core.ts"
import type { Ledger } from "./ledger.ts"
import { isStillAllowed } from "./methods.ts"
import { ownerOf } from "./store.ts"
import { isTaskId, membersOf } from "./view.ts"

const maxListenedTasks = 256

/** What one id takes of the server's pool of subscriptions. */
const weight = KiB

/** Sends the state of each task, and then each change. It reads a task only when the client has taken the last one. */
const follow = Effect.fnUntraced(function* (ledger: Ledger, ids: ReadonlyArray<string>, subscription: Subscription) {
  const sent = new Map<string, number>()
  const changed = new Set(ids)
  const hasChanged = Latch.makeUnsafe(true)
  for (const id of ids) {
    yield* ledger.watch.add(id, (task) => {
      if (task === undefined || task.version <= (sent.get(id) ?? -1)) return
      changed.add(id)
      hasChanged.openUnsafe()
    })
  }
  const send = Effect.fnUntraced(function* (id: string) {
    const task = yield* ledger.persistently(ledger.get(id))
    if (task === undefined || task.version <= (sent.get(id) ?? -1)) return
    sent.set(id, task.version)
    const taken = Latch.makeUnsafe()
    const members = (): string => {
      // The next one must not overtake this one, which is only being built.
      queueMicrotask(() => taken.openUnsafe())
      return membersOf(task)
    }
    subscription.notify("notifications/tasks", members, sent)
    yield* taken.await
  })
  const sendChanged = Effect.gen(function* () {
    yield* hasChanged.await
    hasChanged.closeUnsafe()
    for (const id of changed) {
      changed.delete(id)
      yield* send(id)
    }
  })
  yield* Effect.forkScoped(Effect.andThen(subscription.opened, Effect.forever(sendChanged)))
})

/** Gives the ids that it will follow, which are those of the caller's own tasks. */
export const listenToTasks = (
  core: ServerCore,
  ledger: Ledger,
  wanted: unknown,
  subscription: Subscription
): Effect.Effect<ReadonlyArray<string>, unknown, Scope.Scope> =>
  Effect.gen(function* () {
    const { caller, auth, extensions } = subscription.port
    if (extensions?.[extensionId] === undefined) return yield* new MissingExtension({ extension: extensionId })
    if (!Array.isArray(wanted) || wanted.length > maxListenedTasks || !wanted.every((id) => typeof id === "string")) {
      return yield* invalidParams(`"taskIds" must be a list of at most ${maxListenedTasks} ids`)
    }
    const asked = [...new Set(wanted.filter(isTaskId))]
    const owner = ownerOf(caller)
    const owned = (yield* ledger.find(asked)).filter(
      (task) =>
        task.owner === owner && (auth === undefined || (task.scopes ?? []).every((s) => auth.scopes.includes(s)))
    )
    const allowed = yield* Effect.filter(owned, (task) => isStillAllowed(core, subscription.port as RequestPort, task))
    const ids = asked.filter((id) => allowed.some((task) => task.id === id))
    const lease = core.catalog.hub.subscriptions.lease(caller)
    yield* Effect.addFinalizer(() => Effect.sync(() => lease.release()))
    if (!lease.resize(ids.length * weight)) return yield* reject(subscriptionsFull())
    yield* follow(ledger, ids, subscription)
    return ids
  })
