/** What the pages for accounts need of a server's auth. A server on stdio has none of it. */
import type { Browser } from "../../oauth/browser.ts"
import type { PageResponse } from "../../oauth/page.ts"
import type { Vault } from "../../oauth/vault.ts"
import type { SitePlaces } from "../../transport/auth/auth.ts"

/** The part that a login adds. */
export interface Login {
  readonly vault: Vault
  /** Sends a visitor to the provider, and from there to `returnTo`. `isAnother` asks for a choice of users. */
  readonly signIn: (browser: Browser, returnTo: string, isAnother: boolean) => Promise<PageResponse>
}

export interface Entrance extends Partial<Login> {
  readonly places: SitePlaces
  /** That of the pages, from the server's root. */
  readonly path: string
  readonly takesKeys: boolean
}

/** By the core of each server that has API keys or a login. */
export const entrances: WeakMap<object, Entrance> = new WeakMap()
