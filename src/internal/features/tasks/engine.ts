/**
 * Starts the machinery of one server's tasks.
 *
 * Each round of a task is one execution of one workflow, which the cluster stores, gives to a node, and moves if that node
 * dies. A task that waits for an answer has no execution, and so holds nothing. Steps are entries of our own, and not
 * activities: an activity stores the text of its failure, and holds up a cancel until it has ended.
 */
import * as Clock from "effect/Clock"
import * as EntityId from "effect/cluster/EntityId"
import * as MessageStorage from "effect/cluster/MessageStorage"
import * as RunnerStorage from "effect/cluster/RunnerStorage"
import { Sharding } from "effect/cluster/Sharding"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Workflow from "effect/workflow/Workflow"
import { WorkflowEngine } from "effect/workflow/WorkflowEngine"
import type { InvalidConfig } from "../../../Errors.ts"
import { MiB } from "../../base/bounds.ts"
import { ServerFault } from "../../base/errors.ts"
import { Memory } from "../../limits/memory.ts"
import type { ServerCore } from "../../server/core.ts"
import { cancelling, type Change, failedWith } from "./changes.ts"
import { type Backend, clusterOn, newNodeName } from "./cluster.ts"
import type { Storage } from "./layer.ts"
import { Ledger } from "./ledger.ts"
import { memoryStore } from "./memory.ts"
import { shards } from "./settings.ts"
import { batchSize, hasEnded, never, type Store, type Task } from "./store.ts"
import { reportEnd } from "./telemetry.ts"
import { Worker } from "./worker.ts"

/** One for all tools: a node that lacked a workflow would fail its executions for good. */
const workflow = Workflow.make("sluice-task", {
  payload: { id: Schema.String, round: Schema.Int },
  idempotencyKey: ({ id, round }) => `${id}.${round}`
})

const sweepMillis = 1000
const adoptMillis = 2000
const leasePollMillis = 100

/** The cluster times its renewals by the time of day, and would stop renewing if that were set back. */
const steadyClock = (): Clock.Clock => {
  const origin = Date.now() - performance.now()
  const currentTimeMillisUnsafe = (): number => Math.floor(origin + performance.now())
  return Object.assign(Object.create(Clock.Clock.defaultValue()) as Clock.Clock, {
    currentTimeMillisUnsafe,
    currentTimeMillis: Effect.sync(currentTimeMillisUnsafe)
  })
}

/** The engine keeps real time under a test's clock, makes no spans for its polls, and stays off stdout. */
const asEngine = <A, E>(effect: Effect.Effect<A, E, Scope.Scope>): Effect.Effect<A, E, Scope.Scope> =>
  Effect.updateContext(effect, (services: Context.Context<Scope.Scope>) =>
    services.pipe(
      Context.add(Clock.Clock, steadyClock()),
      Context.add(References.TracerEnabled, false),
      Context.add(References.LogToStderr, true)
    )
  )

/** `node` is the server's name in the cluster. With no server, it only reads and writes. */
const openBackend = Effect.fnUntraced(function* (
  storage: Storage,
  memory: Memory,
  node: { readonly name: string; readonly server: string } | undefined
): Effect.fn.Return<Backend, InvalidConfig, Scope.Scope> {
  if (storage.settings.database.kind !== "memory") {
    const { openDatabase } = yield* Effect.promise(() => import("./sql/backend.ts"))
    return yield* openDatabase(storage, node)
  }
  const store = memoryStore(memory)
  yield* Effect.addFinalizer(() => Effect.sync(store.clear))
  const inMemory = Layer.merge(MessageStorage.layerMemory, RunnerStorage.layerMemory)
  return { store, cluster: yield* Layer.build(clusterOn(inMemory, node?.name, storage.settings)), isLeased: () => true }
})

const isLocal = ({ cluster }: Backend, executionId: string): boolean => {
  const sharding = Context.get(cluster, Sharding)
  return sharding.hasShardId(sharding.getShardId(EntityId.make(executionId), "default"))
}

/** The id of an execution decides its shard, so this looks for one that the cluster will give to this node. */
const localId = (backend: Backend, base: string): string | undefined => {
  for (let tries = 0; tries < 8 * shards; tries++) if (isLocal(backend, `${base}.${tries}`)) return `${base}.${tries}`
  return undefined
}

const ledgerOn = Effect.fnUntraced(function* (backend: Backend, storage: Storage, memory: Memory, core?: ServerCore) {
  const engine = Context.get(backend.cluster, WorkflowEngine)
  return new Ledger({
    store: backend.store,
    bounds: storage.settings,
    memory,
    services: yield* Effect.context<never>(),
    schedule: ({ id, round }, isAwaitedHere) =>
      Effect.suspend(() => {
        const payload = { id, round }
        const base = workflow.idempotencyKey(payload)
        const executionId = (isAwaitedHere && localId(backend, base)) || base
        return Effect.asVoid(engine.execute(workflow, { executionId, payload, discard: true }))
      }),
    ended: core && ((task) => reportEnd(core, task))
  })
})

