/** One `subscriptions/listen`, or the notification stream of one session. User code runs here in the subscriber's context. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import { Call } from "../../../Call.ts"
import type { Overloaded } from "../../../Errors.ts"
import { KiB, maxSubscriptionBytes, maxSubscriptions } from "../../base/bounds.ts"
import { stringify } from "../../base/json.ts"
import { byteLength, captureContext } from "../../base/platform.ts"
import { normalize } from "../../base/uri.ts"
import type { RequestPort } from "../call/request.ts"
import { subscriptionsFull } from "../../store/cluster.ts"
import { type Outlet, tokenIn } from "../../dispatch/contract.ts"
import { logCause, reject } from "../../dispatch/failure.ts"
import type { Lease } from "../../limits/pool.ts"
import { Room } from "../../limits/quota.ts"
import { type Notice, notice } from "../../protocol/messages.ts"
import { metaKeys } from "../../protocol/revision.ts"
import type { ListName, View, Viewer } from "./collection.ts"
import { asListed, isListed, mayBeHidden } from "./access.ts"
import type { Entry } from "./entry.ts"
import type { Hub, Subscriber } from "./hub.ts"
import { changesOf, findResource, type Found, registeredSpelling } from "./resources.ts"

/** A subscription to one resource. It is also the key under which its notices coalesce. */
interface Topic {
  /** As the subscriber spelled it. */
  readonly uri: string
  /** The normalized URI whose updates it is told of. */
  readonly subject: string
  readonly lease: Lease
  fiber?: Fiber.Fiber<void>
  /** The entry whose `changes` has ended. Another may take its place, as when a mount is replaced. */
  spent?: Entry | undefined
}

/** What a listener needs of its catalog. */
interface Watched {
  readonly hub: Hub
  seenBy(viewer: Viewer, uri: string): View
}

/** The longest URI that can be subscribed to. Under a small `maxOutputBytes` it is less, so that its notice fits. */
const maxUriBytes = 8 * KiB
/** Checks of `visible` that may be under way for one listener, each holding the entry that it is about. */
const maxChecks = 64

export class Listener implements Subscriber {
  readonly caller: string | undefined
  readonly viewer: Viewer
  readonly #catalog: Watched
  readonly #hub: Hub
  readonly #outlet: Outlet
  readonly #context: Context.Context<never>
  /** The subscriber's async context. A change is announced in that of whoever made it. */
  readonly #arrival = captureContext()
  readonly #maxUriBytes: number
  /** The access token, to be left out of the log. */
  readonly #token: string | undefined
  /** The `_meta` member that ties a notice to its listen. */
  readonly #meta: string | undefined
  readonly #lists: Map<ListName, object>
  readonly #topics = new Map<string, Topic>()
  /** The topics whose subject is spelled otherwise than their URI, by that subject. */
  readonly #aliases = new Map<string, Set<Topic>>()
  readonly #uris = new Room(maxSubscriptions, maxSubscriptionBytes)
  readonly #checks = new Set<Fiber.Fiber<void>>()
  readonly #otherKeys = new Set<object>()
  #state: "new" | "open" | "closed" = "new"

