/** Checks our own access tokens. What the store has said of one is remembered for a moment, so most requests read nothing. */
import * as Effect from "effect/Effect"
import { KiB } from "../../base/bounds.ts"
import { digest } from "../../base/platform.ts"
import { type Credentials, withOwner } from "../../dispatch/contract.ts"
import type { Lease, Pool } from "../../limits/pool.ts"
import { tokenRefused } from "../../transport/auth/refusal.ts"
import { type Implies, widen } from "../../transport/auth/verifier.ts"
import { type Login, loginIdOf, type Logins, ownerOf, scopesOf, tokenIn } from "./logins.ts"

/** How long a login that has ended may go on working, on a node that has missed the word of it. */
export const rememberMillis = 5000

interface Remembered {
  /** As JSON, so that no handler can change what the next request gets. */
  readonly credentials: string
  readonly owner: string
  readonly hash: string
  readonly until: number
  readonly lease: Lease
}

export class Verifier {
  readonly #logins: Pick<Logins, "find">
  readonly #memory: Pool
  readonly #implies: Implies | undefined
  /** By the login's id, the oldest first. A client uses one token at a time. */
  readonly #remembered = new Map<string, Remembered>()
  #changes = 0

  constructor(logins: Pick<Logins, "find">, memory: Pool, implies: Implies | undefined) {
    this.#logins = logins
    this.#memory = memory
    this.#implies = implies
  }

  verify(token: string): Effect.Effect<Credentials, unknown> {
    const id = loginIdOf(token)
    if (id === undefined) return Effect.fail(tokenRefused("notIssued"))
    const known = this.#remembered.get(id)
    if (known !== undefined && Date.now() < known.until && known.hash === digest(token))
      return Effect.succeed(withOwner(JSON.parse(known.credentials) as Credentials, known.owner))
    const changes = this.#changes
    const found = Effect.tryPromise({ try: () => this.#logins.find(id), catch: (error) => error })
    return Effect.flatMap(found, (login) => {
      const { expiresAt = 0 } = (login && tokenIn(login, token, "access")) ?? {}
      if (Date.now() >= expiresAt) return Effect.fail(tokenRefused("notIssued"))
      const credentials = this.#credentialsOf(login!, expiresAt)
      // What was read may be older than a change that has been heard of since.
      if (changes === this.#changes) this.#remember(id, digest(token), credentials, expiresAt)
      return Effect.succeed(credentials)
    })
  }

  /** Called when a login has changed, on any node. */
  changed(id: string): void {
    this.#changes++
    this.#forget(id)
  }

  close(): void {
    for (const id of this.#remembered.keys()) this.#forget(id)
  }

  /** `exp` is our token's, since it ends the caller's streams. */
  #credentialsOf(login: Login, expiresAt: number): Credentials {
    const { caller, claims } = login.allowed
    const scopes = widen(scopesOf(login), this.#implies)
    return withOwner(
      { caller, scopes, claims: { ...claims, exp: expiresAt / 1000 } },
      ownerOf(login.provider, login.user)
    )
  }

  #remember(id: string, hash: string, given: Credentials, expiresAt: number): void {
    this.#forget(id)
    for (const [oldest, { until }] of this.#remembered) {
      if (Date.now() < until) break
      this.#forget(oldest)
    }
    const credentials = JSON.stringify(given)
    const lease = this.#memory.lease(given.caller, { cut: () => this.#forget(id) })
    const bytes = KiB + 2 * credentials.length
    if (!lease.hasFree(bytes)) return
    lease.set(bytes)
    lease.mark("stalled")
    const until = Math.min(expiresAt, Date.now() + rememberMillis)
    this.#remembered.set(id, { credentials, owner: given.accountOwner!, hash, until, lease })
  }

  #forget(id: string): void {
    this.#remembered.get(id)?.lease.release()
    this.#remembered.delete(id)
  }
}
