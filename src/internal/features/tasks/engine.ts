/**
 * Starts the machinery of one server's tasks.
 *
 * Each round of a task is one execution of one workflow, which the cluster stores, gives to a node, and moves if that node
 * dies. A task that waits for an answer has no execution, and so holds nothing. Steps are entries of our own, and not
 * activities: an activity stores the text of its failure, and holds up a cancel until it has ended.
 */
import * as EntityId from "effect/cluster/EntityId"
import * as MessageStorage from "effect/cluster/MessageStorage"
import * as RunnerStorage from "effect/cluster/RunnerStorage"
import { Sharding } from "effect/cluster/Sharding"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Workflow from "effect/workflow/Workflow"
import { WorkflowEngine } from "effect/workflow/WorkflowEngine"
import type { InvalidConfig } from "../../../Errors.ts"
import type { ServerCore } from "../../server/core.ts"
import { type Backend, clusterOn, newNodeName } from "./cluster.ts"
import { Ledger } from "./ledger.ts"
import { memoryStore } from "./memory.ts"
import type { Settings } from "./settings.ts"
import { Worker } from "./worker.ts"

/** One for all tools: a node that lacked a workflow would fail its executions for good. */
const workflow = Workflow.make("sluice-task", {
  payload: { id: Schema.String, round: Schema.Int },
  idempotencyKey: ({ id, round }) => `${id}.${round}`
})

const sweepMillis = 1000
const sweepBatch = 500

const openBackend = Effect.fnUntraced(function* (
  { memory }: ServerCore,
  settings: Settings,
  node: string
): Effect.fn.Return<Backend, InvalidConfig, Scope.Scope> {
  if (settings.database.kind !== "memory") {
    const { openDatabase } = yield* Effect.promise(() => import("./database.ts"))
    return yield* openDatabase(settings, node)
  }
  const store = memoryStore(memory)
  yield* Effect.addFinalizer(() => Effect.sync(store.clear))
  const storage = Layer.merge(MessageStorage.layerMemory, RunnerStorage.layerMemory)
  return { store, cluster: yield* Layer.build(clusterOn(storage, node, settings)) }
})

/** Deletes expired tasks, and the executions that have ended. One whose task is gone ends by itself. */
const sweep = ({ store, cluster }: Backend): Effect.Effect<never> => {
  const messages = Context.get(cluster, MessageStorage.MessageStorage)
  const entityType = `Workflow/${workflow._tag}`
  const all = (batch: (now: number) => Effect.Effect<number, unknown>): Effect.Effect<unknown, unknown> =>
    Effect.repeat(
      Effect.suspend(() => batch(Date.now())),
      { while: (deleted) => deleted === sweepBatch }
    )
  return all((now) => store.transaction(store.deleteExpired(now, sweepBatch))).pipe(
    Effect.andThen(all((now) => messages.deleteProcessed({ entityType, completedBefore: now, limit: sweepBatch }))),
    Effect.ignoreCause({ log: "Debug" }),
    Effect.delay(sweepMillis),
    Effect.forever
  )
}

export const startEngine = (core: ServerCore, settings: Settings): Effect.Effect<Ledger, InvalidConfig, Scope.Scope> =>
  Effect.gen(function* () {
    const node = newNodeName()
    const backend = yield* openBackend(core, settings, node)
    const engine = Context.get(backend.cluster, WorkflowEngine)
    const sharding = Context.get(backend.cluster, Sharding)
    const ledger = new Ledger(backend.store, settings, core.memory, ({ id, round }) => {
      const payload = { id, round }
      const executionId = workflow.idempotencyKey(payload)
      return Effect.asVoid(engine.execute(workflow, { executionId, payload, discard: true }))
    })
    const worker = new Worker(core, ledger, node)
    yield* engine.register(workflow, ({ id, round }, executionId) => {
      const shard = sharding.getShardId(EntityId.make(executionId), "default")
      return worker.work(id, round, () => sharding.hasShardId(shard))
    })
    yield* sharding.registerSingleton("sluice-sweep", sweep(backend))
    yield* Effect.forkScoped(ledger.watch.poll(backend.store))
    return ledger
  })
