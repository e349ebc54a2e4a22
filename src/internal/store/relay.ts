/** What the nodes of one server tell each other. Each event goes to every node, and the one that it concerns acts. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Overloaded } from "../../Errors.ts"
import { type Account, type Bus, ownAccount } from "./cluster.ts"
import { type Event, messageReader, type PostResponse, writeMessage } from "./events.ts"

export type { Event, PostResponse }

type Handler<Type> = (event: Event & { readonly type: Type }) => void

export class Relay {
  readonly node: string = crypto.randomUUID()
  readonly #bus: Bus | undefined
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

  /** Tells the other nodes. What a caller can cause at will goes on that caller's account. */
  publish(event: Event, account: Account = ownAccount): Effect.Effect<void, Overloaded> {
    if (this.#bus === undefined) return Effect.void
    return this.#bus.publish(writeMessage(this.node, event), account).pipe(
      Effect.tapError(() => Effect.sync(() => (this.#owesGap = true))),
      Effect.andThen(() => this.#admitGap())
    )
  }

  /** Tells every node, this one first. */
  tell(event: Event, account: Account = ownAccount): Effect.Effect<void, Overloaded> {
    return Effect.suspend(() => {
      this.#handle(event)
      return this.publish(event, account)
    })
  }

  get listen(): Effect.Effect<void, never, Scope.Scope> {
    const read = messageReader(this.node)
    const receive = (message: string | undefined, unheard = false): Effect.Effect<void> => {
      if (message !== undefined) return Effect.map(read(message), (event) => event && this.#handle(event))
      this.#owesGap ||= unheard
      this.#handle({ type: "gap" })
      return this.#admitGap()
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
