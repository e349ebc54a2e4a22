/** `--watch`: one server, whose items, middleware, access and services are those of the last good save of its module. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { type Access, type Middleware, Server } from "../../../Server.ts"
import { Tasks } from "../../../Task.ts"
import { canonical, type JsonObject } from "../../base/json.ts"
import { warn } from "../../base/options.ts"
import { serverFeatureTypes } from "../../features/options.ts"
import type { Source } from "../../server/catalog/source.ts"
import { makeConfig } from "../../server/config.ts"
import { middlewareOf } from "../../server/middleware.ts"
import type { Flags } from "../flags.ts"
import { type ProgramOptions, serve } from "../program.ts"
import { nextSave, reloadOn } from "../reload.ts"
import { makeLoader } from "./loader.ts"
import { type Items, swap } from "./swap.ts"

interface Version extends Items {
  readonly middleware: Middleware | undefined
  readonly access: Access | undefined
  /** Each running call holds a permit, and the version's services close when all are back. */
  readonly calls: Semaphore.Semaphore
  readonly close: Effect.Effect<void>
}

const allCalls = Number.MAX_SAFE_INTEGER

/** Clients learn what a server offers when they connect, and any save may add the first prompt or resource. */
const offeringAll: Source = {
  _tag: "Source",
  name: "--watch",
  offers: ["tools", "resources", "prompts", "completions"],
  changes: true,
  open: () => Effect.void
}

const textOf = (option: unknown): string => (typeof option === "function" ? String(option) : canonical(option))

/** The options that a running server cannot take up, and that differ as far as their text shows. */
const needingRestart = (first: ProgramOptions, next: ProgramOptions): Array<string> => {
  const reloaded = ["items", "middleware", "around", ...(first.access === undefined ? [] : ["access"])]
  return Object.keys({ ...first, ...next }).filter(
    (name) => !reloaded.includes(name) && textOf((first as JsonObject)[name]) !== textOf((next as JsonObject)[name])
  )
}

export const watch = async (path: string, flags: Flags): Promise<void> => {
  const loader = makeLoader(path)
  const first = await loader.load()
  await Effect.runPromise(Effect.asVoid(makeConfig(first.options, serverFeatureTypes)))
  const versionOf = (
    { items = [], middleware, around, access }: ProgramOptions,
    rest: Pick<Version, "services" | "close">
  ): Version => ({
    items,
    middleware: middlewareOf(middleware, around),
    access,
    calls: Semaphore.makeUnsafe(allCalls),
    ...rest
  })
  // The server itself may use the first version's services, for Redis or tasks, so those stay open.
  let current = versionOf(first.options, { services: undefined, close: Effect.void })

  const middleware: Middleware = (run) => {
    const { calls, middleware: own = (same) => same, services } = current
    const wrapped = Effect.suspend(() => own(run))
    return calls.withPermit(services === undefined ? wrapped : Effect.provideContext(wrapped, services))
  }

  const access: Access = (call, item) => {
    const { access: own = () => "allow", services } = current
    const decision = own(call, item)
    return services !== undefined && Effect.isEffect(decision) ? Effect.provideContext(decision, services) : decision
  }

  const reload = Effect.fnUntraced(function* (lifetime: Scope.Scope) {
    const { catalog, services: own } = (yield* Server).core
    const { options, services = Layer.empty } = yield* Effect.promise(loader.load)
    yield* makeConfig(options, serverFeatureTypes)
    const scope = Scope.forkUnsafe(lifetime)
    const close = Scope.close(scope, Exit.void)
    const old = current
    yield* Effect.uninterruptibleMask((restore) =>
      restore(Layer.buildWithScope(services, scope)).pipe(
        // The server's tasks stay where the first version put them.
        Effect.map((built) => versionOf(options, { services: Context.merge(built, Context.pick(Tasks)(own)), close })),
        Effect.tap((next) => catalog.reload(swap(catalog, old, next))),
        Effect.onError(() => close),
        Effect.map((next) => (current = next)),
        Effect.andThen(Effect.forkIn(old.calls.withPermits(allCalls)(old.close), lifetime))
      )
    )
    yield* Effect.logInfo(`Reloaded ${path}`)
    const ignored = needingRestart(first.options, options)
    if (ignored.length > 0) yield* warn(`A change to ${ignored.join(" or ")} needs a restart`)
  })

  const watching = Effect.flatMap(Effect.scope, (lifetime) =>
    Effect.forkScoped(reloadOn(path, nextSave(loader.saved), () => reload(lifetime)))
  )

  const items = [...(first.options.items ?? []), offeringAll]
  const wrappers = { middleware, around: undefined, access: first.options.access && access }
  serve({ ...first.options, items, ...wrappers, listChanged: true }, first.services, flags, {
    beside: Layer.effectDiscard(watching)
  })
}
