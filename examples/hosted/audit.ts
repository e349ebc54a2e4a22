/** Who did what, and how it ended. Each tenant has its own log. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { Call } from "sluice-mcp/Call"
import { Declined, ToolError } from "sluice-mcp/Errors"
import type * as Server from "sluice-mcp/Server"
import { CurrentUser } from "./users.ts"

export const Entry = Schema.Struct({
  user: Schema.String,
  method: Schema.String,
  name: Schema.String,
  outcome: Schema.String
})

const make = Effect.sync(() => {
  const logs = new Map<string, ReadonlyArray<typeof Entry.Type>>()
  return {
    recent: CurrentUser.useSync(({ tenant }) => logs.get(tenant) ?? []),
    record: (entry: Omit<typeof Entry.Type, "user">) =>
      CurrentUser.useSync(({ id, tenant }) => {
        logs.set(tenant, [...(logs.get(tenant) ?? []).slice(-99), { user: id, ...entry }])
      })
  }
})

export class Audit extends Context.Service<Audit, Effect.Success<typeof make>>()("hosted/Audit") {
  static readonly layer = Layer.effect(Audit, make)
}

const failureOf = (cause: Cause.Cause<unknown>): string => {
  const error = Cause.squash(cause)
  return error instanceof Declined ? "declined" : error instanceof ToolError ? "error" : "refused"
}

export const audited: Server.Middleware<Audit | CurrentUser | Call> = Effect.onExit(
  Effect.fnUntraced(function* (exit: Exit.Exit<Server.Outcome, unknown>) {
    const { method, name, interruption } = yield* Call
    const outcome = Exit.isSuccess(exit) ? "ok" : (interruption ?? failureOf(exit.cause))
    // The name is the client's text, and may be of any length.
    yield* (yield* Audit).record({ method, name: name.slice(0, 128), outcome })
  })
)
