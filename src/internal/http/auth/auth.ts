/** What the `auth` option is. */
import type * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"
import type { Covariant } from "effect/Types"
import type { InvalidConfig } from "../../../Errors.ts"
import type { Credentials } from "../../dispatch/contract.ts"

declare const Needs: unique symbol

/** An access token. It prints as `<redacted>`. */
export interface Token extends Redacted.Redacted {
  /** The token's text. */
  readonly value: string
}

/** A way to check access tokens or API keys, whose verifier needs the services `R`. */
export interface Auth<out R = never> {
  /** Exists in the type alone. */
  readonly [Needs]?: { readonly services: Covariant<R> }
  /** @internal */
  readonly kind: "oauth" | "apiKeys"
  /** @internal The issuers that clients are sent to for a token. */
  readonly authorizationServers: ReadonlyArray<string>
  /** @internal The scopes that every request needs. */
  readonly scopes: ReadonlyArray<string>
  /** @internal */
  readonly verify: (token: Token) => Effect.Effect<Credentials, unknown, R>
  /** @internal */
  readonly problem: InvalidConfig | undefined
}
