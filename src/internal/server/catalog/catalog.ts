/** What one server offers, and the rules for changing it. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as References from "effect/References"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { Call } from "../../../Call.ts"
import { InvalidConfig, type SetupError } from "../../../Errors.ts"
import type { Limits } from "../../../Limits.ts"
import type { Registry } from "../../../Registry.ts"
import { HowToRaise, warn } from "../../base/options.ts"
import type { Account } from "../../store/cluster.ts"
import type { Consume } from "../../store/rateLimit.ts"
import type { Access } from "./access.ts"
import {
  bytesOf,
  type Capability,
  type Collection,
  type Collections,
  emptyCollections,
  listOf,
  type View,
  type Viewer
} from "./collection.ts"
import { addressOf, compileItem, duplicate } from "./compile.ts"
import { type Compiled, type Entry, pageBytes } from "./entry.ts"
import { Hub } from "./hub.ts"
import type { Item } from "./item.ts"
import { isSource, placeIn, type Registrar, type Source, type SourceHooks } from "./source.ts"
import type { Memory } from "../../limits/memory.ts"
import type { Lifetime } from "./lifetime.ts"
import { type ItemLimits, limitsOf } from "./limits.ts"

export interface CatalogSettings {
  readonly limits: Limits
  /** No item may have higher limits than these, since the transports have been sized for them. */
  readonly largest: ItemLimits
  readonly listChanged: boolean
  readonly access: Access<unknown> | undefined
  /** The server's options as they were given, for a source that reads those of a feature. */
  readonly options: object
  readonly memory: Memory
  readonly lifetime: Lifetime
  readonly limiter: Effect.Effect<Consume>
  /** Readies the server for an item that is about to be registered. */
  readonly prepareFor: (item: Item<unknown>) => Effect.Effect<void, SetupError>
}

export class Catalog implements Registrar {
  readonly collections: Collections = emptyCollections()
  readonly hub: Hub
  readonly settings: CatalogSettings
  /** The hooks of the sources that are open, in the order of their registration. */
  hooks: ReadonlyArray<SourceHooks> = []
  /** Whether clients are told when a list changes. */
  changes: boolean
  /** How many transports are serving. */
  serving = 0
  /** Set while sources are being replaced. A source that closes may leave in it what its successor could take over. */
  reloading: Scope.Scope | undefined
  /** All that has ever been offered. A capability is not taken back from a client that has been told of it. */
  readonly #offered = new Set<Capability>()
  readonly #sources = new Map<Source<unknown>, { scope: Scope.Closeable; services: Entry["services"] }>()
  readonly #hooksByScope = new Map<Scope.Scope, SourceHooks>()
  /** The lists whose length has been warned of, or needs no warning. */
  readonly #long = new Set<keyof Collections>()
  #registered = 0

  constructor(settings: CatalogSettings) {
    this.settings = settings
    this.hub = new Hub(this.collections, settings.memory)
    this.changes = settings.listChanged
  }

  /** A server that starts empty, or may change, is taken to be one for tools. */
  offers(capability: Capability): boolean {
    const offered = this.#offered
    if (offered.has(capability) || capability !== "tools") return offered.has(capability)
    return this.settings.listChanged || !(offered.has("resources") || offered.has("prompts"))
  }

  /** The entries that a request can reach. A request about one resource gives its `uri`, which decides who may serve it. */
  seenBy(viewer: Viewer, uri?: string): View {
    let view: View = this.collections
    if (this.hooks.length === 0) return view
    for (const hooks of this.hooks) view = hooks.view?.(view, viewer, uri) ?? view
    return view
  }

  /** The first answer that a source's hooks give. */
  fromSources<A>(ask: (hooks: SourceHooks) => A | undefined): A | undefined {
    for (const hooks of this.hooks) {
      const answer = ask(hooks)
      if (answer !== undefined) return answer
    }
    return undefined
  }

  /** What to add to the error for a tool or a prompt that is not known, or else nothing. */
  excuseFor(name: string, viewer: Viewer): string {
    const excuse = this.fromSources((hooks) => hooks.excuseFor?.(name, viewer))
    return excuse === undefined ? "" : `. ${excuse}`
  }

  notified(method: string, peer: unknown, account?: Account): void {
    for (const hooks of this.hooks) hooks.notified?.(method, peer, account)
  }

  sessionEnded(id: string): void {
    for (const hooks of this.hooks) hooks.sessionEnded?.(id)
  }

  add(item: Item<unknown>, services?: Context.Context<never>): Effect.Effect<void, SetupError> {
    return Effect.gen({ self: this }, function* () {
      yield* this.#mayChange()
      if (isSource(item)) return yield* this.#addSource(item, services)
      const [name, key] = yield* addressOf(item)
      const again = (): Effect.Effect<void, SetupError> =>
        this.collections[name].get(key)?.origin === item ? Effect.void : duplicate(item, key)
      if (this.collections[name].has(key)) return yield* again()
      const compiled = yield* this.compile(item)
      if (item.companion !== undefined) yield* this.add(item.companion, services)
      // From here on nothing suspends, so two registrations of one name cannot both pass.
      if (this.collections[name].has(key)) return yield* again()
      yield* this.hub.changed(name, this.put(name, compiled, services))
      yield* this.warnIfPaged(name)
    }).pipe(Effect.provideService(References.LogToStderr, true))
  }

