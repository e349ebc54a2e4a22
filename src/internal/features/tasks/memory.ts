/** Tasks in this process. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import type { Overloaded } from "../../../Errors.ts"
import { KiB, MiB } from "../../base/bounds.ts"
import { byteLength } from "../../base/platform.ts"
import { reject } from "../../dispatch/failure.ts"
import { type Lease, type Pool, reserving } from "../../limits/pool.ts"
import { textBytes } from "../../protocol/price.ts"
import { type Detailed, type Entry, hasEnded, type Store, tasksFull } from "./store.ts"

const maxStoreBytes = 64 * MiB
/** What a caller may hold and still draw on the reserve: a task, and a result of the default size. */
const littleBytes = 512 * KiB

interface Kept {
  readonly task: Detailed
  readonly entries: ReadonlyArray<Entry>
  readonly entryBytes: number
  readonly lease: Lease
}

const bytesIn = (text: string): number => textBytes(text, byteLength(text))

const add = (counts: Map<string, number>, owner: string, change: number): void => {
  const count = (counts.get(owner) ?? 0) + change
  if (count === 0) counts.delete(owner)
  else counts.set(owner, count)
}

/** A task is never cut, and may stay for long, so each pool of theirs takes no more than a quarter of the memory. */
export const poolForTasks = (memory: Pool, maxBytes: number = Infinity): Pool =>
  reserving(Math.min(maxBytes, Math.floor(memory.capacity / 4)), { little: littleBytes, within: [memory, 1] })

export const memoryStore = (memory: Pool): Store & { readonly clear: () => void } => {
  const pool = poolForTasks(memory, maxStoreBytes)
  /** Half of the reserve. */
  const maxSpareBytes = Math.floor(pool.capacity / 18)
  const kept = new Map<string, Kept>()
  const owned = new Map<string, number>()
  const working = new Map<string, number>()
  let allWorking = 0
  const lock = Semaphore.makeUnsafe(1)

  const tally = ({ owner, status }: Detailed, sign: 1 | -1): void => {
    add(owned, owner, sign)
    if (status !== "working") return
    add(working, owner, sign)
    allWorking += sign
  }

  const drop = ({ task, lease }: Kept): void => {
    tally(task, -1)
    lease.release()
    kept.delete(task.id)
  }

  const put = (task: Detailed, added: ReadonlyArray<Entry>, resultBytes = 0): Effect.Effect<void, Overloaded> =>
    Effect.suspend(() => {
      const old = kept.get(task.id)
      const lease = old?.lease ?? pool.lease(task.owner)
      const entryBytes = hasEnded(task)
        ? 0
        : added.reduce((sum, [key, text]) => sum + key.length + bytesIn(text), old?.entryBytes ?? 0)
      const bytes = KiB + entryBytes + bytesIn(task.detail ?? "")
      // A quiet caller can still start a tool whose limits are raised.
      const spare = Math.min(resultBytes, pool.heldBy(task.owner) < littleBytes / 4 ? littleBytes / 2 : maxSpareBytes)
      // There is always room to say that a task has failed.
      if (task.status !== "failed" && !lease.makeRoom(bytes + spare)) return reject(tasksFull())
      lease.set(bytes)
      if (old !== undefined) tally(old.task, -1)
      tally(task, 1)
      kept.set(task.id, { task, lease, entryBytes, entries: hasEnded(task) ? [] : (old?.entries ?? []).concat(added) })
      return Effect.void
    })

  return {
    clear: () => kept.forEach(drop),
    // Nothing is rolled back, so a transaction makes its checks before its one write.
    transaction: (effect) => lock.withPermit(Effect.uninterruptible(effect)),
    lockCount: Effect.sync(() => kept.size),
    countOwned: (owner) => Effect.sync(() => owned.get(owner) ?? 0),
    countWorking: (owner) => Effect.sync(() => ({ all: allWorking, own: working.get(owner) ?? 0 })),
    insert: put,
    put,
    get: (id) => Effect.sync(() => kept.get(id)?.task),
    find: (ids) => Effect.sync(() => ids.flatMap((id) => kept.get(id)?.task ?? [])),
    entries: (id) => Effect.sync(() => kept.get(id)?.entries ?? []),
    deleteExpired: (now, limit) =>
      Effect.sync(() => {
        let deleted = 0
        for (const each of kept.values()) {
          if (each.task.expiresAt > now) continue
          drop(each)
          if (++deleted === limit) break
        }
        return deleted
      })
  }
}
