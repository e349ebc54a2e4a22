/** One upstream in one server: its instances, and the entries that stand for their lists. */
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { Call } from "../../../Call.ts"
import { InsufficientScope, type Overloaded, type SetupError, ToolError } from "../../../Errors.ts"
import type { Gate } from "../../limits/gate.ts"
import { arrayOrEmpty } from "../../base/arrays.ts"
import { isObject, type JsonObject, objectOrEmpty, quote } from "../../base/json.ts"
import { digest } from "../../base/platform.ts"
import type { Spawn } from "../../client/target.ts"
import { withTokens } from "../../server/call/accounts.ts"
import type { RequestPort } from "../../server/call/request.ts"
import { collectionNames, type Entries, type View, type Viewer } from "../../server/catalog/collection.ts"
import { isVisible, mayBeHidden } from "../../server/catalog/access.ts"
import { asItem, type Entry } from "../../server/catalog/entry.ts"
import type { Changed } from "../../server/catalog/hub.ts"
import type { TemplateEntry } from "../../server/catalog/resources.ts"
import type { Place } from "../../server/catalog/source.ts"
import type { Route, Sender } from "../../dispatch/contract.ts"
import { ForwardedResult } from "../../protocol/forwarded.ts"
import type { InputBound } from "../../protocol/frameLimits.ts"
import type { Request } from "../../protocol/messages.ts"
import { lacksScopes } from "../../server/methods/tools.ts"
import { readMoreName } from "../paging/page.ts"
import { providersOf } from "../skills/providers.ts"
import { taskIdKey } from "../tasks/spec.ts"
import { hasNextPage, withTaggedCursor } from "./aliases.ts"
import { connectorIn, connectorName, isGreeting, needsLists, reachOf } from "./concerns.ts"
import type { Exclusion } from "./exclusions.ts"
import { relayedIn } from "./extensions.ts"
import { forward } from "./forward.ts"
import { speakFor } from "./identity.ts"
import type { Instance, Keeper } from "./instance.ts"
import { Instances } from "./instances.ts"
import { Items, type Shelf, type Upstream } from "./items.ts"
import { type Live, startWaitMillis } from "./link.ts"
import type { Definitions } from "./lists.ts"
import { type Mounted, type Mounts, mountsOf } from "./mounts.ts"
import type { NamedUris } from "./named.ts"
import { holderOf } from "./peers.ts"
import { openPinFile } from "./pinFile.ts"
import { changeLogger, type Judge, Pins } from "./pins.ts"
import type { Use } from "./pool.ts"
import { Preparations } from "./preparing.ts"
import type { Settings } from "./settings.ts"
import { UpstreamSkills } from "./skills.ts"
import { invalid, type Values } from "./target.ts"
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

