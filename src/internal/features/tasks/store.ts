/** What is kept of a task, in format 2, and what a place that keeps it must offer. */
import type * as Effect from "effect/Effect"
import { Overloaded } from "../../../Errors.ts"
import type { JsonObject } from "../../base/json.ts"
import { byteLength, digest } from "../../base/platform.ts"
import type { CallOutcome, Credentials } from "../../dispatch/contract.ts"
import type { Abilities, Identity } from "../../protocol/peer.ts"
import type { Revision } from "../../protocol/revision.ts"
import { answerMillis } from "./settings.ts"

export const format = 2

/** The `expiresAt` of a task that has no end in sight. It is the latest time that a `Date` can hold. */
export const never = 8.64e15

export type Status = "working" | "input_required" | "completed" | "failed" | "cancelled"

export interface Task {
  readonly id: string
  /** Stands for the caller. In the pools it is a holder of its own, so that tasks keep out no poll or cancel of theirs. */
  readonly owner: string
  readonly status: Status
  readonly tool: string
  /** The scopes that its tool needed when it was made. */
  readonly scopes?: ReadonlyArray<string> | undefined
  readonly createdAt: number
  readonly updatedAt: number
  /** When it is deleted. */
  readonly expiresAt: number
  /** Present if its tool has no `ttl`, so that `expiresAt` depends on its status. */
  readonly isOpenEnded?: true | undefined
  /** When it fails, unless it has had its answers or found its tool by then. */
  readonly givesUpAt?: number | undefined
  /** Rises with each change that a client can see. */
  readonly version: number
  readonly message?: string | undefined
  readonly progress?: { readonly value: number; readonly total?: number | undefined } | undefined
  /** Rises each time that it is given to the cluster again: with all of its answers, or once its tool is found. */
  readonly round: number
  /** Present while it is working in name only, because its last round came to a node that lacks its tool. */
  readonly lacksTool?: true | undefined
  /** How many of its rounds have ended in that way. */
  readonly misses?: number | undefined
  /** How many runs have begun. Only the latest may write. */
  readonly run: number
  /** The process that is running it. A run that ends cleanly takes it away. */
  readonly node?: string | undefined
  /** Runs in a row that ended with their process, with no step finished between them. */
  readonly crashes: number
  readonly steps: number
  /** The size of its entries. */
  readonly bytes: number
  /** How it has completed. One that a node of release 0.1 has completed has none. */
  readonly outcome?: CallOutcome | undefined
  /** The start of its audit record as JSON, if its server has `audit`. It is kept until its end has been reported. */
  readonly heading?: string | undefined
}

export interface Detailed extends Task {
  /** JSON that depends on the status: a list of `Pending` questions, the result, or the error. */
  readonly detail?: string | undefined
}

/** An open question, and the key of the entry that its answer will be. */
export type Pending = readonly [key: string, entry: string, request: JsonObject]

/** What a run needs to go on where the last one stopped: the call, the result of a step, or an answer. */
export type Entry = readonly [key: string, text: string]

/** The entry under `callKey`. */
export interface StoredCall {
  /** A call of format 1 has none, and goes by the id of its task. */
  readonly id?: string | undefined
  /** The span of the call, if it had one. */
  readonly span?: { readonly traceId: string; readonly spanId: string; readonly sampled: boolean } | undefined
  readonly revision: Revision
  readonly arguments: JsonObject
  /** The stored result of `task.before`. */
  readonly before?: string | undefined
  readonly caller?: string | undefined
  readonly auth?: Credentials | undefined
  readonly accountOwner?: string | undefined
  readonly client?: Identity | undefined
  readonly can: Abilities
  readonly extensions?: Readonly<Record<string, JsonObject>> | undefined
}

