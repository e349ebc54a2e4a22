/** Tasks as the application's own code sees them, whoever their callers are. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as RcRef from "effect/RcRef"
import type * as Scope from "effect/Scope"
import { SqlClient } from "effect/sql/SqlClient"
import type { InvalidConfig, InvalidParams, Overloaded } from "../../../Errors.ts"
import { type JsonObject, own, quote } from "../../base/json.ts"
import { Mistake } from "../../base/mistake.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import { applicationForm } from "../../server/call/questions.ts"
import { answering, cancelling } from "./changes.ts"
import { openLedger } from "./engine.ts"
import type { Storage } from "./layer.ts"
import type { Ledger } from "./ledger.ts"
import { unknownTask } from "./methods.ts"
import { isSqlite } from "./sql/connect.ts"
import { callKey, type Detailed, hasEnded, ownerOf, type Status, type StoredCall, type Task } from "./store.ts"
import { isTaskId, pendingIn } from "./view.ts"

/** An open question of a task. */
export interface Question {
  /** What `answer` knows it by. */
  readonly key: string
  /** Who is asked. The application can answer either kind, and the client only its own. */
  readonly to: "client" | "application"
  /** As the protocol words them. A form has `message` and `requestedSchema`. */
  readonly params: JsonObject
}

/** A task, as `Task.Tasks` gives it. */
export interface Info {
  readonly id: string
  readonly tool: string
  readonly status: Status
  readonly statusMessage: string | undefined
  readonly createdAt: Date
  readonly updatedAt: Date
  /** Who started it. It is undefined for an anonymous caller, and once the task has ended. */
  readonly caller: string | undefined
  /** As the client sent them. They are deleted when the task ends. */
  readonly arguments: JsonObject | undefined
  readonly questions: ReadonlyArray<Question>
  /** The tool's result in the protocol's format, if the task has completed. */
  readonly result: JsonObject | undefined
  /** The JSON-RPC error, if the task has failed. */
  readonly error: JsonObject | undefined
}

/** Which tasks `list` gives. */
export interface Filter {
  readonly status?: Status | undefined
  readonly tool?: string | undefined
  readonly caller?: string | undefined
  /** The default is 100. */
  readonly limit?: number | undefined
  /** The last task of the page before. */
  readonly after?: Pick<Info, "id" | "createdAt"> | undefined
}

/** The database cannot be opened or cannot be reached, or too many tasks are working. */
type Unavailable = InvalidConfig | Overloaded

/** The tasks of all callers. It checks nobody's right to them, so the code that uses it must. */
export interface Service {
  /** Gives the tasks that match, oldest first. */
  readonly list: (filter?: Filter) => Effect.Effect<ReadonlyArray<Info>, Unavailable>
  readonly get: (id: string) => Effect.Effect<Info | undefined, Unavailable>
  /**
   * Answers open questions by their keys, as in `{ approve: { action: "accept", content: { ok: true } } }`. It fails with
   * `InvalidParams`, and stores nothing, if the task is unknown, a question is not open, or an answer is malformed.
   */
  readonly answer: (
    id: string,
    answers: Readonly<Record<string, JsonObject>>
  ) => Effect.Effect<void, InvalidParams | Unavailable>
  /** Gives false if the task is unknown or had ended. */
  readonly cancel: (id: string) => Effect.Effect<boolean, Unavailable>
}

const infoOf = Effect.fnUntraced(function* (ledger: Ledger, task: Detailed) {
  const { id, tool, status, detail = "" } = task
  const [entry] = hasEnded(task) ? [] : yield* ledger.entries(id, callKey)
  const call = entry && (JSON.parse(entry[1]) as StoredCall)
  return {
    id,
    tool,
    status,
    statusMessage: task.message,
    createdAt: new Date(task.createdAt),
    updatedAt: new Date(task.updatedAt),
    caller: call?.caller,
    arguments: call?.arguments,
    questions: pendingIn(task).map(([key, , { method, params }]) => ({
      key,
      to: method === applicationForm ? "application" : "client",
      params: params as JsonObject
    })),
    result: status === "completed" ? (JSON.parse(detail) as JsonObject) : undefined,
    error: status === "failed" ? (JSON.parse(detail) as JsonObject) : undefined
  } satisfies Info
})

const byAge = (a: Pick<Task, "id" | "createdAt">, b: Pick<Task, "id" | "createdAt">): number =>
  a.createdAt - b.createdAt || Number(a.id > b.id) - Number(a.id < b.id)

