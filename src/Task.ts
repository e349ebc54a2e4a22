/**
 * Runs tools as durable tasks. A tool with the `task` option gives its client a task id at once, and its work continues
 * after a restart.
 *
 * After a crash, a deploy or an answer to an ask, **the handler runs again from the top**. A finished step then returns
 * its stored result. The step that was running runs again, and so does all code outside steps.
 */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import type { SqlClient } from "effect/sql/SqlClient"
import { Call } from "./Call.ts"
import type { InvalidConfig } from "./Errors.ts"
import { Mistake } from "./internal/base/mistake.ts"
import { NotAwaitable } from "./internal/server/call/awaited.ts"
import { fromStored, toStored } from "./internal/server/call/replay.ts"
import { type Options, Settings, settingsOf } from "./internal/features/tasks/settings.ts"

export type { Options }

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
 * Sets where a server stores its tasks, and their limits. Without this layer, tasks are kept in memory. Without `url`,
 * they are stored through the application's own `SqlClient` for PostgreSQL or SQLite.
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
): Layer.Layer<never, InvalidConfig>
export function layer(options?: Options): Layer.Layer<never, InvalidConfig, SqlClient>
export function layer(options: Options = {}): Layer.Layer<never, InvalidConfig> {
  return Layer.effect(Settings, settingsOf(options))
}
