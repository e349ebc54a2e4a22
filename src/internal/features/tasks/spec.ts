/** What the rest of the library knows of tasks: the id of the extension, and a tool's `task` option. */
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type { Decoded } from "../../schema/codec.ts"
import type { Awaitable, PlainCall } from "../../server/call/plainCall.ts"

export const extensionId = "io.modelcontextprotocol/tasks"

/** Set on the connection of the test client, which has no tasks, and must still be able to call every tool. */
export const IgnoresRequired: Context.Reference<boolean> = Context.Reference("sluice-mcp/tasks/IgnoresRequired", {
  defaultValue: () => false
})

/** How a tool runs as a task. `B` is what `before` gives, and `R` the services that it needs. */
export interface TaskOptions<I = undefined, B = undefined, R = never> {
  /** How long the task and its result are kept, counted from when it is created. The default is 1 hour. */
  readonly ttl?: Duration.Input | undefined
  /** Refuses a client that does not support tasks. Such a client would otherwise get an ordinary call. */
  readonly required?: boolean | undefined
  /**
   * Runs as an ordinary call before the task is made, and may ask. It gives an effect, a promise or a value. Its result is
   * stored as JSON, and is the last argument of `handler` or `execute`.
   */
  readonly before?: ((input: Decoded<I>, call: PlainCall) => Effect.Effect<B, unknown, R> | Awaitable<B>) | undefined
}

/** The `task` option among those of a tool. */
export const taskIn = (options: object): boolean | TaskOptions | undefined =>
  (options as { readonly task?: boolean | TaskOptions }).task
