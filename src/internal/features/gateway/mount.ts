/** One upstream in one server: its instances, and the entries that stand for their lists. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { Call } from "../../../Call.ts"
import { InsufficientScope, type SetupError } from "../../../Errors.ts"
import type { Gate } from "../../limits/gate.ts"
import { isObject, type JsonObject } from "../../base/json.ts"
import type { RequestPort } from "../../server/call/request.ts"
import { collectionNames, type View, type Viewer } from "../../server/catalog/collection.ts"
import type { Entry } from "../../server/catalog/entry.ts"
import type { Changed } from "../../server/catalog/hub.ts"
import type { TemplateEntry } from "../../server/catalog/resources.ts"
import type { Place } from "../../server/catalog/source.ts"
import type { Route, Sender } from "../../dispatch/contract.ts"
import { ForwardedResult } from "../../protocol/forwarded.ts"
import type { InputBound } from "../../protocol/frameLimits.ts"
import type { Request } from "../../protocol/messages.ts"
import { lacksScopes } from "../../server/methods/tools.ts"
import { providersOf } from "../skills/providers.ts"
import { isGreeting, needsLists } from "./concerns.ts"
import type { Exclusion } from "./exclusions.ts"
import { relayedIn } from "./extensions.ts"
import { forward } from "./forward.ts"
import { Instance, type Keeper } from "./instance.ts"
import { Instances } from "./instances.ts"
import { Items, type Shelf, type Upstream } from "./items.ts"
import type { LinkOptions, Live } from "./link.ts"
import type { Definitions } from "./lists.ts"
import { UpstreamLog } from "./log.ts"
import { type Mounted, type Mounts, mountsOf } from "./mounts.ts"
import { NamedUris } from "./named.ts"
import type { Use } from "./pool.ts"
import type { Settings } from "./settings.ts"
import { UpstreamSkills } from "./skills.ts"
import { emptyView, reserving } from "./view.ts"

/** Keeps the calls of one upstream to a portion of every shared limit, so that one which hangs leaves room for the rest. */
const portioner = (isNeeded: () => boolean): NonNullable<Route["narrow"]> => {
  const portions = new WeakMap<Gate, Gate | undefined>()
  const portionOf = (gate: Gate): Gate | ReadonlyArray<never> => {
    if (!portions.has(gate)) portions.set(gate, gate.portion())
    return portions.get(gate) ?? []
  }
  // The portions come first, so that a call which has to wait stands in front of no other upstream's.
  return (shared) => (isNeeded() ? [...shared.flatMap(portionOf), ...shared] : shared)
}

/** How long after the start a handshake waits for the upstream's instructions. */
const greetingMillis = 3000

/** The handlers of a mount's items run for requests alone, never as tasks. */
const currentPort = Call as unknown as Effect.Effect<RequestPort>

const onlyIn = (shelf: Shelf | undefined, other: Shelf | undefined): ReadonlyArray<Changed> =>
  collectionNames.flatMap((name) =>
    [...(shelf?.[name].values() ?? [])]
      .filter((entry: Entry) => other?.[name].get(entry.key) !== entry)
      .map((entry) => [name, entry] as const)
  )

export class Mount implements Mounted, Upstream, Keeper {
  readonly settings: Settings
  readonly narrow: Upstream["narrow"]
  readonly named: NamedUris
  readonly viewer: Effect.Effect<Viewer> = Effect.map(currentPort, ({ context }) => context)
  hasResources: boolean | undefined
  instructions: string | undefined
  extensions: Mounted["extensions"] = {}
  readonly #mounts: Mounts
  readonly #log: UpstreamLog
  readonly #items: Items
  readonly #upstream: Pick<LinkOptions, "target" | "spawn">
  #instances!: Instances
  #lastResort: TemplateEntry | undefined
  /** What has been logged of the items that are left out, so that a new list does not say it all again. */
  #objections = new Set<string>()
  /** True while no client can have had a list without this upstream's items, so that none need hear of a change. */
  #unseen = false
  /** False until each pattern of `exclude` that guards it has matched. */
  #isServed: boolean
  #stopGreeting: (() => void) | undefined

  constructor(settings: Settings, place: Place, upstream: Pick<LinkOptions, "target" | "spawn">) {
    const mounts = mountsOf(place.catalog)
    this.settings = settings
    this.narrow = portioner(() => mounts.servesOthers)
    this.named = new NamedUris(mounts.core.memory, settings.isolation === "caller")
    this.#mounts = mounts
    this.#upstream = upstream
    this.#log = new UpstreamLog(mounts.core, settings.name)
    this.#items = new Items(this, place, mounts.core.catalog.settings.largest.maxOutputBytes, mounts.nextOrder())
    this.#isServed = this.#slip === undefined
  }

