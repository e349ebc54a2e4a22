/** Effect's workflow engine, on a cluster whose nodes speak through their storage alone, with no port. */
import * as ClusterWorkflowEngine from "effect/cluster/ClusterWorkflowEngine"
import type { MessageStorage } from "effect/cluster/MessageStorage"
import * as RunnerAddress from "effect/cluster/RunnerAddress"
import * as RunnerHealth from "effect/cluster/RunnerHealth"
import * as Runners from "effect/cluster/Runners"
import type { RunnerStorage } from "effect/cluster/RunnerStorage"
import * as Sharding from "effect/cluster/Sharding"
import * as ShardingConfig from "effect/cluster/ShardingConfig"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import type { WorkflowEngine } from "effect/workflow/WorkflowEngine"
import { type Bounds, leaseMillis, renewalMillis, shards } from "./settings.ts"
import type { Store } from "./store.ts"

export type Cluster = WorkflowEngine | Sharding.Sharding | MessageStorage

export interface Backend {
  readonly store: Store
  readonly cluster: Context.Context<Cluster>
  /** Whether this node has renewed its locks so lately that no other can have taken them. */
  readonly isLeased: () => boolean
}

/** A name is random, since two nodes with the same one would stall, and begins with the time, so that names sort by age. */
export const newNodeName = (): string => `${Date.now()}-${crypto.randomUUID().slice(-12)}`

/** The engine keeps an execution in memory for 10 idle seconds, in case it is resumed. Ours never are. */
const forgetful = Layer.effect(
  Sharding.Sharding,
  Effect.map(Sharding.Sharding, (sharding): Sharding.Sharding["Service"] => ({
    ...sharding,
    registerEntity: (entity, handlers, options) =>
      sharding.registerEntity(entity, handlers, { ...options, maxIdleTime: 100 })
  }))
)

/** With Effect's defaults, a dead node's work would wait for 36 seconds. With these, it waits for about 7. With no `node`, it runs nothing. */
export const clusterOn = <E, R>(
  storage: Layer.Layer<MessageStorage | RunnerStorage, E, R>,
  node: string | undefined,
  { maxWorking }: Bounds
): Layer.Layer<Cluster, E, Exclude<R, ShardingConfig.ShardingConfig>> =>
  ClusterWorkflowEngine.layer.pipe(
    Layer.provide(forgetful),
    Layer.provideMerge(Sharding.layer),
    Layer.provide([Runners.layerNoop, RunnerHealth.layerNoop]),
    Layer.provideMerge(storage),
    Layer.provide(
      ShardingConfig.layer({
        runnerAddress: node === undefined ? Option.none() : Option.some(RunnerAddress.make(node, 0)),
        shardsPerGroup: shards,
        // Every working task, and those that have ended in the 5 seconds between two of Effect's clean-ups.
        maxResidentEntities: 2 * maxWorking + 2048,
        // An advisory lock ends with its connection, knows no schema, and cannot be held through a pooler. A row can.
        shardLockDisableAdvisory: true,
        shardLockExpiration: leaseMillis,
        shardLockRefreshInterval: renewalMillis,
        refreshAssignmentsInterval: 1000,
        entityMessagePollInterval: 500,
        entityTerminationTimeout: 1000
      })
    ),
    // Two servers in one process must not share a cluster.
    Layer.fresh
  )
