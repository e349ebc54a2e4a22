/** What is kept of a task, in format 1, and what a place that keeps it must offer. */
import type * as Effect from "effect/Effect"
import { Overloaded } from "../../../Errors.ts"
import type { JsonObject } from "../../base/json.ts"
import { byteLength, digest } from "../../base/platform.ts"
import type { Credentials } from "../../dispatch/contract.ts"
import type { Abilities, Identity } from "../../protocol/peer.ts"
import type { Revision } from "../../protocol/revision.ts"

export const format = 1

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
  readonly expiresAt: number
  /** Rises with each change that a client can see. */
  readonly version: number
  readonly message?: string | undefined
  /** How often it has had all of its questions answered. */
  readonly round: number
  /** How many runs have begun. Only the latest may write. */
  readonly run: number
  /** The process that is running it. A run that ends cleanly takes it away. */
  readonly node?: string | undefined
  /** Runs in a row that ended with their process, with no step finished between them. */
  readonly crashes: number
  readonly steps: number
  /** The size of its entries. */
  readonly bytes: number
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
  readonly revision: Revision
  readonly arguments: JsonObject
  /** The stored result of `task.before`. */
  readonly before?: string | undefined
  readonly caller?: string | undefined
  readonly auth?: Credentials | undefined
  readonly client?: Identity | undefined
  readonly can: Abilities
  readonly extensions?: Readonly<Record<string, JsonObject>> | undefined
}

// Names may hold a peer's text, of any length, so keys hold their digests.
export const callKey = "call"
export const stepKey = (name: string): string => `step/${digest(JSON.stringify(name))}`
export const isStepKey = (key: string): boolean => key.startsWith("step/")
export const answerPrefix = (key: string): string => `answer/${digest(JSON.stringify(key))}/`
export const ownerOf = (caller: string | undefined): string =>
  caller === undefined ? "" : digest(JSON.stringify(caller))

export const sizeOf = (entries: ReadonlyArray<Entry>): number =>
  entries.reduce((bytes, [key, text]) => bytes + key.length + byteLength(text), 0)

export const hasEnded = ({ status }: Task): boolean => status !== "working" && status !== "input_required"

export const tasksFull = (): Overloaded =>
  new Overloaded({ reason: "the memory for tasks is full, which is a part of limits.memory" })

/** An operation fails with `Overloaded` if the store is full, and in any other way if it cannot be reached. */
export interface Store {
  readonly transaction: <A, E>(effect: Effect.Effect<A, E>) => Effect.Effect<A, unknown>
  /** How many tasks are kept. Until the transaction ends, no other can add one. */
  readonly lockCount: Effect.Effect<number, unknown>
  readonly countOwned: (owner: string) => Effect.Effect<number, unknown>
  readonly countWorking: (owner: string) => Effect.Effect<{ readonly all: number; readonly own: number }, unknown>
  /** A store that can be full refuses a task unless it also has room, for now, for a result of `resultBytes`. */
  readonly insert: (task: Task, entries: ReadonlyArray<Entry>, resultBytes: number) => Effect.Effect<void, unknown>
  /** With `lock`, no other transaction can change the task until this one ends. */
  readonly get: (id: string, lock?: boolean) => Effect.Effect<Detailed | undefined, unknown>
  readonly find: (ids: ReadonlyArray<string>) => Effect.Effect<ReadonlyArray<Task>, unknown>
  readonly entries: (id: string) => Effect.Effect<ReadonlyArray<Entry>, unknown>
  /** Replaces a task, and adds to its entries. One that has ended loses them all. */
  readonly put: (task: Detailed, entries: ReadonlyArray<Entry>) => Effect.Effect<void, unknown>
  /** Gives how many it deleted. */
  readonly deleteExpired: (now: number, limit: number) => Effect.Effect<number, unknown>
}
