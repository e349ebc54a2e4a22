/** Tasks in this process. */
import * as Effect from "effect/Effect"
import { KiB, MiB } from "../../base/bounds.ts"
import { byteLength, detach } from "../../base/platform.ts"
import { reject } from "../../dispatch/failure.ts"
import { type Lease, type Pool, reserving } from "../../limits/pool.ts"
import { textBytes } from "../../protocol/price.ts"
import {
  type Addition,
  batchSize,
  type Detailed,
  dueAt,
  type Entry,
  hasEnded,
  isWorking,
  shelfOf,
  stateOf,
  type Store,
  type Task,
  tasksFull
} from "./store.ts"

const maxStoreBytes = 64 * MiB
/** What a caller may hold and still draw on the reserve: a task, and a result of the default size. */
const littleBytes = 512 * KiB
/** What a task takes besides its entries and its detail. */
const taskBytes = 2 * KiB

interface Kept {
  readonly task: Task
  readonly detail: string | Uint8Array | undefined
  readonly entries: ReadonlyArray<Entry>
  readonly entryBytes: number
  readonly resultBytes: number
  readonly lease: Lease
}

const [encoder, decoder] = [new TextEncoder(), new TextDecoder()]

/** A result is bounded in UTF-8. One character beyond ASCII can make its string take twice the room that was kept for it. */
const packed = (text: string): string | Uint8Array =>
  byteLength(text) === text.length ? detach(text) : encoder.encode(text)

const bytesIn = (entries: ReadonlyArray<Entry>): number =>
  entries.reduce((sum, [key, text]) => sum + key.length + textBytes(text, byteLength(text)), 0)

/** A task is never cut, and may stay for long, so each pool of theirs takes no more than a quarter of the memory. */
export const poolForTasks = (memory: Pool, maxBytes: number = Infinity): Pool =>
  reserving(Math.min(maxBytes, Math.floor(memory.capacity / 4)), { little: littleBytes, within: [memory, 1] })

export const memoryStore = (memory: Pool): Store & { readonly clear: () => void } => {
  const pool = poolForTasks(memory, maxStoreBytes)
  const kept = new Map<string, Kept>()
  const counts = { kept: new Map<string | undefined, number>(), working: new Map<string | undefined, number>() }

  const tally = (task: Task, change: 1 | -1): void => {
    for (const byOwner of isWorking(task) ? [counts.kept, counts.working] : [counts.kept]) {
      for (const owner of [task.owner, undefined]) {
        const count = (byOwner.get(owner) ?? 0) + change
        if (count === 0) byOwner.delete(owner)
        else byOwner.set(owner, count)
      }
    }
  }

  const drop = (id: string): void => {
    const old = kept.get(id)
    if (old === undefined) return
    tally(old.task, -1)
    old.lease.release()
    kept.delete(id)
  }

  const leaseFor = ({ id, owner }: Task): Lease => pool.lease(owner, { cut: drop.bind(undefined, detach(id)) })

  /**
   * A round begins with room for the task's result. Its steps may use that room, since they are gone by the time that there is
   * a result.
   */
  const put = (
    before: Omit<Kept, "task" | "detail">,
    given: Detailed,
    { entries: added, schedule }: Addition
  ): Effect.Effect<void, unknown> => {
    const { lease, resultBytes } = before
    // Read back from its text, it has no empty fields and no strings in pieces, and takes half of the memory.
    const task = JSON.parse(stateOf(given)) as Task
    const detail = given.detail && packed(given.detail)
    const entryBytes = hasEnded(task) ? 0 : before.entryBytes + bytesIn(added)
    const used = taskBytes + entryBytes + (detail?.length ?? 0) + 2 * (task.heading?.length ?? 0)
    const bytes = schedule ? used + resultBytes : isWorking(task) ? Math.max(used, lease.amount) : used
    if (hasEnded(task)) lease.set(bytes)
    else if (!lease.resize(bytes)) return reject(tasksFull())
    const old = kept.get(task.id)
    if (old !== undefined) tally(old.task, -1)
    tally(task, 1)
    const entries = hasEnded(task) ? [] : before.entries.concat(added)
    kept.set(task.id, { task, detail, entries, entryBytes, resultBytes, lease })
    return schedule ?? Effect.void
  }

  const where = (matches: (task: Task) => boolean): Array<Task> => {
    const tasks: Array<Task> = []
    for (const { task } of kept.values()) if (matches(task)) tasks.push(task)
    return tasks
  }

  // Nothing is rolled back, so a write is not interrupted before its round has been scheduled.
  const atomically = <A>(write: () => Effect.Effect<A, unknown>): Effect.Effect<A, unknown> =>
    Effect.uninterruptible(Effect.suspend(write))

  return {
    clear: () => kept.forEach(({ task }) => drop(task.id)),
    count: (which, owner) => Effect.sync(() => counts[which].get(owner) ?? 0),
    insert: (task, addition, resultBytes) =>
      atomically(() => put({ entries: [], entryBytes: 0, resultBytes, lease: leaseFor(task) }, task, addition)),
    replace: (old, task, addition) =>
      atomically(() => {
        const stored = kept.get(old.id)
        const isSame = stored !== undefined && stateOf(stored.task) === stateOf(old)
        return isSame ? Effect.as(put(stored, task, addition), true) : Effect.succeed(false)
      }),
    get: (id) =>
      Effect.sync(() => {
        const stored = kept.get(id)
        const detail = stored?.detail
        return stored && { ...stored.task, detail: detail instanceof Uint8Array ? decoder.decode(detail) : detail }
      }),
    find: (ids) => Effect.sync(() => ids.flatMap((id) => kept.get(id)?.task ?? [])),
    page: (shelves, afterId) =>
      Effect.sync(() =>
        where((task) => task.id > afterId && (shelves?.includes(shelfOf(task)) ?? true))
          .sort((a, b) => (a.id < b.id ? -1 : 1))
          .slice(0, 20 * batchSize)
      ),
    due: (now) => Effect.sync(() => where((task) => dueAt(task) <= now).slice(0, batchSize)),
    entries: (id, key) =>
      Effect.sync(() => (kept.get(id)?.entries ?? []).filter(([name]) => key === undefined || name === key)),
    delete: (ids) => Effect.sync(() => ids.forEach(drop)),
    delivered: (id) => kept.get(id)?.lease.mark("stalled")
  }
}
