/** Opens a server's extensions, and connects them to its other nodes. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import { InvalidConfig, type SetupError } from "../../Errors.ts"
import { addressOf, compileItem } from "./catalog/compile.ts"
import type { Item } from "./catalog/item.ts"
import { isIn, type Revision } from "../protocol/revision.ts"
import type { Extension, Hooks, ServerCore } from "./core.ts"

export const extensionsIn = ({ extensions }: ServerCore, revision: Revision): ReadonlyArray<Extension & Hooks> =>
  extensions.filter(({ revisions }) => isIn(revisions, revision))

/** Those that are extensions of the protocol, which clients are told of. */
export const declaredIn = (core: ServerCore, revision: Revision): ReadonlyArray<Extension> =>
  extensionsIn(core, revision).filter(({ capability }) => capability !== undefined)

/** The extensions whose settings are kept when a client declares them. */
export const extensionIdsIn = (core: ServerCore, revision: Revision): ReadonlyArray<string> => [
  ...declaredIn(core, revision).map(({ id }) => id),
  ...core.extensions.flatMap(({ reads = [] }) => reads)
]

const compileOwn = Effect.fnUntraced(function* ({ catalog }: ServerCore, item: Item<unknown>) {
  const [collection] = yield* addressOf(item)
  // They only lead to other items, which `access` is asked about.
  return { collection, entry: yield* compileItem(item, { ...catalog.settings, access: undefined }) }
})

/** Does nothing if it is open already. */
export const openExtension = (core: ServerCore, extension: Extension): Effect.Effect<void, SetupError> =>
  Effect.gen(function* () {
    if (core.extensions.some(({ id }) => id === extension.id)) return
    const { catalog } = core
    const { scope } = catalog.settings.lifetime
    // A handler may be what registers the item, and an extension must keep nothing of its request.
    const hooks = yield* Effect.setContext(Scope.provide(extension.open(core), scope), core.services)
    const { methods = [] } = hooks
    const items = yield* Effect.forEach(hooks.items ?? [], (item) => compileOwn(core, item))
    const taken =
      methods.find(({ name }) => core.methods.has(name))?.name ??
      items.find(({ collection, entry }) => catalog.collections[collection].has(entry.key))?.entry.key
    if (taken !== undefined)
      return yield* new InvalidConfig({ field: extension.id, problem: `cannot add ${taken}, which exists` })
    core.extensions.push({ ...extension, ...hooks })
    const { route } = hooks
    const next = core.route.bind(core)
    if (route !== undefined) core.route = (request, sender) => route(request, (inner) => next(inner, sender))
    for (const method of methods) core.methods.set(method.name, { ...method, revisions: extension.revisions })
    for (const { collection, entry } of items)
      catalog.hub.changedHere(collection, catalog.put(collection, entry, undefined))
  })

/** Set on the connection of the test client. */
export const IsTestClient: Context.Reference<boolean> = Context.Reference("sluice-mcp/IsTestClient", {
  defaultValue: () => false
})

/** Each transport runs this before it serves. */
export const admitClients = (core: ServerCore): Effect.Effect<void, InvalidConfig> =>
  Effect.flatMap(IsTestClient, (isTest) => {
    if (isTest) return Effect.void
    const objection = core.extensions.find(({ onlyForTests }) => onlyForTests)?.onlyForTests
    return objection === undefined ? Effect.sync(() => void (core.hasClients = true)) : Effect.fail(objection)
  })

/** Takes out the methods and items of extensions that have closed, and gives those extensions. */
export const forgetExtensions = (core: ServerCore): Effect.Effect<ReadonlyArray<Extension>, SetupError> =>
  Effect.forEach(core.extensions.splice(0), (extension) => {
    for (const { name } of extension.methods ?? []) core.methods.delete(name)
    return Effect.forEach(extension.items ?? [], addressOf).pipe(
      Effect.map((addresses) => addresses.map(([collection, key]) => core.catalog.collections[collection].take(key))),
      Effect.as(extension)
    )
  })

/** Tells the other nodes, if there are any. The message may be lost, as may any on the bus. */
export const publish = ({ catalog }: ServerCore, topic: string, message: string): Effect.Effect<void> =>
  catalog.hub.relay?.({ type: "topic", topic, message }) ?? Effect.void

export const hear = ({ extensions }: ServerCore, topic: string, message: string): void => {
  for (const { topics = {} } of extensions) if (Object.hasOwn(topics, topic)) topics[topic]?.(message)
}