/** A store finds tasks in the order of their ids, so this reads them all and keeps the oldest. */
const oldest = Effect.fnUntraced(function* (ledgers: ReadonlyArray<Ledger>, filter: Filter) {
  const { status, tool, caller, limit = 100, after } = filter
  const owner = caller === undefined ? undefined : ownerOf(caller)
  const matches = (task: Task): boolean =>
    (status ?? task.status) === task.status &&
    (tool ?? task.tool) === task.tool &&
    (owner ?? task.owner) === task.owner &&
    (after === undefined || byAge(task, { id: after.id, createdAt: after.createdAt.getTime() }) > 0)
  // The tasks that lack their tools are working too, on shelves of their own.
  const shelves = status === undefined || status === "working" ? undefined : [status]
  let found: ReadonlyArray<Task> = []
  for (const ledger of ledgers) {
    for (let afterId: string | undefined = ""; afterId !== undefined;) {
      const [tasks, lastId]: [ReadonlyArray<Task>, string | undefined] = yield* ledger.page(shelves, afterId)
      found = [...found, ...tasks.filter(matches)].sort(byAge).slice(0, limit)
      afterId = lastId
    }
  }
  return found
})

/** Our statements never join the application's transaction, and on SQLite they cannot run until that has ended. */
const checkNotBlocked = ({ settings: { database } }: Storage): Effect.Effect<void> =>
  Effect.withFiber(({ context }) => {
    const sql = database.kind === "own" ? Context.getOrUndefined(database.services, SqlClient) : undefined
    return sql !== undefined && isSqlite(sql) && Context.getOrUndefined(context, sql.transactionService) !== undefined
      ? Effect.die(
          new Mistake("Task.Tasks cannot be used inside a transaction of the SQLite client that stores the tasks")
        )
      : Effect.void
  })

export const makeService: (storage: Storage) => Effect.Effect<Service, never, Scope.Scope> = Effect.fnUntraced(
  function* (storage: Storage) {
    const isInMemory = storage.settings.database.kind === "memory"
    const alone = yield* RcRef.make({ acquire: openLedger(storage), idleTimeToLive: "1 minute" })

    /** In memory each server has tasks of its own. A database can be reached through any server, or with none. */
    const using = <A, E>(use: (ledgers: ReadonlyArray<Ledger>) => Effect.Effect<A, unknown>): Effect.Effect<A, E> =>
      Effect.gen(function* () {
        yield* checkNotBlocked(storage)
        const open = [...storage.ledgers]
        return yield* use(isInMemory ? open : [open[0] ?? (yield* RcRef.get(alone))])
      }).pipe(Effect.scoped) as Effect.Effect<A, E>

    const withTask = <A>(
      ledgers: ReadonlyArray<Ledger>,
      id: string,
      use: (ledger: Ledger, task: Detailed) => Effect.Effect<A, unknown>
    ): Effect.Effect<A | undefined, unknown> =>
      Effect.gen(function* () {
        for (const ledger of isTaskId(id) ? ledgers : []) {
          const task = yield* ledger.get(id)
          if (task !== undefined) return yield* use(ledger, task)
        }
        return undefined
      })

    const answer = (ledger: Ledger, known: Detailed, answers: JsonObject): ReturnType<Ledger["change"]> => {
      const decide = (task: Detailed): ReturnType<typeof answering> => {
        const open = pendingIn(task).filter(([key]) => own(answers, key) !== undefined)
        const closed = Object.keys(answers).find((key) => !open.some(([other]) => other === key))
        return closed === undefined
          ? answering(task, open, answers, ledger.bounds.maxTaskBytes)
          : invalidParams(`The task has no open question ${quote(closed)}`)
      }
      return ledger.change(known.id, decide, known)
    }

    return {
      list: (filter = {}) =>
        using((ledgers) =>
          oldest(ledgers, filter).pipe(
            Effect.flatMap(Effect.forEach(({ id }) => withTask(ledgers, id, infoOf))),
            Effect.map((all) => all.filter((info) => info !== undefined))
          )
        ),
      get: (id) => using((ledgers) => withTask(ledgers, id, infoOf)),
      answer: (id, answers) =>
        using((ledgers) =>
          Effect.flatMap(
            withTask(ledgers, id, (ledger, task) => Effect.as(answer(ledger, task, answers), true)),
            (isKnown) => (isKnown ? Effect.void : invalidParams(unknownTask))
          )
        ),
      cancel: (id) =>
        using((ledgers) =>
          Effect.map(
            withTask(ledgers, id, (ledger, task) => ledger.change(id, cancelling, task)),
            (task) => task !== undefined
          )
        )
    } satisfies Service
  }
)
