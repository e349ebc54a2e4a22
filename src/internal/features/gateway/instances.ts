/** Which instance of an upstream serves which caller. */
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { InvalidParams, Overloaded } from "../../../Errors.ts"
import type { Viewer } from "../../server/catalog/collection.ts"
import type { Sender } from "../../dispatch/contract.ts"
import type { Holder, Pool } from "../../limits/pool.ts"
import type { Instance } from "./instance.ts"
import type { UpstreamLog } from "./log.ts"
import { callerPeer, peerOf } from "./peers.ts"
import { OwnInstances, type Use } from "./pool.ts"
import type { Settings } from "./settings.ts"

export interface InstancesOptions {
  readonly settings: Settings
  readonly log: UpstreamLog
  readonly memory: Pool
  /** `isOwn` says that it is for one caller alone. `holder` pays for what belongs to none of its calls. */
  readonly make: (isOwn: boolean, holder: Holder, model?: Instance) => Instance
  /** Runs an instance until the mount closes. */
  readonly fork: (run: Effect.Effect<never>) => Fiber.Fiber<never>
  /** Called before a caller's instance is taken from it. */
  readonly onStop: (instance: Instance) => void
}

const nothing = (): void => {}

export class Instances {
  readonly pool: OwnInstances
  /** Whether a request has come from a caller who gets an instance of its own. */
  hasSeparateCallers = false
  readonly #options: InstancesOptions
  /** The holder for the instances that are no caller's own. */
  readonly #holder: Holder
  /** It takes no calls, so its lists show nothing of any caller. They serve those who have no instance yet. */
  #untouched: Instance | undefined
  /** For the callers who are not kept apart. */
  #shared: Instance | undefined

  constructor(options: InstancesOptions) {
    this.#options = options
    this.#holder = `the upstream ${options.settings.name}`
    this.pool = new OwnInstances(
      options.settings,
      options.log,
      options.memory,
      (holder) => options.make(true, holder, this.model),
      options.onStop,
      options.fork
    )
  }

  get model(): Instance {
    return (this.#untouched ?? this.#shared)!
  }

  get all(): ReadonlyArray<Instance> {
    return [...this.pool.instances, this.#untouched, this.#shared].filter((instance) => instance !== undefined)
  }

  start(): void {
    this.#untouched = this.#options.make(this.#options.settings.isolation === "caller", this.#holder)
    this.#options.fork(this.#untouched.run)
  }

  /** Called for each request before it is routed. */
  expect(sender: Sender): void {
    if (!this.#isSeparate(sender)) return
    this.hasSeparateCallers = true
    if (this.#untouched === undefined) this.start()
  }

  /** The instance whose lists a request gets. */
  of(viewer: Viewer): Instance | undefined {
    return (this.#isSeparate(viewer.sender) ? this.pool.find(viewer) : this.#shared) ?? this.#untouched
  }

  use(viewer: Viewer): Effect.Effect<Use, InvalidParams | Overloaded> {
    return Effect.suspend(() => {
      const { sender } = viewer
      this.expect(sender)
      if (this.#isSeparate(sender)) return this.pool.use(viewer)
      const { link } = this.#shared ?? this.#share()
      link.usedBy(sender.caller === undefined ? (peerOf(sender) ?? {}) : callerPeer(sender.caller))
      return Effect.succeed({ link, release: nothing })
    })
  }

  #isSeparate({ caller }: Sender): boolean {
    const { isolation } = this.#options.settings
    return isolation === "caller" || (isolation === undefined && caller !== undefined)
  }

  /** While nobody else needs the untouched instance, it becomes the shared one, so most servers run only one. */
  #share(): Instance {
    const { model } = this
    if (this.hasSeparateCallers) {
      this.#shared = this.#options.make(false, this.#holder, model)
      this.#options.fork(this.#shared.run)
      return this.#shared
    }
    this.#untouched = undefined
    return (this.#shared = model)
  }
}