  constructor(catalog: Watched, call: RequestPort, lists: ReadonlyArray<ListName>, subscriptionId?: string) {
    const { sender } = call.context
    this.caller = sender.caller
    this.viewer = call.context
    this.#catalog = catalog
    this.#hub = catalog.hub
    this.#outlet = sender.outlet
    this.#context = Context.add(sender.services, Call, call)
    this.#maxUriBytes = Math.min(maxUriBytes, call.maxOutputBytes + 256)
    this.#token = tokenIn(sender.headers)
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
    for (const key of [...this.#lists.values(), ...this.#otherKeys]) this.#outlet.retract(key)
    for (const check of this.#checks) check.interruptUnsafe()
  }

  /** Subscribes to a resource, and says whether there is one that the subscriber can see. */
  watch(uri: string): Effect.Effect<boolean, unknown> {
    if (this.#topics.has(uri)) return Effect.succeed(true)
    const [registered, found] = this.#find(uri)
    return Effect.flatMap(found, (resource) =>
      resource === undefined ? Effect.succeed(false) : this.#add(uri, normalize(registered), resource)
    )
  }

  unwatch(uri: string): void {
    const topic = this.#topics.get(uri)
    if (topic === undefined) return
    this.#topics.delete(uri)
    const aliases = this.#aliases.get(topic.subject)
    if (aliases?.delete(topic) && aliases.size === 0) this.#aliases.delete(topic.subject)
    this.#outlet.retract(topic)
    const free = (): void => {
      this.#uris.remove(byteLength(uri))
      topic.lease.release()
    }
    if (topic.fiber === undefined) return free()
    // The place is held until `changes` has unwound, or subscribing and leaving in turn could pile up slow finalizers.
    topic.fiber.addObserver(free)
    topic.fiber.interruptUnsafe()
  }

  listChanged(list: ListName, entry?: Entry): void {
    if (list === "resources") for (const topic of this.#topics.values()) this.#followAgain(topic)
    const key = this.#lists.get(list)
    if (key === undefined) return
    const tell = (): void => this.#offer(() => this.notice(`notifications/${list}/list_changed`), key)
    // A notice names no item, so a needless one costs less than a missed one.
    if (entry === undefined || !mayBeHidden(entry) || this.#checks.size >= maxChecks) return tell()
    this.#check(
      `visible of ${entry.key}`,
      Effect.map(isListed(entry), (visible) => visible && tell())
    )
  }

  updated(subject: string): void {
    const topic = this.#topics.get(subject)
    if (topic !== undefined) this.#announce(topic)
    for (const alias of this.#aliases.get(subject) ?? []) this.#announce(alias)
  }

  refresh(): void {
    for (const list of this.#lists.keys()) this.listChanged(list)
    for (const topic of this.#topics.values()) this.#announce(topic)
  }

  review(): void {
    for (const list of this.#lists.keys()) this.listChanged(list)
    const keepIfFound = (uri: string): Effect.Effect<void, unknown> =>
      Effect.map(this.#find(uri)[1], (found) => (found === undefined ? this.unwatch(uri) : undefined))
    this.#check("access", Effect.forEach(this.uris, keepIfFound, { discard: true }))
  }

  /** A notification from this listener. `members` is JSON text. */
  notice(method: string, members?: string): Notice {
    const params = [members, this.#meta].filter((part) => part !== undefined)
    return notice(method, params.length === 0 ? undefined : `{${params.join(",")}}`)
  }

  /** Sends a notification of an extension. One that waits for room is dropped when the listener closes. */
  notify(method: string, members: () => string, key: object): void {
    this.#otherKeys.add(key)
    this.#offer(() => this.notice(method, members()), key)
  }

  #announce(topic: Topic): void {
    if (this.#topics.get(topic.uri) !== topic) return
    this.#offer(() => this.notice("notifications/resources/updated", `"uri":${stringify(topic.uri)}`), topic)
  }

  #offer(build: () => Notice, key: object): void {
    if (this.#state === "open") this.#outlet.offer(build, key)
  }

  #add(uri: string, normalized: string, found: Found): Effect.Effect<boolean, Overloaded> {
    if (this.#state === "closed" || this.#topics.has(uri)) return Effect.succeed(true)
    const changes = changesOf(found)
    const bytes = byteLength(uri)
    const subject = normalized === uri ? uri : normalized
    const aliasBytes = subject === uri ? 0 : 2 * subject.length + 256
    const topic: Topic = { uri, subject, lease: this.#hub.subscriptions.lease(this.caller) }
    const weight = 2 * bytes + aliasBytes + (changes === undefined ? 512 : 4 * KiB)
    if (byteLength(stringify(uri)) > this.#maxUriBytes) return Effect.succeed(false)
    if (!this.#uris.fits(bytes) || !topic.lease.resize(weight)) return reject(subscriptionsFull())
    this.#topics.set(uri, topic)
    if (subject !== uri) this.#aliases.set(subject, (this.#aliases.get(subject) ?? new Set<Topic>()).add(topic))
    this.#uris.add(bytes)
    if (changes !== undefined)
      topic.fiber = this.#fork(`changes of ${found.entry.key}`, this.#follow(topic, found.entry, changes))
    return Effect.succeed(true)
  }

  #find(uri: string): readonly [registered: string, found: Effect.Effect<Found | undefined, unknown>] {
    const registered = registeredSpelling(this.#catalog.seenBy(this.viewer, uri), uri)
    const view = this.#catalog.seenBy(this.viewer, registered)
    return [
      registered,
      Effect.provideContext(Effect.scoped(asListed(registered, findResource(view, registered))), this.#context)
    ]
  }

  #follow(topic: Topic, entry: Entry, changes: Stream.Stream<unknown, unknown>): Effect.Effect<void, unknown> {
    const forward = Stream.runForEachArray(changes, () => Effect.sync(() => this.#announce(topic)))
    return Effect.andThen(forward, () => this.#followSuccessor(topic, entry))
  }

  #followSuccessor(topic: Topic, spent: Entry): Effect.Effect<void, unknown> {
    return Effect.flatMap(this.#find(topic.uri)[1], (found) => {
      const changes = found === undefined || found.entry === spent ? undefined : changesOf(found)
      if (changes === undefined) return Effect.sync(() => void (topic.spent = spent))
      this.#announce(topic)
      return this.#follow(topic, found!.entry, changes)
    })
  }

  #followAgain(topic: Topic): void {
    const { spent } = topic
    if (spent === undefined) return
    topic.spent = undefined
    topic.fiber = this.#fork(`changes of ${spent.key}`, this.#followSuccessor(topic, spent))
  }

  #check(what: string, effect: Effect.Effect<unknown, unknown>): void {
    const check = this.#fork(what, effect)
    this.#checks.add(check)
    check.addObserver(() => this.#checks.delete(check))
  }

  #fork(what: string, effect: Effect.Effect<unknown, unknown>): Fiber.Fiber<void> {
    const logged = Effect.catchCause(Effect.asVoid(Effect.scoped(effect)), (cause) =>
      Cause.hasInterruptsOnly(cause) ? Effect.void : logCause(`The ${what} failed`, cause, this.#token)
    )
    return this.#arrival.runInAsyncScope(() => Effect.runForkWith(this.#context)(logged))
  }
}
