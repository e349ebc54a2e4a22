/** What the options `auth` and `caller` are. */
import type * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import type { Covariant } from "effect/Types"
import type { InvalidConfig } from "../../../Errors.ts"
import type { Credentials } from "../../dispatch/contract.ts"
import type { Visitor } from "../../oauth/browser.ts"
import type { PageRequest, PageResponse } from "../../oauth/page.ts"
import type { ServerCore } from "../../server/core.ts"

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
  /** @internal Checks an API key, where those are taken beside access tokens. */
  readonly verifyKey?: Auth<R>["verify"] | undefined
  /** @internal The paths of its site. One that ends in `/*` stands for all below it. */
  readonly paths?: (places: SitePlaces) => ReadonlyArray<string>
  /** @internal Gives what has to be made for each server. */
  readonly open?: (core: ServerCore, places: SitePlaces) => Effect.Effect<Opened, InvalidConfig, Scope.Scope>
  /** @internal */
  readonly site?: Site
}

export type Opened = Partial<Pick<Auth, "authorizationServers" | "verify">> & { readonly site: Site }

/** Where a server is. `prefix` has no slash at its end. */
export interface SitePlaces {
  readonly path: `/${string}`
  readonly sse: boolean
  readonly publicUrl: { readonly origin: string; readonly prefix: string } | undefined
}

export interface SiteRequest extends PageRequest {
  /** Whose API key this is, if it is one. */
  readonly holderOf?: (key: string) => Promise<Visitor | undefined>
}

/** What an auth serves to those who have no token yet. */
export interface Site {
  readonly serve: (request: SiteRequest) => Promise<PageResponse>
  /** Hears that a request with this token has been refused for want of these scopes. */
  readonly lacked?: (token: string, scopes: ReadonlyArray<string>) => void
}

/** A refusal in OAuth's words, after which a client keeps its tokens and tries again. */
export const unavailable = (reason = "try again in a moment"): PageResponse => ({
  status: 503,
  headers: { "content-type": "application/json", "cache-control": "no-store", "retry-after": "1" },
  body: JSON.stringify({ error: "temporarily_unavailable", error_description: reason })
})

/** The type of `Auth.anonymous`. */
export interface Anonymous {
  readonly _tag: "Anonymous"
}

/** It is compared by identity, so nothing that is parsed from a request can pass for it. */
export const anonymous: Anonymous = Object.freeze({ _tag: "Anonymous" })

/** Who the application says is calling. `undefined`, `null` and `""` say that it found nobody, and get 401. */
export type Caller = string | Anonymous | null | undefined
