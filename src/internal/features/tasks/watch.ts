/** Tells the runs, listens and waiting calls of this node when a task changes, on whichever node that happened. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Port } from "../../server/call/port.ts"
import { batchSize, type Store, type Task } from "./store.ts"

/** Gets the task as it now is, or nothing if it is gone. It may hear the same state twice, or an older one late. */
export type Watcher = (task: Task | undefined) => void

const pollMillis = 500

export class Watch {
  readonly #watchers = new Map<string, Map<Watcher, Port | undefined>>()

  /** A `port` also gets the progress and the log messages of a run on this node, each as it comes. */
  add(id: string, watcher: Watcher, port?: Port): Effect.Effect<void, never, Scope.Scope> {
    return Effect.acquireRelease(
      Effect.sync(() => void this.#watchers.set(id, (this.#watchers.get(id) ?? new Map()).set(watcher, port))),
      () =>
        Effect.sync(() => {
          const watchers = this.#watchers.get(id)
          watchers?.delete(watcher)
          if (watchers?.size === 0) this.#watchers.delete(id)
        })
    )
  }

  tell(id: string, task: Task | undefined): void {
    for (const watcher of this.#watchers.get(id)?.keys() ?? []) watcher(task)
  }

  audienceOf(id: string): ReadonlyArray<Port> {
    return [...(this.#watchers.get(id)?.values() ?? [])].filter((port) => port !== undefined)
  }

  /** Looks for what other nodes have changed, until it is interrupted. */
  poll(store: Store): Effect.Effect<never> {
    const look = (ids: ReadonlyArray<string>): Effect.Effect<void, unknown> => {
      // The answer may be from before a task was stored, so it is not for whoever has begun to watch since.
      const asking = ids.map((id) => [id, [...(this.#watchers.get(id)?.keys() ?? [])]] as const)
      return Effect.map(store.find(ids), (tasks) => {
        const now = Date.now()
        const found = new Map(tasks.filter(({ expiresAt }) => expiresAt > now).map((task) => [task.id, task]))
        for (const [id, watchers] of asking) {
          for (const watcher of watchers) if (this.#watchers.get(id)?.has(watcher)) watcher(found.get(id))
        }
      })
    }
    return Effect.suspend(() => Effect.forEach(Arr.chunksOf(this.#watchers.keys(), batchSize), look)).pipe(
      Effect.timeout("5 seconds"),
      Effect.ignoreCause,
      Effect.delay(pollMillis),
      Effect.forever
    )
  }
}