/** The tool that a task's notice ends by naming. It may have a prefix already, if the upstream is a gateway too. */
const waitTool = /(?<=For its result, call )[\w.-]{1,64}(?= with \{"taskId":"[^"]{1,256}"\}$)/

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
  readonly cursorTag: string
  readonly viewer: Effect.Effect<Viewer> = Effect.map(currentPort, ({ context }) => context)
  hasResources: boolean | undefined
  instructions: string | undefined
  extensions: Mounted["extensions"] = {}
  readonly #mounts: Mounts
  readonly #items: Items
  #preparations: Preparations | undefined
  /** By the name of its one tool, the shelf for those who have yet to connect each account. */
  readonly #connectors = new Map<string, Shelf>()
  #instances!: Instances
  #pins!: Judge
  /** What the upstream has last given as its instructions, and which instance has. */
  #instructed: readonly [Instance, string | undefined] | undefined
  #lastResort: TemplateEntry | undefined
  /** What has been logged of the items that are left out, so that a new list does not say it all again. */
  #objections = new Set<string>()
  #ownObjections: Shelf["objections"] = []
  /** True while no client can have had a list without this upstream's items, so that none need hear of a change. */
  #unseen = false
  /** False until each pattern of `exclude` that guards it has matched. */
  #isServed: boolean
  #stopGreeting: (() => void) | undefined

  constructor(settings: Settings, place: Place) {
    const mounts = mountsOf(place.catalog)
    this.settings = settings
    this.narrow = portioner(() => mounts.servesOthers)
    // Its place among the mounts is not the same on a node that has reloaded them, so that only tells twins apart.
    const twins = [...mounts.all].filter((other) => other.settings.name === settings.name).length
    this.cursorTag = `${digest(JSON.stringify([settings.name, settings.prefix, twins])).slice(0, 6)}~`
    this.#mounts = mounts
    this.#items = new Items(this, place, mounts.core.catalog.settings.largest.maxOutputBytes, mounts.nextOrder())
    this.#isServed = this.#slip === undefined
  }

  /** Starts the upstream, and does not wait for it. During a reload, it takes over the same one if that is running. */
  open(spawn: Spawn | undefined): Effect.Effect<void, SetupError, Scope.Scope> {
    const { core, all, delays, vacant } = this.#mounts
    const { settings } = this
    return Effect.gen({ self: this }, function* () {
      const isTwin = ({ settings: other }: Mounted): boolean =>
        other.name === settings.name && !(other.isNamed && settings.isNamed)
      if ((core.options.access ?? core.options.audit) !== undefined && [...all].some(isTwin))
        return yield* invalid(
          "name",
          `is needed, since access and audit would know two upstreams as ${quote(settings.name)}`
        )
      if (settings.account !== undefined && [...all].some((other) => other.settings.account === settings.account))
        return yield* invalid("name", `must differ for each upstream with oauth, and two have ${quote(settings.name)}`)
      if (
        settings.pins !== undefined &&
        [...all].some(({ settings: { name, pins } }) => pins && name === settings.name)
      )
        return yield* invalid("name", `must differ for each upstream with pins, and two have ${quote(settings.name)}`)
      const file =
        settings.pins === undefined ? undefined : yield* openPinFile(core, settings.pins, !settings.keepsPins)
      this.#lastResort = yield* this.#items.lastResort
      const services = yield* Effect.context<never>()
      const [running] = [...vacant].find(([, key]) => key === settings.upstreamKey) ?? []
      this.#instances = running ?? new Instances(this, { core, settings, spawn, services })
      this.#preparations =
        settings.values &&
        new Preparations({
          mounts: this.#mounts,
          instances: this.#instances,
          prefix: settings.prefix,
          isShown: Effect.flatMap(currentPort, (port) =>
            this.#permitted(port) ? Effect.succeed(false) : isVisible(this.#lastResort)
          ),
          values: asItem(this.#lastResort, settings.values),
          connectorOf: (account) => this.#connectorOf(account)
        })
      const { log } = this.#instances
      const pins = file && new Pins({ settings, file, log, judge: this.#judgeAnew })
      this.#pins = pins ?? changeLogger(settings, log)
      if (pins !== undefined) yield* file!.follow(pins)
      yield* Effect.addFinalizer(() => this.#close())
      if (running !== undefined) yield* this.#takeOver(running)
      else {
        const startsNow = settings.values === undefined
        if (startsNow || core.hasOneClient) this.#stopGreeting = delays.begin(greetingMillis, isGreeting)
        this.#unseen = startsNow && core.catalog.serving === 0
        all.add(this)
        this.#instances.start()
      }
      yield* providersOf(core.catalog).add(new UpstreamSkills(this, this.#mounts, this.#instances.log))
    })
  }

  #takeOver(instances: Instances): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      this.#mounts.vacant.delete(instances)
      instances.keeper = this
      for (const instance of instances.all) {
        if (instance.link.live !== undefined) this.connected(instance, instance.link.live)
        if (instance.shelf !== undefined) yield* instance.shelve
      }
      this.#mounts.all.add(this)
      yield* this.#mounts.review(false)
    })
  }

  get #judgeAnew(): Effect.Effect<void> {
    return Effect.suspend(() => {
      if (!this.#mounts.all.has(this)) return Effect.void
      if (this.#instructed !== undefined) this.#instruct(...this.#instructed)
      // The model goes first, so that the others can share its entries.
      const listed = [...new Set([this.model, ...this.#instances.all])].filter(({ shelf }) => shelf !== undefined)
      return Effect.forEach(listed, ({ shelve }) => shelve, { discard: true })
    })
  }

  #instruct(instance: Instance, text: string | undefined): void {
    const { prefix } = this.settings
    const heading = prefix === "" ? "" : `For the tools and prompts whose names begin with ${prefix}:\n`
    this.#instructed = [instance, text]
    this.instructions = this.#pins.allowsInstructions(instance, text) ? text && heading + text : undefined
  }

  #close(): Effect.Effect<void> {
    const { core, all, vacant } = this.#mounts
    const [instances, { upstreamKey }, { reloading }] = [this.#instances, this.settings, core.catalog]
    all.delete(this)
    this.#stopGreeting?.()
    for (const instance of instances.all) this.#announce(instance, instance.shelf, undefined)
    this.#isServed = false
    if (reloading === undefined || upstreamKey === undefined) return instances.close
    vacant.set(instances, upstreamKey)
    const retire = (): Effect.Effect<unknown> => {
      const { starting } = instances.pool
      if (starting === undefined) return instances.close
      const later = Effect.ensuring(Effect.timeoutOption(starting, startWaitMillis), instances.close)
      return Effect.forkIn(Effect.interruptible(later), core.catalog.settings.lifetime.scope, {
        startImmediately: true
      })
    }
    return Scope.addFinalizer(
      reloading,
      Effect.suspend(() => (vacant.delete(instances) ? retire() : Effect.void))
    )
  }

  get model(): Instance {
    return this.#instances.model
  }

  get named(): NamedUris {
    return this.#instances.named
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
    const shelf = this.#isServed ? this.#instances.of(viewer)?.shelf : undefined
    if (this.#connectors.size === 0) return shelf
    const needed = this.#preparations!.outcomeOf(viewer.request)?.connector
    // A model may call it once more after its user has connected.
    const called = connectorIn(viewer.request) ?? ""
    return needed ?? (shelf?.tools.get(called) === undefined ? this.#connectors.get(called) : undefined) ?? shelf
  }

  relay(names: JsonObject): Effect.Effect<JsonObject, unknown> {
    return Effect.flatMap(currentPort, (port) => this.#relay(port, names))
  }

  forward(names: JsonObject): Effect.Effect<ForwardedResult, unknown> {
    return Effect.flatMap(currentPort, (port) =>
      Effect.map(this.#relay(port, names), (given) => {
        const result = hasNextPage(given) ? this.#readableOn(given, port) : this.#awaitable(given, port)
        this.named.learn(port.context.sender, result)
        const isPersonal = result.cacheScope === "public" && this.#differsByCaller
        return new ForwardedResult(isPersonal ? { ...result, cacheScope: "private" } : result)
      })
    )
  }

  changes(uri: string): Stream.Stream<unknown, unknown> {
    const watching = Effect.gen({ self: this }, function* () {
      const port = yield* currentPort
      const given = this.settings.values && withTokens(this.settings.values, Effect.succeed, this.#instances.areShared)
      const values = yield* this.#permitted(port) ?? given ?? Effect.undefined
      const { instance } = yield* Effect.acquireRelease(this.#use(port, values), ({ release }) => Effect.sync(release))
      if (values !== undefined) instance.link.supply(values)
      const holder = holderOf(port.context.sender) ?? port
      return instance.link.subscriptions.watch(uri, holder, this.#mounts.core.memory.lease(port.caller))
    })
    return Stream.unwrap(Effect.orElseSucceed(watching, () => Stream.empty))
  }

  expect(viewer: Viewer): Overloaded | undefined {
    const { request, sender } = viewer
    const { method } = request
    this.#instances.expect(sender)
    if (this.#mounts.core.hasOneClient && method !== "ping") this.#introduce(this.#instances.of(viewer)!, request)
    if (this.#preparations !== undefined) this.#preparations.expect(viewer)
    else if (method.endsWith("/list") && !request.params.cursor)
      this.#instances.of(viewer)?.lists.wanted(method.split("/")[0]!)
    const overload = this.#preparations?.outcomeOf(request)?.overload
    if (overload === undefined || isGreeting(request)) return undefined
    return method.endsWith("/list") || !this.#mustBeDiscreet(viewer) ? overload : undefined
  }

  /** A name that only some callers have must look like an unknown one to the others. */
  boundOf(collection: "tools" | "prompts", name: string): InputBound | undefined {
    if (!this.#isServed || this.settings.policy.limits === undefined) return undefined
    const usual = this.usualShelf?.[collection].get(name)
    const entry = usual ?? this.#instances.all.map(({ shelf }) => shelf?.[collection].get(name)).find(Boolean)
    return entry?.limits && { maxInputBytes: entry.limits.maxInputBytes, mayBeHidden: !usual || mayBeHidden(usual) }
  }

  excuseFor(name: string, viewer: Viewer): string | undefined {
    if (!name.startsWith(this.settings.prefix) || this.#mustBeDiscreet(viewer)) return undefined
    const refusal = this.#preparations?.outcomeOf(viewer.request)?.refusal
    if (refusal !== undefined) return `is not available to you: ${refusal}`
    if (this.hasResources === undefined) return "is not available"
    const shelf = this.shelfFor(viewer)
    const entry = shelf?.[viewer.request.method === "tools/call" ? "tools" : "prompts"].get(name)
    if (entry !== undefined && shelf!.placeholders.has(entry))
      return "has changed it, so it is withheld until an operator accepts that"
    return this.#slip && `is not served, since ${this.#slip.problem}`
  }

  rootsChanged(peer: unknown): void {
    for (const { link } of this.#instances.all) link.rootsChanged(peer)
  }

  sessionEnded(id: string): void {
    this.#instances.pool.stop(id)
  }

  shelve(instance: Instance, definitions: Definitions): Effect.Effect<void> {
    return Effect.flatMap(this.#pins.withheldOf(instance, definitions), (withheld) => {
      const before = instance.shelf
      return Effect.flatMap(this.#items.shelfOf(definitions, [before, this.model.shelf], withheld), (shelf) => {
        instance.shelf = shelf
        this.#announce(instance, before, shelf)
        if (!this.#speaksForAll(instance)) return Effect.void
        this.#judge(shelf, instance.lists.areIn)
        if (shelf === before) return Effect.void
        this.#ownObjections = shelf.objections
        return this.#mounts.review(this.#unseen)
      })
    })
  }

  review(taken: ReadonlyArray<string>, isUnseen: boolean): void {
    const objections = new Set([...taken, ...this.#ownObjections.map(({ message }) => message)])
    for (const message of objections) {
      if (!this.#objections.has(message)) this.#instances.log.said(() => `has an item that is left out: ${message}`)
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

  connected(instance: Instance, { server: { info, capabilities, instructions } }: Live): void {
    if (!this.#speaksForAll(instance)) return
    const { core } = this.#mounts
    const { policy, isLone } = this.settings
    this.hasResources = isObject(capabilities.resources)
    this.extensions = relayedIn(capabilities)
    // These go to every client, so they come neither from a mount that some may not see, nor from one caller's instance.
    if (policy.visible === undefined && (instance === this.model || core.hasOneClient)) {
      this.#instruct(instance, instructions)
      if (isLone || !(core.options.name || this.#mounts.servesOthers)) speakFor(core, info)
    }
    // Under `access`, its lists decide who gets its instructions.
    if (core.options.access === undefined) this.#stopGreeting?.()
  }

  started(instance: Instance): void {
    if (!this.#speaksForAll(instance) || !this.#mounts.all.has(this)) return
    this.#unseen = false
    this.#stopGreeting?.()
    if (instance.shelf === undefined) this.#judge(undefined, true)
  }

  stopped(instance: Instance): void {
    this.#announce(instance, instance.shelf, this.model.shelf)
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

  /** Where the target takes values from calls, the model never runs, and all that is known comes from the others. */
  #speaksForAll(instance: Instance): boolean {
    return instance === this.model || this.settings.values !== undefined
  }

  /**
   * Whether to say why an item is missing could give away the mount, or a hidden item that may be taken for its own. A request for
   * such an item does not run the mount's function, and so would get another answer.
   */
  #mustBeDiscreet(viewer: Viewer): boolean {
    const { prefix, policy, values } = this.settings
    if (policy.visible !== undefined || this.#mounts.core.options.access !== undefined) return true
    if (values === undefined) return false
    const view = this.#mounts.seenBy(viewer)
    const { method } = viewer.request
    const reach = reachOf(prefix, viewer.request)
    const mayHide = (entries: Entries<Entry>, start = ""): boolean =>
      entries.dynamic > 0 && [...entries.values()].some((entry) => mayBeHidden(entry) && entry.key.startsWith(start))
    if (method === "tools/call") return mayHide(view.tools, reach)
    if (method === "prompts/get") return mayHide(view.prompts, reach)
    return mayHide(view.prompts, reach) || mayHide(view.resources) || mayHide(view.templates)
  }

  #introduce(instance: Instance, { peer }: Request): void {
    // It starts only now, so the waits that began with the server may be over.
    if (instance.link.awaitsClient) {
      this.#stopGreeting?.()
      this.#stopGreeting = this.#mounts.delays.begin(greetingMillis, isGreeting)
      instance.awaitStart()
    }
    instance.link.introduce(peer.can)
  }

  #connectorOf(account: string): Effect.Effect<Shelf | undefined> {
    const name = connectorName(account)
    if (this.#connectors.has(name)) return Effect.succeed(this.#connectors.get(name))
    const connecting = Effect.flatMap(
      Effect.flatMap(currentPort, ({ context }) => this.#preparations!.list(context)),
      (refusal) =>
        refusal
          ? Effect.fail(new ToolError({ message: `The upstream server is not available to you: ${refusal}` }))
          : Effect.succeed(`The account ${quote(account)} is connected. List the tools again to see what it offers.`)
    )
    return Effect.match(this.#items.connector(account, connecting), {
      onSuccess: (shelf) => (this.#connectors.set(name, shelf), shelf),
      onFailure: ({ message }) => {
        this.#instances.log.fold("connector", `cannot offer ${name}: ${message}`)
        return undefined
      }
    })
  }

  #relay(port: RequestPort, names: JsonObject): Effect.Effect<JsonObject, unknown> {
    const { values } = this.settings
    // A call that gets no process has failed too.
    const count = Effect.sync(() => this.#instances.vitals.calls.add(performance.now(), true))
    const send = (given?: Values, onRejected?: (challenge: string) => void): Effect.Effect<JsonObject, unknown> =>
      forward(
        this.#mounts.core,
        Effect.tapError(this.#use(port, given), () => count),
        port,
        names,
        given,
        onRejected
      )
    return (
      this.#permitted(port) ?? (values === undefined ? send() : withTokens(values, send, this.#instances.areShared))
    )
  }

  /** A page of a long result, with a cursor that leads back here if `read_more` is another's. */
  #readableOn(page: JsonObject, { context }: RequestPort): JsonObject {
    const reader = this.shelfFor(context)?.ownTools.get(readMoreName)
    const first = [...this.#mounts.seenBy(context).tools.values()].find(({ key }) => key === readMoreName)
    return reader === undefined || reader === first ? page : withTaggedCursor(page, this.cursorTag, reader.key)
  }

  /** A result, whose notice of an unfinished task, if it has one, names the tool to wait with as that is served here. */
  #awaitable(result: JsonObject, { context }: RequestPort): JsonObject {
    if (typeof objectOrEmpty(result._meta)[taskIdKey] !== "string") return result
    const served = (name: string): string => this.shelfFor(context)?.ownTools.get(name)?.key ?? name
    const content = arrayOrEmpty(result.content).map((block) =>
      isObject(block) && typeof block.text === "string"
        ? { ...block, text: block.text.replace(waitTool, served) }
        : block
    )
    return { ...result, content }
  }

  #use({ context }: RequestPort, values: Values | undefined): Effect.Effect<Use, unknown> {
    return this.#instances.use(context, values)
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

  #judge(shelf: Shelf | undefined, isFinal: boolean): void {
    for (const rule of this.settings.rules) rule.exclusion.judge(rule, shelf?.listed, isFinal, this.#instances.log)
  }
}
