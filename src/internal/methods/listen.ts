/** Change notifications: `subscriptions/listen`, and the session that does its job in earlier revisions. */
import * as Effect from "effect/Effect"
import { Overloaded, ResourceNotFound } from "../../Errors.ts"
import { maxSubscriptionBytes, maxSubscriptions } from "../bounds.ts"
import { CurrentCall, standingCall } from "../call.ts"
import { Listener } from "../catalog/listener.ts"
import type { ListName } from "../catalog/shelf.ts"
import { subscriptionsFull } from "../cluster.ts"
import type { Session, Source, Task } from "../dispatch/contract.ts"
import { reject } from "../dispatch/failure.ts"
import { tooLong } from "../dispatch/output.ts"
import { isObject, stringify } from "../json.ts"
import { emptyResult } from "../protocol/messages.ts"
import type { LogLevel, Peer } from "../protocol/peer.ts"
import { isStateless, metaKeys } from "../protocol/revision.ts"
import { type Env, invalidParams, type Run } from "./env.ts"

const changingLists = ({ catalog, config }: Env): ReadonlyArray<ListName> =>
  config.listChanged ? (["tools", "resources", "prompts"] as const).filter((list) => catalog.offers(list)) : []

export const listen = (env: Env, task: Task): Run => {
  const { request } = task
  const wanted = request.params.notifications ?? {}
  if (!isObject(wanted)) return invalidParams('"notifications" must be an object')
  const uris = wanted.resourceSubscriptions ?? []
  if (!Array.isArray(uris) || !uris.every((uri) => typeof uri === "string")) {
    return invalidParams('"resourceSubscriptions" must be a list of URIs')
  }
  if (uris.length > maxSubscriptions || Buffer.byteLength(uris.join("")) > maxSubscriptionBytes) {
    return reject(subscriptionsFull())
  }
  const lists = changingLists(env).filter((list) => wanted[`${list}ListChanged`] === true)
  return withListener(env, task, lists, uris)
}

/** Apart from `listen`, whose closures would keep the parsed request for as long as the subscription. */
const withListener = (env: Env, task: Task, lists: ReadonlyArray<ListName>, uris: ReadonlyArray<string>): Run =>
  Effect.acquireUseRelease(
    Effect.sync(() => new Listener(env.catalog.hub, new CurrentCall(env, task, ""), lists, task.request.id)),
    (listener) => hold(env, task, listener, lists, uris),
    (listener) => Effect.sync(() => listener.close())
  )

const hold = Effect.fnUntraced(function* (
  { config: { limits } }: Env,
  task: Task,
  listener: Listener,
  lists: ReadonlyArray<ListName>,
  uris: ReadonlyArray<string>
) {
  task.request.shrink()
  for (const uri of uris) yield* listener.watch(uri)
  const honoured = {
    ...Object.fromEntries(lists.map((list) => [`${list}ListChanged`, true])),
    resourceSubscriptions: listener.uris.length > 0 ? listener.uris : undefined
  }
  const acknowledged = listener.notice(
    "notifications/subscriptions/acknowledged",
    `"notifications":${stringify(honoured)}`
  )
  if (acknowledged.bytes > limits.maxMessageBytes) return yield* tooLong(limits)
  if (!task.source.outlet.send(acknowledged))
    return yield* reject(new Overloaded({ reason: "no stream can be opened" }))
  listener.open()
  yield* task.closing
  const meta = `"${metaKeys.subscription}":${task.request.id}`
  return { ...emptyResult, meta, bytes: Buffer.byteLength(meta) + '{"_meta":{}}'.length }
})

/** The listener of a session, which hears of every list that the server has advertised. */
export const standingListener = (env: Env, peer: Peer, source: Source): Listener => {
  const listener = new Listener(env.catalog.hub, standingCall(env, peer, source), changingLists(env))
  listener.open()
  return listener
}

/** The session of stdio and of HTTP+SSE, which lives and dies with its one channel. */
export class ChannelSession implements Session {
  logLevel: LogLevel | undefined
  readonly #env: Env
  readonly #source: Source
  #listener: Listener | undefined

  constructor(env: Env, source: Omit<Source, "session">) {
    this.#env = env
    this.#source = { ...source, session: this }
  }

  /** A stateless client hears only what it listens for, so nothing is sent until an older one has spoken. */
  heard(peer: Peer): void {
    if (!isStateless(peer.revision)) this.#listener ??= standingListener(this.#env, peer, this.#source)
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
