/** What the options `auth` and `caller` are. */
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
  readonly kind: "oauth" | "apiKeys" | "none"
  /** @internal The issuers that clients are sent to for a token. */
  readonly authorizationServers: ReadonlyArray<string>
  /** @internal The scopes that every request needs. */
  readonly scopes: ReadonlyArray<string>
  /** @internal */
  readonly verify: (token: Token) => Effect.Effect<Credentials, unknown, R>
  /** @internal */
  readonly problem: InvalidConfig | undefined
}

/** The type of `Auth.anonymous`. */
export interface Anonymous {
  readonly _tag: "Anonymous"
}

/** It is compared by identity, so nothing that is parsed from a request can pass for it. */
export const anonymous: Anonymous = Object.freeze({ _tag: "Anonymous" })

/** Who the application says is calling. `undefined`, `null` and `""` say that it found nobody, and get 401. */
export type Caller = string | Anonymous | null | undefined
