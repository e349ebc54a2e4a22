/** Starts a server that lives inside an application, and starts it again for a later request if that has failed. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { Handover } from "./handover.ts"

/** A server inside a framework whose handlers have the type `H`. */
export interface Embedded<H> {
  readonly handlerWith: (handover: Handover) => H
  readonly ready: () => Promise<void>
  readonly dispose: () => Promise<void>
}

export interface Started<A> {
  readonly serve: A
  readonly dispose: () => Promise<void>
}

/** Each request may cause a try, and a flood of them must not become a flood of lines. */
const logMillis = 10_000

export class Starts<A> {
  /** Set once a try has succeeded. */
  serve: A | undefined
  readonly #start: (log: (cause: Cause.Cause<unknown>) => Effect.Effect<void>) => Promise<Started<A>>
  #latest: Promise<Started<A>> | undefined
  #hasFailed = false
  #loggedAt = Number.NEGATIVE_INFINITY
  #disposing: Promise<void> | undefined

  /** If `start` fails, it must have released what it had acquired. */
  constructor(start: (log: (cause: Cause.Cause<unknown>) => Effect.Effect<void>) => Promise<Started<A>>) {
    this.#start = start
  }

  get isDisposed(): boolean {
    return this.#disposing !== undefined
  }

  /** The try that is under way or has succeeded, or else a new one. */
  attempt(): Promise<Started<A>> {
    if (this.#latest !== undefined && (!this.#hasFailed || this.isDisposed)) return this.#latest
    if (this.isDisposed) return Promise.reject(new Error("The MCP server has been disposed of"))
    this.#hasFailed = false
    this.#latest = this.#start((cause) => this.#log(cause))
    this.#latest.then(
      ({ serve }) => (this.serve = serve),
      () => (this.#hasFailed = true)
    )
    return this.#latest
  }

  /** How the latest try has ended. Nobody need look, so a failure is no unhandled rejection. */
  readonly ready = (): Promise<void> => {
    const ready = (this.#latest ?? this.attempt()).then(() => {})
    ready.catch(() => {})
    return ready
  }

  readonly dispose = (): Promise<void> =>
    (this.#disposing ??= Promise.resolve(
      this.#latest?.then(
        ({ dispose }) => dispose(),
        () => {}
      )
    ))

  #log(cause: Cause.Cause<unknown>): Effect.Effect<void> {
    if (performance.now() - this.#loggedAt < logMillis || Cause.hasInterruptsOnly(cause)) return Effect.void
    this.#loggedAt = performance.now()
    return Effect.logError("The MCP server could not start, and tries again with the next request", cause)
  }
}
