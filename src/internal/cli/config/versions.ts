/** The version of a config file that is being served, and the taking up of the next. */
import * as Effect from "effect/Effect"
import type { SetupError } from "../../../Errors.ts"
import { Server } from "../../../Server.ts"
import { canonical, quote } from "../../base/json.ts"
import { warn } from "../../base/options.ts"
import { Delays } from "../../features/gateway/delays.ts"
import { mountsOf } from "../../features/gateway/mounts.ts"
import type { Catalog } from "../../server/catalog/catalog.ts"
import type { Source } from "../../server/catalog/source.ts"
import { accessBy, type Decide, strictest } from "../../features/roles/roles.ts"
import type { Files } from "../reload.ts"
import { swap } from "../watch/swap.ts"
import { Document } from "./document.ts"
import { signOfCut } from "./halfSaved.ts"
import type { ItemMaker, Items } from "./items.ts"
import { FileKeys } from "./keys.ts"
import { type Config, configIn } from "./read.ts"

/** A file that adds or removes one of these is not taken up at all, since the rest of it would be served without that guard. */
const guards = ["auth", "roles", "audit", "pins"]
const readOnce = "audit pins admin limits redis stateKeys publicUrl toolSearch auth.jwt auth.login".split(" ")

/** How long requests wait while servers are exchanged. */
const pauseMillis = 10_000

/** One of our own keys, as a text to compare. */
const textOf = ({ own, document }: Config, key: string): string | undefined => {
  const { present, value } = document.root.at(key.split("."))
  return own !== undefined && present ? canonical(value) : undefined
}

const differ = (one: Config, other: Config, key: string): boolean => textOf(one, key) !== textOf(other, key)

const takesKeys = (config: Config): boolean =>
  (textOf(config, "auth.keys") ?? textOf(config, "auth.keyFile")) !== undefined

const prefixesOf = ({ upstreams, apis }: Config): ReadonlyMap<string, string> =>
  new Map([...upstreams, ...apis.map(({ options }) => options)].map(({ name, prefix = "" }) => [name!, prefix]))

const rolesOf = ({ own }: Config): Decide | undefined => own?.roles && accessBy(own.roles)

/**
 * The sources to close, and those to open. Of two mounts with one URI or name, the one that was opened first has it. So a mount
 * that may share one is opened again, with the same processes, if it would otherwise come before one that the file has above it.
 */
const changesBetween = (
  last: Items,
  next: Items,
  catalog: Catalog
): readonly [gone: Array<Source>, added: Array<Source>] => {
  const mounts = [...(mountsOf(catalog)?.all ?? [])]
  const staying = new Set<Source>()
  let earliest = 0
  for (const [key, source] of next) {
    const at = mounts.findIndex(({ settings }) => settings.name === source.name)
    const mayShare = at !== -1 && (mounts[at]!.hasResources !== false || mounts[at]!.settings.prefix === "")
    if (!last.has(key) || (mayShare && at < earliest)) earliest = Infinity
    else staying.add(source)
    if (mayShare) earliest = Math.max(earliest, at)
  }
  const others = (items: Items): Array<Source> => [...items.values()].filter((source) => !staying.has(source))
  return [others(last), others(next)]
}

/** Requests wait meanwhile, so that none misses a server that is only being replaced. */
const reloading = <A, E>(catalog: Catalog, work: Effect.Effect<A, E>): Effect.Effect<A, E | SetupError> =>
  Effect.suspend(() => {
    const delays = new Delays()
    const hooks = { gateFor: delays.gateFor.bind(delays), readyFor: delays.over.bind(delays) }
    const pause: Source = {
      _tag: "Source",
      name: "A reload",
      offers: [],
      changes: false,
      open: () => Effect.succeed(hooks)
    }
    // A request that waits for a server which is replaced meanwhile has to wait for the new one.
    const end = Effect.andThen(
      Effect.sync(() => mountsOf(catalog)?.delays.renew()),
      Effect.sync(delays.begin(pauseMillis, () => true))
    )
    const resume = Effect.andThen(Effect.ignore(catalog.registry.remove(pause)), end)
    return Effect.uninterruptible(catalog.reload(Effect.ensuring(Effect.andThen(catalog.add(pause), work), resume)))
  })

