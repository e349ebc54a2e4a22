/** What the rest of the library knows of tasks: the id of the extension, and a tool's `task` option. */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type { Decoded } from "../../schema/codec.ts"
import type { Awaitable, PlainCall } from "../../server/call/plainCall.ts"

export const extensionId = "io.modelcontextprotocol/tasks"

export const waitToolName = "wait_for_task"
/** In the `_meta` of a result that says to call that tool. */
export const taskIdKey = "sluice-mcp/taskId"

/** How a tool runs as a task. `B` is what `before` gives, and `R` the services that it needs. */
export interface TaskOptions<I = undefined, B = undefined, R = never> {
  /**
   * Deletes the task this long after it was created, even if it is still working. Without it, a task works for as long as it
   * needs, waits 7 days for an answer, and is kept for an hour after its end.
   */
  readonly ttl?: Duration.Input | undefined
  /**
   * How long the call of a client without the tasks extension waits for the result, before it tells the model to call
   * `wait_for_task`. The default is 25 seconds. It is at most half of `limits.requestTimeout`.
   */
  readonly wait?: Duration.Input | undefined
  /** Refuses a client without the tasks extension, whose call would otherwise wait for the task. */
  readonly required?: boolean | undefined
  /**
   * Runs as an ordinary call before the task is made, and may ask. It gives an effect, a promise or a value. Its result is
   * stored as JSON, and is the last argument of `handler` or `execute`.
   */
  readonly before?: ((input: Decoded<I>, call: PlainCall) => Effect.Effect<B, unknown, R> | Awaitable<B>) | undefined
}

/** The `task` option among those of a tool, if it is a task. */
export const taskIn = (options: object): TaskOptions | undefined => {
  const { task } = options as { readonly task?: boolean | TaskOptions }
  return task === true ? {} : task || undefined
}
