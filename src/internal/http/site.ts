/** The state that the HTTP routes of one server share, and its end. */
import type { IncomingMessage, ServerResponse } from "node:http"
import type { Server as NetServer } from "node:net"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import { Overloaded } from "../../Errors.ts"
import { Cluster, type Store } from "../cluster.ts"
import type { Credentials } from "../dispatch/contract.ts"
import type { Engine } from "../engine.ts"
import type { Headers } from "../protocol/headers.ts"
import { makeWriter, type Writer } from "../protocol/wire.ts"
import { Budget, type Charge } from "./budget.ts"
import { memoryStore } from "./memory.ts"
import { Peers } from "./peers.ts"
import { Relay } from "./relay.ts"
import type { Settings } from "./settings.ts"

export interface Site {
  readonly engine: Engine
  readonly settings: Settings
  readonly budget: Budget
  readonly peers: Peers
  readonly store: Store
  readonly relay: Relay
  readonly write: Writer
  /** While `closing`, requests are still served, but clients are told to take their next ones elsewhere. */
  phase: "open" | "closing" | "draining"
  /** Opens when streams that only listen are to end, and when all others are. */
  readonly draining: Latch.Latch
  readonly drained: Latch.Latch
  /** The Node server under the routes, once a stream has been opened on it. */
  listener: NetServer | undefined
  /** Runs an effect for no longer than the server does. */
  readonly fork: (effect: Effect.Effect<unknown, unknown>) => void
}

/** One HTTP request. */
export interface Visit {
  readonly site: Site
  readonly request: HttpServerRequest
  readonly headers: Headers
  readonly host: string
  /** Absent behind a web-standard handler. */
  readonly node: { readonly request: IncomingMessage; readonly response: ServerResponse } | undefined
  readonly charge: Charge
  /** What its handler runs in. */
  readonly context: Context.Context<never>
  /** Set once its origin is known to be allowed. */
  origin: string | undefined
  caller: string | undefined
  auth: Credentials | undefined
}

export const stopping = (): Overloaded => new Overloaded({ reason: "the server is stopping" })

/** Admits no more requests, ends the listening streams, and lets what is running finish. */
export const drain = (site: Site): Effect.Effect<void> =>
  Effect.suspend(() => {
    if (site.phase === "draining") return site.drained.await
    site.phase = "draining"
    site.draining.openUnsafe()
    const links = Effect.forEach(site.peers.links, (link) => link.drain(), { concurrency: "unbounded" })
    return Effect.ensuring(Effect.asVoid(links), site.drained.open)
  })

const connect = ({ engine, peers, relay, fork }: Site): void => {
  const { hub } = engine.catalog
  if (relay.shared) hub.relay = (change) => Effect.ignore(relay.publish(change))
  relay.on("changed", (change) => hub.hear(change))
  relay.on("updated", (change) => hub.hear(change))
  relay.on("gap", () => hub.subscribers.forEach((subscriber) => subscriber.refresh()))
  relay.on("cancel", ({ session, id }) => peers.sessions.get(session)?.link.cancel(id))
  relay.on("response", ({ session, id, text }) => peers.sessions.get(session)?.link.awaited.deliver(id, text))
  relay.on("ended", ({ session }) => {
    const link = peers.sessions.get(session)?.link
    if (link !== undefined) fork(link.abort)
  })
}

export const makeSite: (engine: Engine, settings: Settings) => Effect.Effect<Site, never, Scope.Scope> =
  Effect.fnUntraced(function* (engine: Engine, settings: Settings) {
    const cluster = yield* Cluster
    const scope = yield* Scope.fork(yield* Effect.scope, "parallel")
    const run = Effect.runForkWith(engine.contextFor(Context.empty()))
    const budget = new Budget(settings)
    const peers = new Peers(engine, budget)
    const site: Site = {
      engine,
      settings,
      budget,
      peers,
      store: yield* (cluster?.store ?? memoryStore)({
        maxSessions: settings.maxSessions,
        idleMillis: settings.sessionMillis,
        replayMillis: engine.limits.requestTimeout + 5 * 60_000,
        busy: peers.sessions
      }),
      relay: new Relay(cluster?.bus),
      write: makeWriter(engine.limits, engine.config),
      phase: "open",
      draining: Latch.makeUnsafe(),
      drained: Latch.makeUnsafe(),
      listener: undefined,
      fork: (effect) => void Fiber.runIn(run(effect), scope)
    }
    connect(site)
    yield* site.relay.listen
    yield* Effect.forkScoped(engine.whileServing(Effect.never), { startImmediately: true })
    yield* Effect.addFinalizer(() => drain(site))
    return site
  })
