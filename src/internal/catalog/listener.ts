/** One `subscriptions/listen`, or the standing stream of one session. User code runs here in the subscriber's context. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import { Call } from "../../Call.ts"
import type { Overloaded } from "../../Errors.ts"
import { KiB, maxSubscriptionBytes, maxSubscriptions } from "../bounds.ts"
import type { CurrentCall } from "../call.ts"
import { subscriptionsFull } from "../cluster.ts"
import { type Outlet, tokenIn } from "../dispatch/contract.ts"
import { logCause, reject } from "../dispatch/failure.ts"
import { Room } from "../dispatch/lane.ts"
import { stringify } from "../json.ts"
import { type Notice, notice } from "../protocol/messages.ts"
import { metaKeys } from "../protocol/revision.ts"
import { type Entry, isVisible } from "./entry.ts"
import type { Hub, Subscriber } from "./hub.ts"
import { changesOf, type Found, findResource } from "./resources.ts"
import type { ListName } from "./shelf.ts"

/** A subscription to one resource. It is also the key under which its notices coalesce. */
interface Topic {
  readonly weight: number
  fiber?: Fiber.Fiber<void>
}

/** The longest URI that can be subscribed to. Under a small `maxOutputBytes` it is less, so that its notice fits. */
const maxUriBytes = 8 * KiB
/** Checks of `visible` that may be under way for one listener, each holding the entry that it is about. */
const maxChecks = 64

export class Listener implements Subscriber {
  readonly caller: string | undefined
  readonly #hub: Hub
  readonly #outlet: Outlet
  readonly #context: Context.Context<never>
  readonly #maxUriBytes: number
  /** The access token, to be left out of the log. */
  readonly #token: string | undefined
  /** The `_meta` member that ties a notice to its listen. */
  readonly #meta: string | undefined
  readonly #lists: Map<ListName, object>
  readonly #topics = new Map<string, Topic>()
  readonly #uris = new Room(maxSubscriptions, maxSubscriptionBytes)
  readonly #checks = new Set<Fiber.Fiber<void>>()
  #state: "new" | "open" | "closed" = "new"

  constructor(hub: Hub, call: CurrentCall, lists: ReadonlyArray<ListName>, subscriptionId?: string) {
    const { source } = call.task
    this.caller = source.caller
    this.#hub = hub
    this.#outlet = source.outlet
    this.#context = Context.add(source.context, Call, call)
    this.#maxUriBytes = Math.min(maxUriBytes, call.maxOutputBytes + 256)
    this.#token = tokenIn(source.headers)
    this.#meta = subscriptionId && `"_meta":{"${metaKeys.subscription}":${subscriptionId}}`
    this.#lists = new Map(lists.map((list) => [list, {}]))
  }

  get uris(): Array<string> {
    return [...this.#topics.keys()]
  }

  /** Nothing is sent before this. */
  open(): void {
    if (this.#state !== "new") return
    this.#state = "open"
    this.#hub.subscribers.add(this)
  }

  close(): void {
    this.#state = "closed"
    this.#hub.subscribers.delete(this)
    for (const uri of this.#topics.keys()) this.unwatch(uri)
    for (const key of this.#lists.values()) this.#outlet.retract(key)
    for (const check of this.#checks) check.interruptUnsafe()
  }

  /** Subscribes to a resource, and says whether there is one that the subscriber can see. */
  watch(uri: string): Effect.Effect<boolean, unknown> {
    if (this.#topics.has(uri)) return Effect.succeed(true)
    const found = Effect.provideContext(Effect.scoped(findResource(this.#hub.shelves, uri)), this.#context)
    return Effect.flatMap(found, (resource) =>
      resource === undefined ? Effect.succeed(false) : this.#add(uri, resource)
    )
  }

  unwatch(uri: string): void {
    const topic = this.#topics.get(uri)
    if (topic === undefined) return
    this.#topics.delete(uri)
    this.#outlet.retract(topic)
    const free = (): void => {
      this.#uris.remove(Buffer.byteLength(uri))
      this.#hub.subscriptions.remove(topic.weight)
    }
    if (topic.fiber === undefined) return free()
    // The place is held until `changes` has unwound, or subscribing and leaving in turn could pile up slow finalizers.
    topic.fiber.addObserver(free)
    topic.fiber.interruptUnsafe()
  }

  listChanged(list: ListName, entry?: Entry): void {
    const key = this.#lists.get(list)
    if (key === undefined) return
    const tell = (): void => this.#offer(() => this.notice(`notifications/${list}/list_changed`), key)
    // A notice names no item, so a needless one costs less than a missed one.
    if (entry?.visible === undefined || this.#checks.size >= maxChecks) return tell()
    const check = this.#fork(
      `visible of ${entry.key}`,
      Effect.map(isVisible(entry), (visible) => visible && tell())
    )
    this.#checks.add(check)
    check.addObserver(() => this.#checks.delete(check))
  }

  updated(uri: string): void {
    const topic = this.#topics.get(uri)
    if (topic === undefined) return
    this.#offer(() => this.notice("notifications/resources/updated", `"uri":${stringify(uri)}`), topic)
  }

  refresh(): void {
    for (const list of this.#lists.keys()) this.listChanged(list)
    for (const uri of this.#topics.keys()) this.updated(uri)
  }

  /** A notification from this listener. `members` is JSON text. */
  notice(method: string, members?: string): Notice {
    const params = [members, this.#meta].filter((part) => part !== undefined)
    return notice(method, params.length === 0 ? undefined : `{${params.join(",")}}`)
  }

  #offer(build: () => Notice, key: object): void {
    if (this.#state === "open") this.#outlet.offer(build, key)
  }

  #add(uri: string, found: Found): Effect.Effect<boolean, Overloaded> {
    if (this.#state === "closed" || this.#topics.has(uri)) return Effect.succeed(true)
    const changes = changesOf(found)
    const bytes = Buffer.byteLength(uri)
    const topic: Topic = { weight: 2 * bytes + (changes === undefined ? 256 : 4 * KiB) }
    if (Buffer.byteLength(stringify(uri)) > this.#maxUriBytes) return Effect.succeed(false)
    if (!this.#uris.fits(bytes) || !this.#hub.subscriptions.fits(topic.weight)) return reject(subscriptionsFull())
    this.#topics.set(uri, topic)
    this.#uris.add(bytes)
    this.#hub.subscriptions.add(topic.weight)
    if (changes !== undefined) {
      const forward = Stream.runForEachArray(changes, () => Effect.sync(() => this.updated(uri)))
      topic.fiber = this.#fork(`changes of ${found.entry.key}`, forward)
    }
    return Effect.succeed(true)
  }

  #fork(what: string, effect: Effect.Effect<unknown, unknown>): Fiber.Fiber<void> {
    const logged = Effect.catchCause(Effect.asVoid(Effect.scoped(effect)), (cause) =>
      Cause.hasInterruptsOnly(cause) ? Effect.void : logCause(`The ${what} failed`, cause, this.#token)
    )
    return Effect.runForkWith(this.#context)(logged)
  }
}
