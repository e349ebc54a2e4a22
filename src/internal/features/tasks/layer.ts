/** The services of `Task.layer`. The code behind them is loaded when a server or the application first needs it. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as RcRef from "effect/RcRef"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { InvalidConfig } from "../../../Errors.ts"
import type { Ledger } from "./ledger.ts"
import type { Settings } from "./settings.ts"

export interface Storage {
  /** @internal */
  readonly settings: Settings
  /** @internal All users of the layer share it, since in one process a second connection to SQLite would block the first. */
  readonly client: Effect.Effect<SqlClient, InvalidConfig, Scope.Scope>
  /** @internal Those of the servers that are open. */
  readonly ledgers: Set<Ledger>
}

/**
 * What a tool with the `task` option needs, and `Task.layer` provides.
 *
 * @example
 * ```ts
 * import { type Task, Tool } from "sluice-mcp"
 *
 * const job = Tool.make("job", { task: true, execute: () => "Done" })
 * const jobs: ReadonlyArray<Tool.Tool<Task.TaskLayer>> = [job]
 * ```
 */
export class TaskLayer extends Context.Service<TaskLayer, Storage>()("sluice-mcp/TaskLayer") {}

export const makeStorage = (settings: Settings): Effect.Effect<Storage, never, Scope.Scope> => {
  const acquire = Effect.flatMap(
    Effect.promise(() => import("./sql/connect.ts")),
    ({ connect }) => connect(settings.database)
  )
  return Effect.map(RcRef.make({ acquire }), (client) => ({ settings, client: RcRef.get(client), ledgers: new Set() }))
}
