/**
 * For a mount whose headers or variables come from calls. Its upstream can neither start nor list without them, so a request
 * that needs lists waits while it gets its values as a call would.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { Call } from "../../../Call.ts"
import type { Overloaded } from "../../../Errors.ts"
import { KiB } from "../../base/bounds.ts"
import { secretsOf } from "../../dispatch/contract.ts"
import { logCause, soleFailure } from "../../dispatch/failure.ts"
import { memoryFull } from "../../limits/memory.ts"
import { type Pool, reserving } from "../../limits/pool.ts"
import type { Request } from "../../protocol/messages.ts"
import { AccountError, blameAccount, NotConnected, tokensIn, withTokens } from "../../server/call/accounts.ts"
import { type RequestPort, subscriberCall } from "../../server/call/request.ts"
import type { Viewer } from "../../server/catalog/collection.ts"
import { shownText } from "../../server/invoke.ts"
import { isGreeting, needsLists, reachOf } from "./concerns.ts"
import type { Instance } from "./instance.ts"
import type { Instances } from "./instances.ts"
import type { Shelf } from "./items.ts"
import { startWaitMillis } from "./link.ts"
import type { Mounts } from "./mounts.ts"
import { type Peer, waiterOf } from "./peers.ts"
import type { Use } from "./pool.ts"
import type { Values } from "./target.ts"

/** Its fibers and its call, besides the request. */
export const preparationBytes: number = 24 * KiB

const isForOneItem = ({ method }: Request): boolean => !method.endsWith("/list")

interface Outcome {
  readonly began: number
  /** Present if there was no room to get them. */
  overload?: Overloaded | undefined
  /** Why the request got no lists, if its client may know. */
  refusal?: string | undefined
  /** What stands for the lists, if its caller has to connect an account first. */
  connector?: Shelf | undefined
}

export interface PreparationsOptions {
  readonly mounts: Mounts
  readonly instances: Instances
  readonly prefix: string
  /** False for a caller who may not see the mount. */
  readonly isShown: Effect.Effect<boolean, unknown>
  readonly values: Effect.Effect<Values, unknown>
  readonly connectorOf: (account: string) => Effect.Effect<Shelf | undefined>
}

export class Preparations {
  readonly #mounts: Mounts
  readonly #instances: Instances
  readonly #prefix: string
  readonly #isShown: PreparationsOptions["isShown"]
  readonly #values: PreparationsOptions["values"]
  readonly #connectorOf: PreparationsOptions["connectorOf"]
  readonly #places: Pool
  /** A caller has one at a time, which its other requests wait for too. */
  readonly #running = new Map<Peer, Outcome>()
  /** By frame, which a search shares with the list that it waits for. */
  readonly #outcomes = new WeakMap<Request["frame"], Outcome>()

  constructor({ mounts, instances, prefix, isShown, values, connectorOf }: PreparationsOptions) {
    this.#mounts = mounts
    this.#instances = instances
    this.#prefix = prefix
    this.#isShown = isShown
    this.#values = values
    this.#connectorOf = connectorOf
    this.#places = reserving(mounts.preparationsEach, { within: [mounts.preparations, 1] })
  }

  outcomeOf(request: Request): Readonly<Outcome> | undefined {
    return this.#outcomes.get(request.frame)
  }