/** A task that is not over is written as it is, which sets its times anew. */
const givingUp = (task: Task): Effect.Effect<Change> => {
  const message =
    task.status === "input_required"
      ? "The task was given up, because its question had no answer in 7 days"
      : `The task was given up, because for a day no server had the tool ${task.tool}`
  const isOver = !hasEnded(task) && (task.givesUpAt ?? never) <= Date.now()
  return Effect.succeed(isOver ? failedWith(new ServerFault({ message })) : {})
}

const every = (millis: number, effect: Effect.Effect<unknown, unknown>): Effect.Effect<never> =>
  effect.pipe(Effect.ignoreCause({ log: "Debug" }), Effect.delay(millis), Effect.forever)

/** Reports a task that is about to be deleted, unless that has been done. A run that ends it at this moment wins the write. */
const abandon = (core: ServerCore, store: Store, task: Task): Effect.Effect<void, unknown> => {
  if (hasEnded(task) && task.heading === undefined) return Effect.void
  const replacing = store.replace(task, { ...task, status: "failed", heading: undefined }, { entries: [] })
  return Effect.flatMap(replacing, (isOurs) => (isOurs ? reportEnd(core, task) : Effect.void))
}

/** Tasks in memory end with their server, and each of them has the record of that. */
const cancelAll = (ledger: Ledger, afterId?: string): Effect.Effect<void, unknown> =>
  Effect.gen(function* () {
    const [tasks, next] = yield* ledger.page(["working", "input_required"], afterId)
    for (const { id } of tasks) yield* ledger.change(id, cancelling)
    if (next !== undefined) yield* cancelAll(ledger, next)
  })

/** Deletes the tasks that have expired, fails those that have waited too long, and deletes the executions that have ended. */
const sweep = (core: ServerCore, { store, cluster }: Backend, ledger: Ledger): Effect.Effect<unknown, unknown> => {
  const tasks = Effect.gen(function* () {
    const now = Date.now()
    const due = yield* store.due(now)
    const expired = due.filter((task) => task.expiresAt <= now || (hasEnded(task) && task.heading === undefined))
    for (const task of due) {
      if (!expired.includes(task)) yield* ledger.change(task.id, givingUp)
      else yield* abandon(core, store, task)
    }
    if (expired.length > 0) yield* store.delete(expired.map(({ id }) => id))
    return expired.length
  })
  const messages = Context.get(cluster, MessageStorage.MessageStorage)
  const executions = Effect.flatMap(Clock.currentTimeMillis, (completedBefore) =>
    messages.deleteProcessed({ entityType: `Workflow/${workflow._tag}`, completedBefore, limit: batchSize })
  )
  return Effect.forEach([tasks, executions], (batch) => Effect.repeat(batch, { while: (count) => count === batchSize }))
}

export const startEngine = (core: ServerCore, storage: Storage): Effect.Effect<Ledger, InvalidConfig, Scope.Scope> =>
  Effect.gen(function* () {
    const name = newNodeName()
    const backend = yield* openBackend(storage, core.memory, { name, server: core.config.name })
    const ledger = yield* ledgerOn(backend, storage, core.memory, core)
    if (core.audit !== undefined && storage.settings.database.kind === "memory")
      yield* Effect.addFinalizer(() => Effect.ignore(cancelAll(ledger)))
    const worker = new Worker(core, ledger, name)
    const pause = Effect.provideService(Effect.sleep(leasePollMillis), Clock.Clock, yield* Clock.Clock)
    yield* Context.get(backend.cluster, WorkflowEngine).register(workflow, ({ id, round }, executionId) => {
      const untilHere: Effect.Effect<void> = Effect.suspend(() =>
        isLocal(backend, executionId) && backend.isLeased() ? Effect.void : Effect.andThen(pause, untilHere)
      )
      return worker.work(id, round, untilHere)
    })
    const sweeping = every(sweepMillis, sweep(core, backend, ledger))
    yield* Context.get(backend.cluster, Sharding).registerSingleton("sluice-sweep", sweeping)
    // A standby could only give a task back to the node that lacks its tool.
    const adopting = Effect.suspend(() => (localId(backend, name) === undefined ? Effect.void : worker.adopt))
    yield* Effect.forkScoped(every(adoptMillis, adopting))
    yield* Effect.forkScoped(ledger.watch.poll(backend.store))
    return ledger
  }).pipe(asEngine)

/** For a process that has no server, and so runs no task. */
export const openLedger = (storage: Storage): Effect.Effect<Ledger, InvalidConfig, Scope.Scope> => {
  const memory = new Memory(64 * MiB)
  return asEngine(
    Effect.flatMap(openBackend(storage, memory, undefined), (backend) => ledgerOn(backend, storage, memory))
  )
}
