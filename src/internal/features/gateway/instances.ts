/** Which instance of an upstream serves which caller. They may outlive a mount, and serve the one that replaces it. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import type { InvalidParams, Overloaded } from "../../../Errors.ts"
import { canonical } from "../../base/json.ts"
import { digest } from "../../base/platform.ts"
import type { Budget } from "../../client/connection.ts"
import type { Spawn } from "../../client/target.ts"
import { connectionsIn, disconnectListeners, tokensIn } from "../../server/call/accounts.ts"
import type { Viewer } from "../../server/catalog/collection.ts"
import type { Sender } from "../../dispatch/contract.ts"
import type { Holder } from "../../limits/pool.ts"
import type { ServerCore } from "../../server/core.ts"
import { Instance, type Keeper } from "./instance.ts"
import { UpstreamLog } from "./log.ts"
import { NamedUris } from "./named.ts"
import { holderOf, peerOf } from "./peers.ts"
import { OwnInstances, type Use } from "./pool.ts"
import { secretsOf } from "./secrets.ts"
import type { Settings } from "./settings.ts"
import type { Values } from "./target.ts"
import { Vitals } from "./vitals.ts"

export interface InstancesOptions {
  readonly core: ServerCore
  readonly settings: Settings
  readonly spawn: Spawn | undefined
  /** What the instances run with. */
  readonly services: Context.Context<never>
}

const nothing = (): void => {}

export class Instances {
  keeper: Keeper
  readonly log: UpstreamLog
  readonly vitals: Vitals
  readonly named: NamedUris
  readonly pool: OwnInstances
  /** Whether a request has come from a caller who gets an instance of its own. */
  hasSeparateCallers = false
  readonly #options: InstancesOptions
  readonly #scope = Scope.makeUnsafe("parallel")
  /** The holder for the instances that are no caller's own. */
  readonly #holder: Holder
  /**
   * It takes no calls, so its lists show nothing of any caller. They serve those who have no instance yet. Where the target
   * takes values from calls, it has none to start with, and never runs.
   */
  #untouched: Instance | undefined
  /** For the callers who are not kept apart. */
  #shared: Instance | undefined
  #sharedRun: Fiber.Fiber<never> | undefined
  /** For each HTTP request that has no caller and no session, the key of the instance whose lists it gets. */
  readonly #listedBy = new WeakMap<object, string>()

  constructor(keeper: Keeper, options: InstancesOptions) {
    const { core, settings } = options
    this.keeper = keeper
    this.#options = options
    this.#holder = `the upstream ${settings.name}`
    this.log = new UpstreamLog(core, settings.name)
    const secrets = secretsOf(settings.target)
    this.log.secrets.add(() => secrets)
    this.vitals = new Vitals(settings, this.log, () => this.all)
    this.log.onError = (text) => this.vitals.failed(text)
    this.named = new NamedUris(core.memory, settings.isolation === "caller")
    this.pool = new OwnInstances(
      settings,
      this.log,
      core.memory,
      (isOwn, holder) => this.#make(isOwn, holder, this.model),
      (instance) => this.keeper.stopped(instance),
      (run) => this.#fork(run),
      () => Object.values(this.model.lists.definitions).flat().length
    )
  }