  /** Called with each request, before it is routed. */
  expect(viewer: Viewer): void {
    const { request, sender } = viewer
    const { core, delays, all, preparationsEach } = this.#mounts
    const needs = (one: Viewer): boolean =>
      needsLists(this.#mounts.seenBy(one), reachOf(this.#prefix, one.request), one.request)
    if (this.#outcomes.has(request.frame) || !(isGreeting(request) ? core.hasOneClient : needs(viewer))) return
    const key = waiterOf(sender)
    const outcome = this.#running.get(key) ?? { began: performance.now() }
    this.#outcomes.set(request.frame, outcome)
    if (this.#running.has(key)) return
    const [place, lease] = [this.#places.lease(sender.caller), core.memory.lease(sender.caller)]
    // A list waits for every mount at once. Any other request keeps its session and its stream for this wait alone.
    const weight = isForOneItem(request) ? 2 : 1
    // Functions that hang keep their shared places for good, so each mount has a few of its own.
    const hasOwnPlace = this.#running.size < preparationsEach / all.size
    if (!place.resize(1, hasOwnPlace ? 0 : weight) || !lease.resize(preparationBytes + 2 * request.frame.bytes)) {
      place.release()
      return this.#refuse(outcome)
    }
    this.#running.set(key, outcome)
    const end = delays.beginFor(key, startWaitMillis, (request, sender) => needs({ request, sender }))
    const finish = Effect.sync(() => {
      this.#running.delete(key)
      place.release()
      lease.release()
      end()
    })
    const port = subscriberCall(core, request.peer, sender, request.method)
    Effect.runForkWith(Context.add(sender.services, Call, port))(
      Effect.ensuring(this.#prepare(viewer, outcome, port), finish)
    )
  }

  /** Gets a request's values, and has its instance list with them. It gives the refusal, if there is one. */
  list(viewer: Viewer, given = this.#values, onSend?: () => void): Effect.Effect<string | void, unknown> {
    const instances = this.#instances
    const supply = (values: Values, onRejected: (challenge: string) => void): Effect.Effect<string | void, unknown> => {
      const judge = ({ challenge, link, shelf }: Instance): Effect.Effect<string | void, unknown> => {
        onSend?.()
        if (tokensIn(values) === undefined) return Effect.void
        if (challenge !== undefined)
          return Effect.sync(() => (onRejected(challenge), "it has refused your credentials"))
        // A program that is given a wrong key has no way to say so.
        if (shelf !== undefined || !link.hasFailed) return Effect.void
        return blameAccount(values, "The upstream server has not started") ?? Effect.succeed("it has not started")
      }
      const takesOld = instances.goesByHeaders(viewer.sender) && isForOneItem(viewer.request)
      const listed = Effect.acquireUseRelease(
        instances.use(viewer, values),
        ({ instance }: Use) => Effect.as(instance.listWith(values, takesOld), instance),
        ({ release }) => Effect.sync(release)
      )
      return Effect.matchEffect(listed, {
        onSuccess: judge,
        onFailure: ({ _tag, message }) =>
          Effect.sync(() => (instances.log.fold(_tag, `is not listed for a caller: ${message}`), message))
      })
    }
    return Effect.flatMap(this.#isShown, (isShown) =>
      isShown ? withTokens(given, supply, instances.areShared) : Effect.void
    )
  }

  /** A function that hangs is like an upstream that is down, and must not keep clients from the lists of the others. */
  #refuse(outcome: Outcome): void {
    const [oldest = outcome] = this.#running.values()
    if (outcome.began - oldest.began < startWaitMillis) return void (outcome.overload = memoryFull())
    this.#instances.log.fold("stuck", "is not listed for a caller, since its function has not ended for earlier ones")
  }

  #prepare(viewer: Viewer, outcome: Outcome, port: RequestPort): Effect.Effect<void> {
    let wasSent = false
    const listing = Effect.scoped(
      this.list(viewer, Effect.timeout(this.#values, startWaitMillis), () => (wasSent = true))
    )
    return Effect.matchCauseEffect(listing, {
      onSuccess: (refusal) => Effect.sync(() => void (outcome.refusal = refusal ?? undefined)),
      onFailure: (cause) => {
        const error = soleFailure(cause)
        outcome.refusal = shownText(cause)
        if (outcome.refusal === undefined)
          return logCause("The function of a mount failed", cause, ...secretsOf({ sender: viewer.sender, port }))
        if (!(error instanceof AccountError)) return Effect.void
        // Through an outage, the lists that it has had will do. Without any, the connector is the way to try again.
        if (!(error instanceof NotConnected) && this.#instances.of(viewer)?.shelf !== undefined) return Effect.void
        // Its token has been revoked, or the word that its user has disconnected has not come here.
        if (!wasSent) this.#instances.stopFor(viewer)
        return Effect.map(this.#connectorOf(error.account), (shelf) => void (outcome.connector = shelf))
      }
    })
  }
}