  /** Starts the upstream, and does not wait for it. */
  get open(): Effect.Effect<void, SetupError, Scope.Scope> {
    const { core, all, delays } = this.#mounts
    return Effect.gen({ self: this }, function* () {
      this.#lastResort = yield* this.#items.lastResort
      const run = Effect.runForkWith(yield* Effect.context<never>())
      const scope = yield* Scope.fork(yield* Effect.scope, "parallel")
      const { roots } = this.settings
      const { memory } = core
      const options = { ...this.#upstream, core, log: this.#log, relaysRoots: roots }
      const instances = (this.#instances = new Instances({
        settings: this.settings,
        log: this.#log,
        memory,
        make: (isOwn, holder, model) =>
          new Instance(
            this,
            { ...options, budget: { memory, holder }, hasRoots: roots && (isOwn || core.hasOneClient) },
            model
          ),
        fork: (effect) => Fiber.runIn(run(effect), scope),
        onStop: (instance) => this.#announce(instance, instance.shelf, this.model.shelf)
      }))
      this.#stopGreeting = delays.begin(greetingMillis, isGreeting)
      this.#unseen = core.catalog.serving === 0
      all.add(this)
      instances.start()
      yield* providersOf(core.catalog).add(new UpstreamSkills(this, this.#mounts, this.#log))
      yield* Scope.addFinalizer(scope, instances.pool.close)
      yield* Effect.addFinalizer(() =>
        Effect.sync(() => {
          all.delete(this)
          this.named.close()
          this.#stopGreeting?.()
          for (const instance of instances.all) this.#announce(instance, instance.shelf, undefined)
          this.#isServed = false
        })
      )
    })
  }

  get model(): Instance {
    return this.#instances.model
  }

  get usualShelf(): Shelf | undefined {
    return this.model.shelf
  }

  get lastResort(): TemplateEntry | undefined {
    return this.#isServed && this.hasResources === true ? this.#lastResort : undefined
  }

  get reserved(): View {
    return this.usualShelf === undefined ? emptyView : reserving(this.usualShelf)
  }

  shelfFor(viewer: Viewer): Shelf | undefined {
    return this.#isServed ? this.#instances.of(viewer)?.shelf : undefined
  }

  relay(names: JsonObject): Effect.Effect<JsonObject, unknown> {
    return Effect.flatMap(currentPort, (port) => this.#relay(port, names))
  }

  forward(names: JsonObject): Effect.Effect<ForwardedResult, unknown> {
    return Effect.flatMap(currentPort, (port) =>
      Effect.map(this.#relay(port, names), (result) => {
        this.named.learn(port.context.sender, result)
        const isPersonal = result.cacheScope === "public" && this.#differsByCaller
        return new ForwardedResult(isPersonal ? { ...result, cacheScope: "private" } : result)
      })
    )
  }

  changes(uri: string): Stream.Stream<unknown, unknown> {
    const watching = Effect.gen({ self: this }, function* () {
      const port = yield* currentPort
      const { link } = yield* Effect.acquireRelease(this.#permitted(port) ?? this.#use(port), ({ release }) =>
        Effect.sync(release)
      )
      return link.subscriptions.watch(uri, this.#mounts.core.memory.lease(port.caller))
    })
    return Stream.unwrap(Effect.orElseSucceed(watching, () => Stream.empty))
  }

  expect(viewer: Viewer): void {
    const { method } = viewer.request
    this.#instances.expect(viewer.sender)
    if (method.endsWith("/list")) this.#instances.of(viewer)?.lists.wanted(method.split("/")[0]!)
  }

  /** A name that only some callers have must look like an unknown one to the others. */
  boundOf(collection: "tools" | "prompts", name: string): InputBound | undefined {
    if (!this.#isServed || this.settings.policy.limits === undefined) return undefined
    const usual = this.usualShelf?.[collection].get(name)
    const entry = usual ?? this.#instances.all.map(({ shelf }) => shelf?.[collection].get(name)).find(Boolean)
    const mayBeHidden = usual === undefined || usual.visible !== undefined
    return entry?.limits && { maxInputBytes: entry.limits.maxInputBytes, mayBeHidden }
  }

  excuseFor(name: string): string | undefined {
    const { prefix, policy } = this.settings
    if (policy.visible !== undefined || !name.startsWith(prefix)) return undefined
    if (this.hasResources === undefined) return "is not available"
    return this.#slip && `is not served, since ${this.#slip.problem}`
  }

  rootsChanged(peer: unknown): void {
    for (const { link } of this.#instances.all) link.rootsChanged(peer)
  }

  sessionEnded(id: string): void {
    this.#instances.pool.stop(id)
  }

  shelve(instance: Instance, definitions: Definitions): Effect.Effect<void> {
    return Effect.suspend(() => {
      const before = instance.shelf
      const earlier = [before, this.model.shelf].filter((shelf) => shelf !== undefined)
      return Effect.flatMap(this.#items.shelfOf(definitions, earlier), (shelf) => {
        instance.shelf = shelf
        this.#announce(instance, before, shelf)
        if (instance !== this.model) return Effect.void
        this.#judge(instance.lists.areIn)
        return shelf === before ? Effect.void : this.#mounts.review(this.#unseen)
      })
    })
  }

  review(taken: ReadonlyArray<string>, isUnseen: boolean): void {
    const objections = new Set([...taken, ...(this.usualShelf?.objections.map(({ message }) => message) ?? [])])
    for (const message of objections) {
      if (!this.#objections.has(message)) this.#log.said(() => `has an item that is left out: ${message}`)
    }
    this.#objections = objections
    if (this.#isServed || this.#slip !== undefined) return
    this.#isServed = true
    if (!isUnseen) this.#announce(this.model, undefined, this.usualShelf)
  }

  delay(instance: Instance, millis: number, onEnd?: () => void): () => void {
    const [mounts, isFirst] = [this.#mounts, instance.shelf === undefined]
    const concerns = (request: Request, sender: Sender): boolean => {
      const viewer = { request, sender }
      if (this.#instances.of(viewer) !== instance) return false
      // A pattern that matches in these lists may let another upstream be served.
      const prefix = this.settings.rules.every(({ exclusion }) => exclusion.hasMatched) ? this.settings.prefix : ""
      // A later mount's name is not served before it is known that this one does not have it too.
      return needsLists(isFirst ? mounts.aheadOf(this, viewer) : mounts.seenBy(viewer), prefix, request)
    }
    return mounts.delays.begin(millis, concerns, onEnd)
  }

  /** Instructions go to every client, so a mount that some may not see has none. */
  connected(instance: Instance, { server: { capabilities, instructions } }: Live): void {
    if (instance !== this.model) return
    const { prefix, policy } = this.settings
    const heading = prefix === "" ? "" : `For the tools and prompts whose names begin with ${prefix}:\n`
    this.hasResources = isObject(capabilities.resources)
    this.extensions = relayedIn(capabilities)
    this.instructions = instructions && policy.visible === undefined ? heading + instructions : undefined
    this.#stopGreeting?.()
  }

  started(instance: Instance): void {
    if (instance !== this.model || !this.#mounts.all.has(this)) return
    this.#unseen = false
    this.#stopGreeting?.()
    if (instance.shelf === undefined) this.#judge(true)
  }

  listChanged(instance: Instance, name: string): void {
    const followers = instance === this.model ? this.#instances.all.filter((each) => each.followsModel) : []
    for (const { lists } of [instance, ...followers]) lists.changed(name)
  }

  get #slip(): Exclusion | undefined {
    return this.settings.rules.find(({ guards, exclusion }) => guards && !exclusion.hasMatched)?.exclusion
  }

  /** Whether some callers would get another result, or none. */
  get #differsByCaller(): boolean {
    return this.#instances.hasSeparateCallers || (this.settings.policy.scopes?.length ?? 0) > 0
  }

  #relay(port: RequestPort, names: JsonObject): Effect.Effect<JsonObject, unknown> {
    return this.#permitted(port) ?? forward(this.#mounts, this.#use(port), port, names)
  }

  #use({ context }: RequestPort): Effect.Effect<Use, unknown> {
    return this.#instances.use(context)
  }

  /** Only a tool can have scopes of its own, and those of a mount are meant for all that it serves. */
  #permitted({ context }: RequestPort): Effect.Effect<never, InsufficientScope> | undefined {
    const { scopes = [] } = this.settings.policy
    return lacksScopes(scopes, context.sender) ? Effect.fail(new InsufficientScope({ scopes })) : undefined
  }

  /** Tells the clients whose lists come from `instance`. */
  #announce(instance: Instance, before: Shelf | undefined, after: Shelf | undefined): void {
    if (before === after || !this.#isServed || (this.#unseen && instance === this.model)) return
    const changes = [...onlyIn(before, after), ...onlyIn(after, before)]
    this.#mounts.core.catalog.hub.announce(changes, (viewer) => this.#instances.of(viewer) === instance)
  }

  #judge(isFinal: boolean): void {
    for (const rule of this.settings.rules) rule.exclusion.judge(rule, this.usualShelf?.listed, isFinal, this.#log)
  }
}
