/**
 * Runs tools as durable tasks. The work of a tool with the `task` option goes on after its client has left, and after a
 * restart.
 *
 * After a crash, a deploy or an answer to an ask, **the handler runs again from the top**. A finished step then returns
 * its stored result. The step that was running runs again, and so does all code outside steps.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import type { Scope } from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import { Call } from "./Call.ts"
import type { InvalidConfig } from "./Errors.ts"
import { Mistake } from "./internal/base/mistake.ts"
import { NotAwaitable } from "./internal/server/call/awaited.ts"
import { fromStored, toStored } from "./internal/server/call/replay.ts"
import type { Filter, Info, Question, Service } from "./internal/features/tasks/application.ts"
import { makeStorage, TaskLayer } from "./internal/features/tasks/layer.ts"
import { type Options, settingsOf } from "./internal/features/tasks/settings.ts"

export type { Filter, Info, Options, Question, Service, TaskLayer }

/**
 * Runs `work` and stores its result as JSON, using `schema`. If a step with this name has already finished, it returns
 * the stored result instead. A step that fails is not stored. Each step of a handler needs its own name, and must not
 * ask the client.
 *
 * @example
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Task, Tool } from "sluice-mcp"
 *
 * declare const build: Effect.Effect<string>
 *
 * const release = Tool.make("release", { task: true, handler: () => Task.step("build", Schema.String, build) })
 * ```
 */
export const step = <S extends Schema.Constraint, E, R>(
  name: string,
  schema: S,
  work: Effect.Effect<NoInfer<S["Type"]>, E, R>
): Effect.Effect<S["Type"], E, R | Call | S["DecodingServices"] | S["EncodingServices"]> =>
  new NotAwaitable(
    "Task.step",
    Effect.flatMap(Call, (call) => {
      if (!Schema.isSchema(schema) || !Effect.isEffect(work)) {
        return Effect.die(new Mistake("Task.step takes a name, an Effect Schema and an Effect"))
      }
      const codec = Schema.toCodecJson<S>(schema)
      const encoded = Effect.flatMap(work, (value) => Effect.orDie(Schema.encodeEffect(codec)(value)))
      return Effect.flatMap(call.step(name, Effect.map(encoded, toStored)), (text) =>
        Effect.orDie(Schema.decodeUnknownEffect(codec)(fromStored(text)))
      )
    })
  )

/**
 * Lists, reads, answers and cancels tasks from the application's own code. `Task.layer` provides it, and with a database it
 * also works in a process that has no server.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Task } from "sluice-mcp"
 *
 * const approve = Effect.fn(function* (id: string) {
 *   const tasks = yield* Task.Tasks
 *   yield* tasks.answer(id, { approval: { action: "accept", content: { approved: true } } })
 * })
 * ```
 */
export class Tasks extends Context.Service<Tasks, Service>()("sluice-mcp/Tasks") {}

const servicesFor = Effect.fnUntraced(function* (options: Options) {
  const storage = yield* makeStorage(yield* settingsOf(options))
  const loading = Effect.flatMap(
    Effect.promise(() => import("./internal/features/tasks/application.ts")),
    ({ makeService }) => makeService(storage)
  )
  // Its first user may be a handler, whose request it must keep nothing of.
  const service = yield* Effect.cached(
    Effect.uninterruptible(Effect.setContext(loading, yield* Effect.context<Scope>()))
  )
  return Context.add(Context.make(TaskLayer, storage), Tasks, {
    list: (filter) => Effect.flatMap(service, ({ list }) => list(filter)),
    get: (id) => Effect.flatMap(service, ({ get }) => get(id)),
    answer: (id, answers) => Effect.flatMap(service, ({ answer }) => answer(id, answers)),
    cancel: (id) => Effect.flatMap(service, ({ cancel }) => cancel(id))
  })
})

/**
 * Sets where a server stores its tasks, and their limits. A server that has a tool with `task` needs it. Without `url`,
 * tasks are stored through the application's own `SqlClient` for PostgreSQL or SQLite.
 *
 * @example
 * ```ts
 * import { Task, Tool } from "sluice-mcp"
 * import * as Cli from "sluice-mcp/Cli"
 *
 * declare const release: Tool.Tool
 *
 * Cli.run({ name: "releases", items: [release] }, Task.layer({ url: "sqlite:tasks.db" }))
 * ```
 */
export function layer(
  options: Options & {
    /** The database to open: `postgres://…`, `sqlite:PATH` or `memory:`. */
    readonly url: string | Redacted.Redacted
  }
): Layer.Layer<TaskLayer | Tasks, InvalidConfig>
export function layer(options?: Options): Layer.Layer<TaskLayer | Tasks, InvalidConfig, SqlClient>
export function layer(options: Options = {}): Layer.Layer<TaskLayer | Tasks, InvalidConfig> {
  return Layer.effectContext(servicesFor(options))
}
