/** Opens the tasks extension for one server. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import type * as Scope from "effect/Scope"
import type { Extension, Hooks } from "../../server/core.ts"
import { callTool } from "./call.ts"
import { startEngine } from "./engine.ts"
import { listenToTasks } from "./listen.ts"
import { methodsOf } from "./methods.ts"
import { Settings } from "./settings.ts"

/** The engine keeps real time under a test's clock, makes no spans for its polls, and stays off stdout. */
const forEngine = (services: Context.Context<Scope.Scope>): Context.Context<Scope.Scope> =>
  services.pipe(
    Context.add(Clock.Clock, Clock.Clock.defaultValue()),
    Context.add(References.TracerEnabled, false),
    Context.add(References.LogToStderr, true)
  )

export const open: Extension["open"] = Effect.fnUntraced(function* (core) {
  const ledger = yield* Effect.updateContext(startEngine(core, yield* Settings), forEngine)
  const wrap: Hooks["callTool"] = (call, next) => callTool(ledger, call, next)
  return {
    methods: methodsOf(ledger),
    callTool: wrap,
    fallback: wrap,
    listenFilters: { taskIds: (wanted, subscription) => listenToTasks(core, ledger, wanted, subscription) }
  } satisfies Hooks
})