  get model(): Instance {
    return (this.#untouched ?? this.#shared)!
  }

  get all(): ReadonlyArray<Instance> {
    return [...this.pool.instances, this.#untouched, this.#shared].filter((instance) => instance !== undefined)
  }

  start(): void {
    const { isolation, values } = this.#options.settings
    this.#options.core.upstreams.add(this.vitals)
    this.#untouched = this.#make(isolation === "caller", this.#holder)
    if (values === undefined) this.#fork(this.#untouched.run)
    else disconnectListeners(this.#options.core).add(this.#onDisconnect)
  }

  /** Stops them all at once, and waits for those that have no calls to finish. */
  get close(): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.named.close()
      this.#options.core.upstreams.delete(this.vitals)
      disconnectListeners(this.#options.core).delete(this.#onDisconnect)
      return Effect.all([this.pool.close, Scope.close(this.#scope, Exit.void)], { concurrency: 2, discard: true })
    })
  }

  /** Called for each request before it is routed. */
  expect(sender: Sender): void {
    if (!this.#isSeparate(sender)) return
    this.hasSeparateCallers = true
    if (this.#untouched === undefined) this.start()
  }

  /** The instance whose lists a request gets. */
  of(viewer: Viewer): Instance | undefined {
    const { sender } = viewer
    if (!this.#isSeparate(sender)) return this.#shared ?? this.#untouched
    return this.pool.find(viewer, sender.headers && this.#listedBy.get(sender.headers)) ?? this.#untouched
  }

  /** `values` are those that the target's function has given for this request. */
  use(viewer: Viewer, values: Values | undefined): Effect.Effect<Use, InvalidParams | Overloaded> {
    return Effect.suspend(() => {
      const { sender, request } = viewer
      this.expect(sender)
      this.pool.usesAccounts ||= tokensIn(values) !== undefined
      if (!this.#isSeparate(sender)) {
        const instance = this.#shared ?? this.#share()
        instance.link.usedBy(holderOf(sender) ?? {})
        return Effect.succeed({ instance, release: nothing })
      }
      if (this.goesByHeaders(sender)) return this.#useByHeaders(viewer, values!)
      // A known caller may come with several clients, but a session is one.
      if (sender.caller !== undefined) return this.pool.use(viewer)
      return Effect.map(this.pool.use(viewer), (use) => (use.instance.link.introduce(request.peer.can), use))
    })
  }

  /** Whether one connection carries the calls of several callers, whatever their headers. */
  get areShared(): boolean {
    const { core, settings } = this.#options
    return settings.isolation === "shared" && !core.hasOneClient
  }

  /** Whether a request shares a connection with just those whose function gives the same headers. */
  goesByHeaders(sender: Sender): boolean {
    const { isolation, values } = this.#options.settings
    return isolation === undefined && values !== undefined && peerOf(sender) === undefined
  }

  /** Stops the instance of a caller whose account cannot be used. */
  stopFor(viewer: Viewer): void {
    if (this.#isSeparate(viewer.sender)) this.pool.stopFor(viewer)
    else this.#stopShared()
  }

  /** What was started with a token must not go on once its user has disconnected. */
  readonly #onDisconnect = (connection: string): void => {
    this.pool.stopWith(connection)
    if (connectionsIn(this.#shared?.link.values).includes(connection)) this.#stopShared()
  }

  /** With an account, it is that of the one user of a server on stdio. */
  #stopShared(): void {
    if (this.#shared === undefined) return
    this.keeper.stopped(this.#shared)
    this.#shared = undefined
    this.#sharedRun!.interruptUnsafe()
  }

  /** Its connection has these headers for good, so its lists and subscriptions show nothing that others would give. */
  #useByHeaders(viewer: Viewer, values: Values): Effect.Effect<Use, InvalidParams | Overloaded> {
    const key = `headers ${digest(canonical(values))}`
    const { headers } = viewer.sender
    if (headers !== undefined && !this.#listedBy.has(headers)) this.#listedBy.set(headers, key)
    return Effect.map(this.pool.use(viewer, key), (use) => {
      use.instance.link.usedBy({})
      return use
    })
  }

  #isSeparate(sender: Sender): boolean {
    const { isolation, target, values } = this.#options.settings
    if (isolation !== undefined) return isolation === "caller"
    // A server of the SDK is written for one session.
    return sender.caller !== undefined || values !== undefined || ("server" in target && peerOf(sender) !== undefined)
  }

  /** While nobody else needs the untouched instance, it becomes the shared one, so most servers run only one. */
  #share(): Instance {
    const { model } = this
    if (this.hasSeparateCallers || this.#options.settings.values !== undefined) {
      this.#shared = this.#make(false, this.#holder, model)
      this.#sharedRun = this.#fork(this.#shared.run)
      return this.#shared
    }
    this.#untouched = undefined
    return (this.#shared = model)
  }

  /** `isOwn` says that it is for one caller alone. `holder` pays for what belongs to none of its calls. */
  #make(isOwn: boolean, holder: Holder, model?: Instance): Instance {
    const { core, spawn, settings } = this.#options
    const { target, values, roots: relaysRoots, authorize } = settings
    const budget: Budget = { memory: core.memory, holder }
    const needsValues = values !== undefined
    const { log, vitals } = this
    const options = { core, spawn, target, needsValues, isOwn, relaysRoots, budget, authorize, log, vitals }
    return new Instance(this, options, needsValues ? undefined : model)
  }

  #fork(run: Effect.Effect<never>): Fiber.Fiber<never> {
    return Fiber.runIn(Effect.runForkWith(this.#options.services)(run), this.#scope)
  }
}
