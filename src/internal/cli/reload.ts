/** Reads a command's files again when one of them is saved, and on SIGHUP. */
import { pathToFileURL } from "node:url"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as FiberHandle from "effect/FiberHandle"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import type { Scope } from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { Server } from "../../Server.ts"
import { oneLine } from "../base/json.ts"
import { messageOf } from "../base/mistake.ts"
import { stampOf } from "./watch/files.ts"

/** Files are polled, which also works on the mounts of a container and over a network. */
const pollMillis = 100

/** The files that something was read from. */
export class Files {
  readonly #stamps = new Map<string, string>()

  /** Called before a file is read, so that no save can fall between the two unnoticed. */
  note(path: string): string {
    const { href } = pathToFileURL(path)
    this.#stamps.set(href, stampOf(href))
    return path
  }

  /** For a stamp that another thread has taken. One that is known already stays. */
  noteFirst(url: string, stamp: string): void {
    if (!this.#stamps.has(url)) this.#stamps.set(url, stamp)
  }

  /** Whether one has been saved since this was last asked. */
  saved(): boolean {
    const changed = [...this.#stamps].filter(([url, stamp]) => stampOf(url) !== stamp)
    for (const [url] of changed) this.#stamps.set(url, stampOf(url))
    return changed.length > 0
  }
}

export interface Reloadable {
  /** For the log. */
  readonly name: string
  readonly files: Files
  /** Leaves SIGHUP to end the process. */
  readonly isDeaf?: boolean
  /** `isAsked` says that a signal has asked for it, so that no save is under way. It gives false if nothing has changed. */
  readonly reload: (isAsked: boolean) => Effect.Effect<boolean, unknown, Server>
}

/** Reloads after each `trigger`, and logs a failure. A reload gives way to the next, since it may hang. */
export const reloadOn = <A, R>(
  name: string,
  trigger: Effect.Effect<A>,
  reload: (given: A) => Effect.Effect<void, unknown, R>
): Effect.Effect<never, never, R | Scope> => {
  const oneAtATime = Semaphore.makeUnsafe(1)
  const report = (cause: Cause.Cause<unknown>): Effect.Effect<void> =>
    Cause.hasInterruptsOnly(cause)
      ? Effect.void
      : Effect.logError(
          `Cannot reload ${name}, so the last good version serves on: ${oneLine(messageOf(Cause.squash(cause)))}`
        )
  return Effect.flatMap(FiberHandle.make(), (running) =>
    Effect.forever(
      Effect.flatMap(trigger, (given) =>
        FiberHandle.run(running, oneAtATime.withPermit(Effect.catchCause(reload(given), report)))
      )
    )
  )
}

/** Completes at the first quiet moment after a save, since a program may write a file in several steps. */
export const nextSave = (wasSaved: () => boolean): Effect.Effect<unknown> => {
  const saved = Effect.delay(Effect.sync(wasSaved), pollMillis)
  return Effect.andThen(Effect.repeat(saved, { until: (yes) => yes }), Effect.repeat(saved, { while: (yes) => yes }))
}

const follow = ({ name, files, isDeaf, reload }: Reloadable): Effect.Effect<never, never, Server | Scope> => {
  // From now on, since a signal that came while the server is starting would end it.
  const asked = Latch.makeUnsafe()
  if (!isDeaf) process.on("SIGHUP", () => asked.openUnsafe())
  const signal = Effect.as(Effect.andThen(asked.await, asked.close), true)
  const trigger = Effect.raceFirst(
    signal,
    Effect.as(
      nextSave(() => files.saved()),
      false
    )
  )
  const once = (isAsked: boolean): Effect.Effect<void, unknown, Server> =>
    Effect.flatMap(reload(isAsked), (hasChanged) =>
      hasChanged || isAsked ? Effect.logInfo(`Reloaded ${name}`) : Effect.void
    )
  return Effect.provideService(reloadOn(name, trigger, once), References.LogToStderr, true)
}

export const reloading = (parts: ReadonlyArray<Reloadable>): Layer.Layer<never, never, Server> =>
  Layer.effectDiscard(Effect.forEach(parts.map(follow), (run) => Effect.forkScoped(run)))
