/** Tasks in this process. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { Overloaded } from "../../../Errors.ts"
import { KiB, MiB } from "../../base/bounds.ts"
import { byteLength } from "../../base/platform.ts"
import { Shares } from "../../limits/shares.ts"
import { reject } from "../../dispatch/failure.ts"
import { type Detailed, type Entry, hasEnded, type Store } from "./store.ts"

export const maxMemoryBytes: number = 64 * MiB
/** Half of the reserve, so that a quiet caller can still start a tool whose limits are raised. */
const maxSpareBytes = 4 * MiB

const weightOf = (task: Detailed): number => KiB + (hasEnded(task) ? 0 : task.bytes) + byteLength(task.detail ?? "")

export const memoryStore = (): Store => {
  const kept = new Map<string, { readonly task: Detailed; readonly weight: number; readonly entries: Array<Entry> }>()
  const bytes = new Shares(maxMemoryBytes)
  const owned = new Shares(Infinity)
  const working = new Shares(Infinity)
  const lock = Semaphore.makeUnsafe(1)

  const tally = (id: string, sign: 1 | -1): void => {
    const record = kept.get(id)
    if (record === undefined) return
    const { owner, status } = record.task
    bytes.add(owner, sign * record.weight)
    owned.add(owner, sign)
    if (status === "working") working.add(owner, sign)
  }

  const put = (task: Detailed, added: ReadonlyArray<Entry>, spare = 0): Effect.Effect<void, Overloaded> =>
    Effect.suspend(() => {
      const old = kept.get(task.id)
      const weight = weightOf(task)
      const growth = weight - (old?.weight ?? 0)
      // There is always room to say that a task has failed.
      if (growth > 0 && task.status !== "failed" && !bytes.fits(task.owner, growth + Math.min(spare, maxSpareBytes))) {
        return reject(new Overloaded({ reason: `the memory for tasks is full (${maxMemoryBytes} bytes)` }))
      }
      tally(task.id, -1)
      kept.set(task.id, { task, weight, entries: hasEnded(task) ? [] : (old?.entries ?? []).concat(added) })
      tally(task.id, 1)
      return Effect.void
    })

  return {
    // Nothing is rolled back, so a transaction makes its checks before its one write.
    transaction: (effect) => lock.withPermit(Effect.uninterruptible(effect)),
    lockCount: Effect.sync(() => kept.size),
    countOwned: (owner) => Effect.sync(() => owned.heldBy(owner)),
    countWorking: (owner) => Effect.sync(() => ({ all: working.total, own: working.heldBy(owner) })),
    insert: put,
    put,
    get: (id) => Effect.sync(() => kept.get(id)?.task),
    find: (ids) => Effect.sync(() => ids.flatMap((id) => kept.get(id)?.task ?? [])),
    entries: (id) => Effect.sync(() => kept.get(id)?.entries ?? []),
    deleteExpired: (now, limit) =>
      Effect.sync(() => {
        let deleted = 0
        for (const { task } of kept.values()) {
          if (task.expiresAt > now) continue
          tally(task.id, -1)
          kept.delete(task.id)
          if (++deleted === limit) break
        }
        return deleted
      })
  }
}
