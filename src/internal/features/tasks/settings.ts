/** The options of `Task.layer`, checked. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { InvalidConfig } from "../../../Errors.ts"
import { count, MiB } from "../../base/bounds.ts"
import { checkOptions, type Types } from "../../base/options.ts"
import { holdRequest } from "../../base/platform.ts"

const hourMillis = 60 * 60 * 1000
export const maxTtlMillis: number = 365 * 24 * hourMillis
/** Without a `ttl`: how long a task waits for an answer, and how long it is kept after its end. */
export const answerMillis: number = 7 * 24 * hourMillis
export const keptMillis: number = hourMillis
/** How long a task waits for a node that has its tool, which leaves time to roll a deploy back. */
export const toolMillis: number = 24 * hourMillis

/** How long a node's hold on its tasks lasts, and how often it renews that. */
export const leaseMillis = 6000
export const renewalMillis = 2000

/** Nodes that share a database must agree on it, so it is part of the stored format. */
export const shards = 16

/** Where tasks are kept, and their bounds. */
export interface Options {
  /** The database to open: `postgres://…`, `sqlite:PATH` or `memory:`. */
  readonly url?: string | Redacted.Redacted | undefined
  /** The prefix of every table's name, which keeps two servers in one database apart. The default is `sluice`. */
  readonly prefix?: string | undefined
  /** On Cloudflare Workers, the `ctx` of the Durable Object that the server runs in. Tasks cannot run in a plain Worker. */
  readonly durableObject?: { readonly storage: object } | undefined
  /** How many tasks may be stored, including finished ones. The default is 100,000. */
  readonly maxTasks?: number | undefined
  /** How many tasks may be stored for one caller. Anonymous callers count as one. The default is 20,000. */
  readonly maxTasksPerCaller?: number | undefined
  /** How many tasks may be running or waiting to run, across all nodes. The default is 1,024. */
  readonly maxWorking?: number | undefined
  /** How many tasks may run at once on one node. The default is 64. */
  readonly maxRunning?: number | undefined
  /** How many steps one task may have. The default is 1,000. */
  readonly maxSteps?: number | undefined
  /** The most bytes in the arguments, step results and answers of one task. The default is 4 MiB. */
  readonly maxTaskBytes?: number | undefined
}

export type Bounds = { readonly [Name in Exclude<keyof Options, "url" | "prefix" | "durableObject">]-?: number }

export type Database =
  | { readonly kind: "memory" }
  | { readonly kind: "sqlite"; readonly filename: string }
  | { readonly kind: "postgres"; readonly url: Redacted.Redacted }
  | { readonly kind: "own"; readonly services: Context.Context<never> }

export interface Settings extends Bounds {
  readonly database: Database
  readonly prefix: string
}

const defaults: Bounds = {
  maxTasks: 100_000,
  maxTasksPerCaller: 20_000,
  maxWorking: 1024,
  maxRunning: 64,
  maxSteps: 1000,
  maxTaskBytes: 4 * MiB
}

export const inMemory: Settings = { ...defaults, database: { kind: "memory" }, prefix: "sluice" }

const types: Types<Options> = {
  url: "other",
  prefix: "string",
  durableObject: "other",
  maxTasks: "number",
  maxTasksPerCaller: "number",
  maxWorking: "number",
  maxRunning: "number",
  maxSteps: "number",
  maxTaskBytes: "number"
}

const databaseAt = (given: Options["url"]): Effect.Effect<Database, InvalidConfig> => {
  if (given === undefined) return Effect.map(Effect.context<never>(), (services) => ({ kind: "own", services }))
  const url = String(Redacted.isRedacted(given) ? Redacted.value(given) : given)
  const filename = /^sqlite:(?:\/\/)?(.+)$/.exec(url)?.[1]
  if (filename !== undefined) return Effect.succeed({ kind: "sqlite", filename })
  if (/^postgres(?:ql)?:\/\//.test(url)) return Effect.succeed({ kind: "postgres", url: Redacted.make(url) })
  if (url === "memory:") return Effect.succeed({ kind: "memory" })
  const problem = "must look like postgres://localhost/app, sqlite:tasks.db or memory:"
  return Effect.fail(new InvalidConfig({ field: "Task.url", problem }))
}

export const settingsOf = (options: Options): Effect.Effect<Settings, InvalidConfig> =>
  Effect.gen(function* () {
    yield* checkOptions(options, types, "Task")
    const { prefix = inMemory.prefix } = options
    // The runtime does not say whether code runs in a Durable Object, so the program has to.
    if (holdRequest !== undefined && options.durableObject?.storage === undefined) {
      const problem =
        "must be set on Cloudflare Workers, since a plain Worker stops a task's work when its request ends. " +
        "Make the server in a Durable Object, and pass Task.layer({ url, durableObject: this.ctx })"
      return yield* new InvalidConfig({ field: "Task.durableObject", problem })
    }
    // PostgreSQL cuts names at 63 bytes, and the longest of the cluster's indexes needs most of them.
    if (!/^[a-z][a-z\d_]{0,19}$/.test(prefix)) {
      const problem = 'must be 1 to 20 of a-z, 0-9 and "_", and start with a letter'
      return yield* new InvalidConfig({ field: "Task.prefix", problem })
    }
    const bounds = { ...defaults }
    for (const name of Object.keys(defaults) as Array<keyof Bounds>) {
      bounds[name] = yield* count(`Task.${name}`, options[name], defaults[name])
    }
    return { ...bounds, prefix, database: yield* databaseAt(options.url) }
  })
