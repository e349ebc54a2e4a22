/** What the nodes of one server tell each other. Each event goes to every node, and the one that it concerns acts. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Overloaded } from "../../Errors.ts"
import type { Change } from "../catalog/hub.ts"
import type { Bus } from "../cluster.ts"
import type { Credentials } from "../dispatch/contract.ts"

/** How a POST to `/message` is answered. */
export interface Verdict {
  readonly status: number
  readonly body?: string | undefined
  /** The scopes that a 403 asks for. */
  readonly scopes?: ReadonlyArray<string> | undefined
}

export type Event =
  | Change
  /** The client has cancelled a request, or answered an ask. With no `text`, the answer was refused. */
  | { readonly type: "cancel"; readonly session: string; readonly id: string }
  | { readonly type: "response"; readonly session: string; readonly id: string; readonly text: string | undefined }
  /** The session has ended; one of its streams has new events. */
  | { readonly type: "ended" | "appended"; readonly session: string }
  /** The session's subscriptions have changed. `added` spares a listener the wait for the store. */
  | { readonly type: "subscribed"; readonly session: string; readonly added?: string | undefined }
  /** A GET has taken over from any other that the session has. */
  | { readonly type: "listening"; readonly session: string; readonly stream: string }
  /** A POST for the node that has the session's HTTP+SSE stream. With `echo`, its sender waits for the reply. */
  | {
      readonly type: "post"
      readonly session: string
      readonly ticket: string
      readonly text: string
      readonly echo: boolean
      readonly auth: Credentials | undefined
    }
  /** With no `verdict`, the POST has arrived and its reply will follow. */
  | { readonly type: "posted"; readonly ticket: string; readonly verdict: Verdict | undefined }
  /** Events may have been missed: this node could not hear, or another could not publish. */
  | { readonly type: "gap" }

type Handler<Type> = (event: Event & { readonly type: Type }) => void

/** The format of a message on the bus. A node ignores other formats, and types that it does not know. */
const version = 1

export class Relay {
  readonly #bus: Bus | undefined
  readonly #node = crypto.randomUUID()
  readonly #handlers = new Map<string, Array<(event: Event) => void>>()
  /** Whether an event has failed to reach the other nodes, and they have yet to learn of it. */
  #owesGap = false

  constructor(bus: Bus | undefined) {
    this.#bus = bus
  }

  /** Whether there may be other nodes. */
  get shared(): boolean {
    return this.#bus !== undefined
  }

  /** A handler acts at once, so events never queue. */
  on<Type extends Event["type"]>(type: Type, handler: Handler<Type>): void {
    this.#handlers.set(type, [...(this.#handlers.get(type) ?? []), handler as (event: Event) => void])
  }

  /** Tells the other nodes. */
  publish(event: Event): Effect.Effect<void, Overloaded> {
    if (this.#bus === undefined) return Effect.void
    return this.#bus.publish(JSON.stringify({ v: version, from: this.#node, event })).pipe(
      Effect.tapError(() => Effect.sync(() => (this.#owesGap = true))),
      Effect.andThen(() => this.#admitGap())
    )
  }

  /** Tells every node, this one first. */
  tell(event: Event): Effect.Effect<void, Overloaded> {
    return Effect.suspend(() => {
      this.#handle(event)
      return this.publish(event)
    })
  }

  get listen(): Effect.Effect<void, never, Scope.Scope> {
    const receive = (message: string | undefined): Effect.Effect<void> => {
      if (message === undefined) {
        this.#handle({ type: "gap" })
        return this.#admitGap()
      }
      const { v, from, event } = JSON.parse(message) as { v: unknown; from: unknown; event: Event }
      if (v === version && from !== this.#node) this.#handle(event)
      return Effect.void
    }
    return this.#bus?.subscribe(receive) ?? Effect.void
  }

  #admitGap(): Effect.Effect<void> {
    if (!this.#owesGap) return Effect.void
    this.#owesGap = false
    return Effect.ignore(this.publish({ type: "gap" }))
  }

  #handle(event: Event): void {
    for (const handler of this.#handlers.get(event.type) ?? []) handler(event)
  }
}
