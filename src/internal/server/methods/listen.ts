/** Change notifications: `subscriptions/listen`, and the session that does its job in earlier revisions. */
import { extensionsIn } from "../extensions.ts"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { PreventSchedulerYield } from "effect/Scheduler"
import type * as Scope from "effect/Scope"
import { Overloaded, ResourceNotFound } from "../../../Errors.ts"
import { maxSubscriptionBytes, maxSubscriptions } from "../../base/bounds.ts"
import { isAbsent, isObject, type JsonObject, objectOrEmpty, stringify } from "../../base/json.ts"
import { byteLength } from "../../base/platform.ts"
import { RequestPort, subscriberCall } from "../call/request.ts"
import type { ListName } from "../catalog/collection.ts"
import { Listener } from "../catalog/listener.ts"
import { subscriptionsFull } from "../../store/cluster.ts"
import type { RequestContext, Sender, Session } from "../../dispatch/contract.ts"
import { expiryOf } from "../../dispatch/credentials.ts"
import { invalidParams, reject } from "../../dispatch/failure.ts"
import { tooLong } from "../../dispatch/output.ts"
import { emptyResult } from "../../protocol/messages.ts"
import type { ClientInfo, LogLevel } from "../../protocol/peer.ts"
import { isStateless, metaKeys } from "../../protocol/revision.ts"
import type { Run, ServerCore, Subscription } from "../core.ts"

const changingLists = ({ catalog }: ServerCore): ReadonlyArray<ListName> =>
  catalog.changes ? (["tools", "resources", "prompts"] as const).filter((list) => catalog.offers(list)) : []

export const listen = (core: ServerCore, context: RequestContext): Run => {
  const { request } = context
  const wanted = request.params.notifications ?? {}
  if (!isObject(wanted)) return invalidParams('"notifications" must be an object')
  const uris = wanted.resourceSubscriptions ?? []
  if (!Array.isArray(uris) || !uris.every((uri) => typeof uri === "string")) {
    return invalidParams('"resourceSubscriptions" must be a list of URIs')
  }
  if (uris.length > maxSubscriptions || byteLength(uris.join("")) > maxSubscriptionBytes) {
    return reject(subscriptionsFull())
  }
  const lists = changingLists(core).filter((list) => wanted[`${list}ListChanged`] === true)
  return withListener(core, context, lists, uris)
}

/** Apart from `listen`, whose closures would keep the parsed request for as long as the subscription. */
const withListener = (
  core: ServerCore,
  context: RequestContext,
  lists: ReadonlyArray<ListName>,
  uris: ReadonlyArray<string>
): Run => {
  const port = new RequestPort(core, context, "")
  return Effect.acquireUseRelease(
    Effect.sync(() => new Listener(core.catalog, port, lists, context.request.id)),
    (listener) => Effect.scoped(hold(core, port, listener, lists, uris)),
    (listener) => Effect.sync(() => listener.close())
  )
}

/** Starts the filters of extensions that the listen names, and gives what they acknowledge. */
const filterByExtensions = (
  core: ServerCore,
  port: RequestPort,
  listener: Listener,
  opened: Effect.Effect<void>
): Effect.Effect<JsonObject, unknown, Scope.Scope> => {
  const subscription: Subscription = {
    port,
    opened,
    notify: (method, members, key) => listener.notify(method, members, key)
  }
  const wanted = objectOrEmpty(port.context.request.params.notifications)
  const named = extensionsIn(core, port.revision)
    .flatMap(({ listenFilters = {} }) => Object.entries(listenFilters))
    .filter(([name]) => !isAbsent(wanted[name]))
  return Effect.all(Object.fromEntries(named.map(([name, filter]) => [name, filter(wanted[name], subscription)])))
}

const hold = Effect.fnUntraced(function* (
  core: ServerCore,
  port: RequestPort,
  listener: Listener,
  lists: ReadonlyArray<ListName>,
  uris: ReadonlyArray<string>
) {
  const { limits } = core.config
  const { context } = port
  const opened = Latch.makeUnsafe()
  for (const hooks of core.catalog.hooks) if (hooks.readyFor) yield* hooks.readyFor(context.request, context.sender)
  const extended = yield* filterByExtensions(core, port, listener, opened.await)
  context.request.shrink()
  // In one piece, so that the scheduler sees what it costs, and starts no other listen meanwhile.
  const watchAll = Effect.forEach(uris, (uri) => listener.watch(uri), { discard: true })
  yield* Effect.provideService(watchAll, PreventSchedulerYield, true)
  const honoured = {
    ...Object.fromEntries(lists.map((list) => [`${list}ListChanged`, true])),
    resourceSubscriptions: listener.uris.length > 0 ? listener.uris : undefined,
    ...extended
  }
  const acknowledged = listener.notice(
    "notifications/subscriptions/acknowledged",
    `"notifications":${stringify(honoured)}`
  )
  if (acknowledged.bytes > limits.maxMessageBytes) return yield* tooLong(acknowledged.bytes, limits)
  if (!context.sender.outlet.send(acknowledged))
    return yield* reject(new Overloaded({ reason: "no stream can be opened" }))
  listener.open()
  yield* opened.open
  // The client opens it again, and so has to show a token that is still valid.
  yield* Effect.race(context.closing, expiryOf(context.sender.auth))
  const meta = `"${metaKeys.subscription}":${context.request.id}`
  return { ...emptyResult, meta, bytes: byteLength(meta) + '{"_meta":{}}'.length }
})

/** The listener of a session, which hears of every list that the server has advertised. */
export const sessionListener = (core: ServerCore, peer: ClientInfo, sender: Sender): Listener => {
  const listener = new Listener(core.catalog, subscriberCall(core, peer, sender), changingLists(core))
  listener.open()
  return listener
}

/** The session of stdio and of HTTP+SSE, which lives and dies with its one channel. */
export class ConnectionSession implements Session {
  logLevel: LogLevel | undefined
  readonly #core: ServerCore
  readonly #sender: Sender
  #listener: Listener | undefined

  constructor(core: ServerCore, sender: Omit<Sender, "session">) {
    this.#core = core
    this.#sender = { ...sender, session: this }
  }

  /** A stateless client hears only what it listens for, so nothing is sent until an older one has spoken. */
  heard(peer: ClientInfo): void {
    if (!isStateless(peer.revision)) this.#listener ??= sessionListener(this.#core, peer, this.#sender)
  }

  setLogLevel(level: LogLevel): Effect.Effect<void> {
    return Effect.sync(() => void (this.logLevel = level))
  }

  subscribe(uri: string): Effect.Effect<void, unknown> {
    return Effect.flatMap(this.#listener?.watch(uri) ?? Effect.succeed(false), (watched) =>
      watched ? Effect.void : Effect.fail(new ResourceNotFound({ uri }))
    )
  }

  unsubscribe(uri: string): Effect.Effect<void> {
    return Effect.sync(() => this.#listener?.unwatch(uri))
  }

  close(): void {
    this.#listener?.close()
  }
}
