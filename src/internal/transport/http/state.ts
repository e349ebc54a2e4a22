/** The state that the HTTP routes of one server share, and its end. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import { InvalidConfig, Overloaded } from "../../../Errors.ts"
import { holdRequest } from "../../base/platform.ts"
import { type Attendance, makeAttendance } from "../../store/attendance.ts"
import { Cluster, type Store } from "../../store/cluster.ts"
import { HoldBus } from "../../store/holds.ts"
import { memoryStore } from "../../store/memory.ts"
import { Relay } from "../../store/relay.ts"
import type { Credentials } from "../../dispatch/contract.ts"
import { ordinaryFrameBytes } from "../../protocol/frameLimits.ts"
import type { Headers } from "../../protocol/headers.ts"
import type { Incoming } from "../../protocol/messages.ts"
import { makeWriter, type Writer } from "../../protocol/wire.ts"
import type { ServerCore } from "../../server/core.ts"
import { admitClients, hear } from "../../server/extensions.ts"
import { Budget, type Charge } from "./budget.ts"
import type { Delivery } from "./delivery.ts"
import type { Handover } from "./handover.ts"
import { Peers } from "./peers.ts"
import type { Settings } from "./settings.ts"
import type { RequestSocket } from "./socket.ts"

export interface HttpState {
  readonly core: ServerCore
  readonly settings: Settings
  readonly budget: Budget
  readonly peers: Peers
  readonly store: Store
  readonly relay: Relay
  /** Present if there may be other nodes. */
  readonly holdBus: HoldBus | undefined
  readonly attendance: Attendance
  readonly write: Writer
  /** While `closing`, requests are still served, but clients are told to take their next ones elsewhere. */
  phase: "open" | "closing" | "draining"
  /** Opens when streams that only listen are to end, and when all others are. */
  readonly draining: Latch.Latch
  readonly drained: Latch.Latch
  /** Open while no request to sign in is under way. */
  readonly pagesAnswered: Latch.Latch
  /** Runs an effect for no longer than the server does. */
  readonly fork: (effect: Effect.Effect<unknown, unknown>) => void
}

/** One HTTP request. */
export interface HttpRequestContext {
  readonly state: HttpState
  readonly request: HttpServerRequest
  readonly headers: Headers
  readonly host: string
  /** Absent behind a web-standard handler. */
  readonly socket: RequestSocket | undefined
  /** Present behind a handler that an application calls. */
  readonly handover: Handover | undefined
  /** What it takes in memory without its body. */
  readonly requestBytes: number
  /** Set when it is admitted, before any route that reads it. */
  charge: Charge
  /** What its handler runs in. */
  readonly services: Context.Context<never>
  /** Set once its origin is known to be allowed. */
  origin: string | undefined
  caller: string | undefined
  auth: Credentials | undefined
  /** Set once its response has taken one of the server's streams. */
  stream: Delivery | undefined
  /** Its message, from when that has been read until dispatch has it. A refusal meanwhile has an audit record too. */
  undispatched: Incoming | undefined
}

export const stopping = (): Overloaded => new Overloaded({ reason: "the server is stopping" })

/** Admits no more requests, ends the listening streams, and lets what starts within `drainTimeout` finish. */
export const drain = (state: HttpState): Effect.Effect<void> =>
  Effect.suspend(() => {
    if (state.phase === "draining") return state.drained.await
    state.phase = "draining"
    state.draining.openUnsafe()
    const connections = Effect.forEach(state.peers.connections, (connection) => connection.drain(), {
      concurrency: "unbounded"
    })
    const { limits, scheduler } = state.core
    const refuseWaiting = (): void => {
      for (const connection of state.peers.connections) connection.refuse(stopping(), (job) => !job.started)
    }
    // Otherwise a long queue would keep the server from ever stopping.
    const deadline = Effect.map(Effect.sleep(limits.drainTimeout), () => scheduler.together(refuseWaiting))
    const pages = Effect.timeoutOption(state.pagesAnswered.await, limits.drainTimeout)
    return Effect.forkScoped(deadline, { startImmediately: true }).pipe(
      Effect.andThen(Effect.all([connections, pages], { concurrency: 2 })),
      Effect.andThen(state.holdBus?.flush(limits.drainTimeout) ?? Effect.void),
      Effect.scoped,
      Effect.ensuring(state.drained.open)
    )
  })

const connect = ({ core, peers, relay, holdBus, fork }: HttpState): void => {
  const { hub } = core.catalog
  if (relay.shared) hub.relay = (change, account) => Effect.ignore(relay.publish(change, account))
  if (holdBus !== undefined) core.holds.remote = holdBus.resume
  relay.on("changed", (change) => hub.hear(change))
  relay.on("updated", (change) => hub.hear(change))
  relay.on("topic", ({ topic, message }) => hear(core, topic, message))
  relay.on("gap", () => hub.subscribers.forEach((subscriber) => subscriber.refresh()))
  relay.on("cancel", ({ session, id }) => peers.sessions.get(session)?.connection.cancel(id))
  relay.on("response", ({ session, id, text }) => peers.sessions.get(session)?.connection.pending.deliver(id, text))
  relay.on("ended", ({ session }) => {
    core.catalog.sessionEnded(session)
    const connection = peers.sessions.get(session)?.connection
    if (connection !== undefined) fork(connection.abort)
  })
}

const needsReplay = (): InvalidConfig =>
  new InvalidConfig({
    field: "replay",
    problem:
      "must be set when there are stateKeys and no Redis. If a client's requests may reach several processes, set " +
      "replay: true, and a handler that asks runs again from the top. If they all reach this one, set replay: false"
  })

export const makeHttpState: (
  core: ServerCore,
  settings: Settings
) => Effect.Effect<HttpState, InvalidConfig, Scope.Scope> = Effect.fnUntraced(function* (
  core: ServerCore,
  settings: Settings
) {
  yield* admitClients(core)
  const cluster = yield* Cluster
  const { stateKeys = [], replay } = core.options
  if (stateKeys.length > 0 && cluster === undefined && replay === undefined) return yield* needsReplay()
  if (!settings.sessions) core.holds.unreliable = "with sessions: false"
  else if (holdRequest !== undefined) core.holds.unreliable = "on workerd"
  const scope = yield* Scope.fork(yield* Effect.scope, "parallel")
  const run = Effect.runForkWith(core.contextFor(Context.empty()))
  const budget = new Budget(settings, core)
  const peers = new Peers(core, budget.slots)
  const relay = new Relay(cluster?.bus)
  const state: HttpState = {
    core,
    settings,
    budget,
    peers,
    store: yield* (cluster?.store ?? memoryStore)({
      maxSessions: settings.maxSessions,
      idleMillis: settings.sessionMillis,
      replayMillis: core.limits.requestTimeout + 5 * 60_000,
      busy: peers.sessions,
      memory: core.memory
    }),
    relay,
    holdBus: relay.shared ? new HoldBus(core.holds, relay, core.services, ordinaryFrameBytes(core.limits)) : undefined,
    attendance: yield* makeAttendance(relay),
    write: makeWriter(core.limits, core.identity),
    phase: "open",
    draining: Latch.makeUnsafe(),
    drained: Latch.makeUnsafe(),
    pagesAnswered: Latch.makeUnsafe(true),
    fork: (effect) => void Fiber.runIn(run(effect), scope)
  }
  connect(state)
  yield* state.relay.listen
  yield* Effect.forkScoped(core.whileServing(Effect.never), { startImmediately: true })
  yield* Effect.addFinalizer(() => drain(state))
  return state
})
