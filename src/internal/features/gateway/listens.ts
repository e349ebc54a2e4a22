/** Watches resources on an upstream of 2026-07-28, where one listen holds only so many URIs, and a client only so many listens. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { codes } from "../../../Errors.ts"
import { maxSubscriptionBytes, maxSubscriptions } from "../../base/bounds.ts"
import { objectOrEmpty } from "../../base/json.ts"
import { byteLength, digest } from "../../base/platform.ts"
import type { Session } from "../../client/session.ts"

export const replyMillis = 10_000
const retryMillis = 1000
/** How long an upstream gets to notice that a listen has closed. */
const closeMillis = 50

type Uris = ReadonlyArray<string>

/** Groups that each fit one listen of a server with our own limits. */
const inGroups = (uris: Uris): Array<Array<string>> => {
  const groups: Array<Array<string>> = []
  let room = 0
  for (const uri of uris) {
    room -= byteLength(uri)
    if (room < 0 || (groups.at(-1)?.length ?? maxSubscriptions) === maxSubscriptions) {
      groups.push([])
      room = maxSubscriptionBytes - byteLength(uri)
    }
    groups.at(-1)!.push(uri)
  }
  return groups
}

export interface ListensOptions {
  readonly onRefused: (why: string) => void
  /** An update of these may have been missed. */
  readonly onGap: (uris: Uris) => void
  /** `cover` should be called again. */
  readonly onDue: () => void
}

export class Listens {
  readonly #session: Session
  readonly #options: ListensOptions
  /** By the digest of their URIs. */
  readonly #open = new Map<string, { readonly uris: Uris; readonly scope: Scope.Closeable }>()
  #isDue = false

  constructor(session: Session, options: ListensOptions) {
    this.#session = session
    this.#options = options
  }

  /**
   * The new listens open before the old ones close, so that no update falls between them. If the upstream has no room for
   * that, an old one gives way, or else one whose URIs come later.
   */
  cover(uris: Uris): Effect.Effect<void, never, Scope.Scope> {
    return Effect.gen({ self: this }, function* () {
      const groups = new Map(inGroups(uris).map((group) => [digest(JSON.stringify(group)), group]))
      const keys = [...groups.keys()]
      const stale = (): Array<string> => [...this.#open.keys()].filter((key) => !groups.has(key))
      const displaced = new Set<string>()
      for (const [key, group] of groups) {
        while (!this.#open.has(key) && (yield* this.#listen(key, group)) === "no room") {
          const victim = stale().at(-1) ?? keys.slice(keys.indexOf(key)).findLast((later) => this.#open.has(later))
          if (victim === undefined) return yield* this.#refused("it has no room for another listen")
          for (const uri of this.#open.get(victim)!.uris) displaced.add(uri)
          yield* Effect.andThen(this.#close(victim), Effect.sleep(closeMillis))
        }
        this.#options.onGap(group.filter((uri) => displaced.has(uri)))
      }
      for (const key of stale()) yield* this.#close(key)
    })
  }

  #close(key: string): Effect.Effect<void> {
    const scope = this.#open.get(key)?.scope
    this.#open.delete(key)
    return scope === undefined ? Effect.void : Scope.close(scope, Exit.void)
  }

  #listen(key: string, uris: Uris): Effect.Effect<"no room" | void, never, Scope.Scope> {
    return Effect.gen({ self: this }, function* () {
      const scope = yield* Scope.fork(yield* Effect.scope)
      const listening = this.#session.subscribe({ notifications: { resourceSubscriptions: uris } })
      const outcome = yield* Effect.result(Scope.provide(Effect.timeout(listening, replyMillis), scope))
      if (outcome._tag === "Failure") {
        const { failure } = outcome
        yield* Scope.close(scope, Exit.void)
        return failure._tag === "RpcError" && failure.code === codes.Overloaded
          ? "no room"
          : yield* this.#refused(failure.message)
      }
      const { acknowledged, ended } = outcome.success
      const taken = objectOrEmpty(acknowledged.notifications).resourceSubscriptions
      if (!Array.isArray(taken) || taken.length < uris.length)
        this.#options.onRefused("its acknowledgement leaves out a URI")
      this.#open.set(key, { uris, scope })
      const lost = Effect.suspend(() => {
        if (this.#open.get(key)?.scope !== scope) return Effect.void
        this.#options.onGap(uris)
        return Effect.andThen(this.#close(key), this.#later)
      })
      yield* Effect.forkScoped(Effect.andThen(Effect.exit(ended), lost))
    })
  }

  #refused(why: string): Effect.Effect<void, never, Scope.Scope> {
    this.#options.onRefused(why)
    return this.#later
  }

  get #later(): Effect.Effect<void, never, Scope.Scope> {
    return Effect.suspend(() => {
      if (this.#isDue) return Effect.void
      this.#isDue = true
      const due = Effect.sync(() => {
        this.#isDue = false
        this.#options.onDue()
      })
      return Effect.asVoid(Effect.forkScoped(Effect.delay(due, retryMillis)))
    })
  }
}
