/** Opens the tasks extension for one server. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { InvalidConfig } from "../../../Errors.ts"
import type { Extension, Hooks } from "../../server/core.ts"
import { callTool } from "./call.ts"
import { startEngine } from "./engine.ts"
import { makeStorage, TaskLayer } from "./layer.ts"
import { listenToTasks } from "./listen.ts"
import { methodsOf } from "./methods.ts"
import { routing } from "./routing.ts"
import { inMemory } from "./settings.ts"
import { extensionId, waitToolName } from "./spec.ts"
import { Waiting } from "./waiting.ts"

const needsLayer = (): InvalidConfig =>
  new InvalidConfig({
    field: "A tool with the option task",
    problem:
      'needs Task.layer, as in Cli.run(options, Task.layer({ url: "sqlite:tasks.db" })). Provide the layer to the server, ' +
      'and do not merge it beside it. To keep tasks in memory, and lose them when the process ends, use url: "memory:"'
  })

export const open: Extension["open"] = Effect.fnUntraced(function* (core) {
  const given = Context.getOrUndefined(core.services, TaskLayer)
  if (given === undefined && core.hasClients) return yield* needsLayer()
  const storage = given ?? (yield* makeStorage(inMemory))
  const ledger = yield* startEngine(core, storage)
  storage.ledgers.add(ledger)
  yield* Effect.addFinalizer(() => Effect.sync(() => storage.ledgers.delete(ledger)))
  const waiting = new Waiting(core, ledger, storage.settings.database.kind !== "memory")
  const wrap: Hooks["callTool"] = (call, next) => callTool(core, ledger, waiting, call, next)
  return {
    onlyForTests: given === undefined ? needsLayer() : undefined,
    items: [waiting.tool],
    methods: methodsOf(core, ledger),
    route: routing(core, waiting),
    callTool: wrap,
    fallback: wrap,
    listing: (listing, entry, port) =>
      entry.key === waitToolName && "mirrors" in entry && port.extensions?.[extensionId] ? undefined : listing,
    listenFilters: { taskIds: (wanted, subscription) => listenToTasks(core, ledger, wanted, subscription) }
  } satisfies Hooks
})