// Names may hold a peer's text, of any length, so keys hold their digests.
export const callKey = "call"
export const stepKey = (name: string): string => `step/${digest(JSON.stringify(name))}`
export const isStepKey = (key: string): boolean => key.startsWith("step/")
export const answerPrefix = (key: string): string => `answer/${digest(JSON.stringify(key))}/`
/** `times` counts how often one run has asked this very question. */
export const answerKey = (key: string, hash: string, times: number): string =>
  `${answerPrefix(key)}${hash}${times === 1 ? "" : `/${times}`}`
export const ownerOf = (caller: string | undefined): string =>
  caller === undefined ? "" : digest(JSON.stringify(caller))

export const sizeOf = (entries: ReadonlyArray<Entry>): number =>
  entries.reduce((bytes, [key, text]) => bytes + key.length + byteLength(text), 0)

export const hasEnded = ({ status }: Task): boolean => status !== "working" && status !== "input_required"

/** Whether it runs, or waits for its turn. */
export const isWorking = ({ status, lacksTool }: Task): boolean => status === "working" && lacksTool === undefined

export const shelfFor = (tool: string): string => `needs ${digest(tool)}`

/** What a store finds a task by: its status, or the tool that it lacks. */
export const shelfOf = (task: Task): string =>
  task.status === "working" && task.lacksTool ? shelfFor(task.tool) : task.status

/**
 * When the sweep has to look at it. One with no end in sight is looked at after a week: a node of format 1 may have ended it, or
 * stored its question, and set no time.
 */
export const dueAt = ({ expiresAt, givesUpAt }: Task): number =>
  Math.min(expiresAt, givesUpAt ?? (expiresAt === never ? Date.now() + answerMillis : never))

/** All but its detail, which never changes without its version. A write succeeds only if this is still what was read. */
export const stateOf = (task: Detailed): string => JSON.stringify({ ...task, detail: undefined })

export const tasksFull = (): Overloaded =>
  new Overloaded({ reason: "the memory for tasks is full, which is a part of limits.memory" })

/** What is written with a task, in the same transaction. */
export interface Addition {
  readonly entries: ReadonlyArray<Entry>
  /** Gives the task's new round to the cluster. */
  readonly schedule?: Effect.Effect<void> | undefined
}

/**
 * An operation fails with `Overloaded` if the store is full, and in any other way if it cannot be reached. None reads under a
 * lock and then writes, since a node that paused in between would hold up the others.
 */
export interface Store {
  /** Counts all tasks or the working ones, of all callers or of one. */
  readonly count: (which: "kept" | "working", owner?: string) => Effect.Effect<number, unknown>
  /** A store that can be full keeps room for a result of `resultBytes` while the task is working. */
  readonly insert: (task: Task, addition: Addition, resultBytes: number) => Effect.Effect<void, unknown>
  /** Writes nothing, and gives false, if the stored task is no longer `old`. One that has ended loses its entries. */
  readonly replace: (old: Task, task: Detailed, addition: Addition) => Effect.Effect<boolean, unknown>
  readonly get: (id: string) => Effect.Effect<Detailed | undefined, unknown>
  readonly find: (ids: ReadonlyArray<string>) => Effect.Effect<ReadonlyArray<Task>, unknown>
  /** A batch of the tasks on these shelves, or on any, in the order of their ids. */
  readonly page: (
    shelves: ReadonlyArray<string> | undefined,
    afterId: string
  ) => Effect.Effect<ReadonlyArray<Task>, unknown>
  /** A batch of the tasks whose `dueAt` has come. */
  readonly due: (now: number) => Effect.Effect<ReadonlyArray<Task>, unknown>
  /** All of them, or the one with this key. */
  readonly entries: (id: string, key?: string) => Effect.Effect<ReadonlyArray<Entry>, unknown>
  readonly delete: (ids: ReadonlyArray<string>) => Effect.Effect<void, unknown>
  /** Hears that no client will ask for this task again, so that a store that can be full may drop it to make room. */
  readonly delivered?: (id: string) => void
}

export const batchSize = 500
