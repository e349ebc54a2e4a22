import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type { SqlClient } from "effect/sql/SqlClient"
import { type Errors, Server, Task, Tool } from "sluice-mcp"
import * as Cli from "sluice-mcp/Cli"
import * as z from "zod"
import { Db, is, needs, User } from "./support.ts"

const deploy = Tool.make("deploy", {
  input: Schema.Struct({ ref: Schema.String }),
  task: {
    ttl: "7 days",
    before: ({ ref }: { readonly ref: string }) => Effect.map(User, ({ id }) => ({ id, ref, at: new Date() }))
  },
  handler: Effect.fnUntraced(function* ({ ref }, before) {
    is<string>()(ref)
    is<{ id: string; ref: string; at: string }>()(before)
    const names = yield* Task.step(
      "names",
      Schema.Array(Schema.String),
      Effect.flatMap(Db, (db) => db.names)
    )
    is<ReadonlyArray<string>>()(names)
    return names
  })
})
needs<Db | User | Task.TaskLayer>()(deploy)

Tool.make("inferred", {
  input: Schema.Struct({ ref: Schema.String }),
  task: { before: ({ ref }) => Effect.succeed(ref.length) },
  handler: (_, before) => {
    is<number>()(before)
    return Effect.succeed("done")
  }
})

const plain = Tool.make("plain", {
  input: z.object({ ref: z.string() }),
  task: { required: true, before: async ({ ref }, call) => ({ ref, round: call.round }) },
  execute: async (_, call, before) => {
    is<{ ref: string; round: number }>()(before)
    is<{ at: string; sizes: Array<number> }>()(await call.step("stat", async () => ({ at: new Date(), sizes: [1] })))
    await call.step("nothing", () => {})
    return "done"
  }
})
needs<Task.TaskLayer>()(plain)
const [off, empty, maybe] = [
  Tool.make("off", { task: false, execute: () => "" }),
  Tool.make("empty", { task: {}, execute: () => "" }),
  Tool.make("maybe", { task: Math.random() < 0.5, execute: () => "" })
] as const
needs<never>()(off)
needs<Task.TaskLayer>()(empty)
needs<Task.TaskLayer>()(maybe)
// @ts-expect-error A task needs its layer.
Cli.run({ items: [Tool.make("on", { task: true, execute: () => "" })] })
// @ts-expect-error The layer is beside the server, and not provided to it.
export const beside: Layer.Layer<never, unknown> = Layer.merge(
  Server.runStdio({ items: [plain] }),
  Task.layer({ url: "memory:" })
)
export const tested: Effect.Effect<unknown, unknown> = Server.make({ items: [plain] })
Cli.run({ items: [plain] }, Task.layer({ url: "sqlite:tasks.db" }))

is<Layer.Layer<Task.TaskLayer | Task.Tasks, Errors.InvalidConfig>>()(Task.layer({ url: "memory:" }))
is<Layer.Layer<Task.TaskLayer | Task.Tasks, Errors.InvalidConfig, SqlClient>>()(Task.layer({ maxRunning: 8 }))

// @ts-expect-error With no `before`, there is no second argument.
Tool.make("bare", { task: true, handler: (_: unknown, before: string) => Effect.succeed(before) })
// @ts-expect-error The work must give what the schema describes.
export const mismatched = Task.step("count", Schema.Int, Effect.succeed("one"))
// @ts-expect-error A misspelt option.
Tool.make("typo", { task: { tll: "1 hour" }, handler: () => Effect.succeed("") })
