/**
 * For a mount whose headers or variables come from calls. Its upstream can neither start nor list without them, so a request
 * that needs lists waits while it gets its values as a call would.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { Call } from "../../../Call.ts"
import { KiB } from "../../base/bounds.ts"
import { type Sender, tokenIn } from "../../dispatch/contract.ts"
import { logCause } from "../../dispatch/failure.ts"
import { memoryFull } from "../../limits/memory.ts"
import type { Request } from "../../protocol/messages.ts"
import { subscriberCall } from "../../server/call/request.ts"
import type { Viewer } from "../../server/catalog/collection.ts"
import { shownText } from "../../server/invoke.ts"
import { isGreeting, needsLists } from "./concerns.ts"
import type { Instances } from "./instances.ts"
import { startWaitMillis } from "./link.ts"
import type { Mounts } from "./mounts.ts"
import { holderOf, type Peer } from "./peers.ts"
import type { Use } from "./pool.ts"
import type { Values } from "./target.ts"

/** Its fibers and its call, besides the request. */
const preparationBytes = 16 * KiB

const isForOneItem = ({ method }: Request): boolean => !method.endsWith("/list")

export class Preparations {
  readonly #mounts: Mounts
  readonly #instances: Instances
  readonly #prefix: string
  readonly #values: Effect.Effect<Values | undefined, unknown>
  /** A caller has one at a time, which its other requests wait for too. */
  readonly #running = new Map<Peer, { refusal?: string }>()
  readonly #outcomes = new WeakMap<Request, { readonly refusal?: string }>()

  /** `values` gives nothing to a caller who may not see the mount. */
  constructor(
    mounts: Mounts,
    instances: Instances,
    prefix: string,
    values: Effect.Effect<Values | undefined, unknown>
  ) {
    this.#mounts = mounts
    this.#instances = instances
    this.#prefix = prefix
    this.#values = values
  }

  /** Why the request got no lists, if its client may know. */
  refusalOf(request: Request): string | undefined {
    return this.#outcomes.get(request)?.refusal
  }

  /** Called with each request, before it is routed. */
  expect(viewer: Viewer): void {
    const { request, sender } = viewer
    const { core, delays } = this.#mounts
    const needs = (one: Viewer): boolean => needsLists(this.#mounts.seenBy(one), this.#prefix, one.request)
    if (this.#outcomes.has(request) || !(isGreeting(request) ? core.hasOneClient : needs(viewer))) return
    const keyOf = (each: Sender): Peer => holderOf(each) ?? each.headers ?? this
    const key = keyOf(sender)
    const outcome = this.#running.get(key) ?? {}
    this.#outcomes.set(request, outcome)
    if (this.#running.has(key)) return
    const lease = core.memory.take(sender.caller, preparationBytes + 2 * request.frame.bytes)
    if (lease === undefined) return void (outcome.refusal = memoryFull().message)
    this.#running.set(key, outcome)
    const end = delays.begin(startWaitMillis, (request, sender) => keyOf(sender) === key && needs({ request, sender }))
    const finish = Effect.sync(() => {
      this.#running.delete(key)
      lease.release()
      end()
    })
    const services = Context.add(sender.services, Call, subscriberCall(core, request.peer, sender, request.method))
    const preparing = Effect.map(this.#prepare(viewer), (refusal) => refusal && (outcome.refusal = refusal))
    Effect.runForkWith(services)(Effect.ensuring(preparing, finish))
  }

  /** Gives the refusal, if there is one. */
  #prepare(viewer: Viewer): Effect.Effect<string | void> {
    const instances = this.#instances
    const supply = (values: Values): Effect.Effect<string | void> =>
      Effect.acquireUseRelease(
        instances.use(viewer, values),
        ({ instance }: Use) =>
          instance.listWith(values, instances.goesByHeaders(viewer.sender) && isForOneItem(viewer.request)),
        ({ release }) => Effect.sync(release)
      ).pipe(
        Effect.catch(({ _tag, message }) =>
          Effect.sync(() => (instances.log.fold(_tag, `is not listed for a caller: ${message}`), message))
        )
      )
    return Effect.matchCauseEffect(Effect.timeout(Effect.scoped(this.#values), startWaitMillis), {
      onSuccess: (values) => (values === undefined ? Effect.void : supply(values)),
      onFailure: (cause) => {
        const shown = shownText(cause)
        if (shown !== undefined) return Effect.succeed(shown)
        return logCause("The function of a mount failed", cause, tokenIn(viewer.sender.headers))
      }
    })
  }
}