export interface Origin {
  readonly files: Files
  /** The roots at which this proxy listens. */
  readonly urls: ReadonlyArray<string>
  readonly itemsOf: ItemMaker
}

export class Versions {
  /** The last good version. */
  config: Config
  items: Items
  decide: Decide | undefined
  readonly keys: FileKeys
  readonly #first: Config
  readonly #origin: Origin
  /** Whether a version that was not taken up has taken something from a role. */
  #isNarrowed = false

  constructor(config: Config, items: Items, origin: Origin) {
    this.config = this.#first = config
    this.items = items
    this.decide = rolesOf(config)
    this.keys = new FileKeys(config, origin.files)
    this.#origin = origin
  }

  /** Says if anything has changed. `isAsked` says that no save is under way. */
  reload(isAsked: boolean): Effect.Effect<boolean, unknown, Server> {
    return Effect.gen({ self: this }, function* () {
      const { catalog } = (yield* Server).core
      const last = this.config
      const next = this.#read(isAsked, catalog)
      const putKeys = this.keys.prepare(next, !isAsked)
      const items = yield* Effect.promise(() => this.#origin.itemsOf(next, this.items))
      const [gone, added] = changesBetween(this.items, items, catalog)
      const hasOtherItems = gone.length + added.length > 0
      const hasOtherRoles = this.#isNarrowed || differ(last, next, "roles")
      const takeUp = Effect.sync(() => {
        Object.assign(this, { config: next, items })
        this.#isNarrowed = false
        if (hasOtherRoles) this.#decideBy(rolesOf(next), catalog)
        return putKeys()
      })
      const exchange = swap(catalog, { items: gone, services: undefined }, { items: added, services: undefined })
      const hasOtherKeys = yield* hasOtherItems ? reloading(catalog, Effect.andThen(exchange, takeUp)) : takeUp

      const ignored = readOnce.filter((key) => differ(this.#first, next, key))
      if (takesKeys(next) && !takesKeys(this.#first)) ignored.push("auth.keys")
      const warnings = next.warnings.filter((warning) => !last.warnings.includes(warning))
      const [before, now] = [last, next].map(prefixesOf)
      for (const [name, prefix] of now!)
        if ((before!.get(name) ?? prefix) !== prefix)
          warnings.push(`The tools of ${quote(name)} have new names, since its prefix is now ${quote(prefix)}`)
      if (ignored.length > 0) warnings.push(`A change to ${ignored.join(" or ")} needs a restart`)
      yield* Effect.forEach(warnings, warn, { discard: true })
      return hasOtherItems || hasOtherRoles || hasOtherKeys
    })
  }

  /** Throws unless the file may be taken up. The keys that it lacks are revoked even so. */
  #read(isAsked: boolean, catalog: Catalog): Config {
    const [last, { files, urls }] = [this.config, this.#origin]
    let document: Document | undefined
    try {
      document = new Document(files.note(last.document.file))
    } finally {
      this.keys.narrow(document)
    }
    const next = configIn(document, process.env, urls)
    const guard = guards.find((key) => (textOf(last, key) === undefined) !== (textOf(next, key) === undefined))
    if (guard !== undefined)
      throw new Error(`to ${textOf(last, guard) === undefined ? "add" : "remove"} ${guard}, restart the proxy`)
    const sign = isAsked ? undefined : signOfCut(last.document, document)
    if (sign === undefined) return next
    // It may also be whole, so what it takes away from a role is taken away.
    if (differ(last, next, "roles")) {
      this.#isNarrowed = true
      this.#decideBy(strictest(rolesOf(last)!, rolesOf(next)!), catalog)
    }
    throw new Error(`it may be half-saved, since ${sign}. If it is whole, send SIGHUP, or end it with the line ...`)
  }

  #decideBy(decide: Decide | undefined, catalog: Catalog): void {
    this.decide = decide
    if (decide !== undefined) for (const subscriber of catalog.hub.subscribers) subscriber.review()
  }
}