  compile(item: Item<unknown>): Effect.Effect<Compiled<Entry>, SetupError> {
    return Effect.tap(compileItem(item, this.settings), () => this.settings.prepareFor(item))
  }

  /** Adds an entry, or puts it in the place of the one with its key. It tells nobody. */
  put(name: keyof Collections, compiled: Compiled<Entry>, services: Context.Context<never> | undefined): Entry {
    const collection: Collection<Entry> = this.collections[name]
    const entry = { ...compiled, order: collection.get(compiled.key)?.order ?? ++this.#registered, services }
    collection.put(entry)
    this.#offered.add(listOf(name))
    if ("complete" in entry && entry.complete !== undefined) this.#offered.add("completions")
    return entry
  }

  /** For an extension that keeps most of a list from clients, so that its length does no harm. */
  allowLong(name: keyof Collections): void {
    this.#long.add(name)
  }

  /** `entries` are those of the list, where it has more than the catalog's own. */
  warnIfPaged(name: keyof Collections, entries?: Iterable<Entry>): Effect.Effect<void> {
    const collection = this.collections[name]
    let room = pageBytes(this.settings.limits) + 1
    if (this.#long.has(name) || (entries === undefined && collection.bytes <= room)) return Effect.void
    const fitting = [...(entries ?? collection.values())].filter((entry) => (room -= bytesOf(entry)) >= 0)
    if (room >= 0) return Effect.void
    this.#long.add(name)
    return Effect.flatMap(HowToRaise, (howToRaise) =>
      warn(
        `Only the first ${fitting.length} ${name} fit one reply, so their list is sent in pages, and several hosts read only the ` +
          `first page. Serve fewer, shorten their descriptions, or raise the limit with ${howToRaise("maxMessageBytes")}`
      )
    )
  }

  /** Runs work that removes sources and adds those that replace them. */
  reload<A, E>(work: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.scopedWith((scope) => {
      this.reloading = scope
      return Effect.ensuring(
        work,
        Effect.sync(() => (this.reloading = undefined))
      )
    })
  }

  reopenSources(): Effect.Effect<void, SetupError> {
    return Effect.forEach([...this.#sources], ([source, { services }]) => this.#open(source, services), {
      discard: true
    })
  }

  get registry(): Registry["Service"] {
    return {
      register: (item) =>
        Effect.contextWith((context: Context.Context<never>) =>
          this.settings.lifetime.duringChange(
            this.add(item, Context.omit(Call, Scope.Scope, Tracer.ParentSpan)(context))
          )
        ),
      remove: (item) => Effect.andThen(this.#mayChange(), () => this.#remove(item)),
      updated: (uri, options) =>
        Effect.suspend(() => {
          const callers = options?.callers
          // In plain JavaScript, a lone name would be taken for a list of its letters.
          return this.hub.updated(uri, typeof callers === "string" ? [callers] : callers)
        })
    }
  }

  #remove(item: Item<unknown> | string): Effect.Effect<boolean, InvalidConfig> {
    return Effect.gen({ self: this }, function* () {
      if (isSource(item)) {
        const scope = this.#sources.get(item)?.scope
        this.#sources.delete(item)
        if (scope !== undefined) yield* Scope.close(scope, Exit.void)
        return scope !== undefined
      }
      const [name, key] = typeof item === "string" ? (["tools", item] as const) : yield* addressOf(item)
      const entry = this.collections[name].take(key)
      if (entry !== undefined) yield* this.hub.changed(name, entry)
      return entry !== undefined
    })
  }

  #addSource(source: Source<unknown>, services: Entry["services"]): Effect.Effect<void, SetupError> {
    if (this.#sources.has(source))
      return Effect.fail(new InvalidConfig({ field: source.name, problem: "is already registered" }))
    return Effect.onError(this.#open(source, services), () => Effect.sync(() => this.#sources.delete(source)))
  }

  #open(source: Source<unknown>, services: Entry["services"]): Effect.Effect<void, SetupError> {
    return Effect.gen({ self: this }, function* () {
      yield* limitsOf(source, this.settings)
      const scope = Scope.forkUnsafe(this.settings.lifetime.scope)
      const place = placeIn(this, this.settings.limits, services)
      this.#sources.set(source, { scope, services })
      yield* Scope.addFinalizer(scope, place.close)
      // A handler may be what registers the source, which must keep nothing of its request.
      const opening = Scope.provide(source.open(place), scope)
      const hooks = yield* Effect.andThen(
        this.settings.prepareFor(source),
        services ? Effect.setContext(opening, services) : opening
      ).pipe(Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause))))
      if (hooks) yield* this.#attach(hooks, scope)
      for (const capability of source.offers) this.#offered.add(capability)
      this.changes ||= source.changes
    })
  }

  #attach(hooks: SourceHooks, scope: Scope.Scope): Effect.Effect<void> {
    const collect = (): void => void (this.hooks = [...new Set(this.#hooksByScope.values())])
    this.#hooksByScope.set(scope, hooks)
    collect()
    return Scope.addFinalizer(
      scope,
      Effect.sync(() => {
        this.#hooksByScope.delete(scope)
        collect()
      })
    )
  }

  #mayChange(): Effect.Effect<void, InvalidConfig> {
    return Effect.suspend(() =>
      this.serving === 0 || this.settings.listChanged
        ? Effect.void
        : Effect.fail(
            new InvalidConfig({ field: "listChanged", problem: "must be true to change items while serving" })
          )
    )
  }
}
