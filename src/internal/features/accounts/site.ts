/** Gives an HTTP server its pages for accounts. They are loaded with the first visit. */
import * as Effect from "effect/Effect"
import type { ServerCore } from "../../server/core.ts"
import type { Site, SitePlaces } from "../../transport/auth/auth.ts"
import { entrances, type Login } from "./entrance.ts"

/** Under the endpoint's own path, where no route of an application is. */
const accountsPathOf = ({ path }: SitePlaces): string => `${path === "/" ? "/mcp" : path}/accounts`

export const accountPaths = (places: SitePlaces): ReadonlyArray<string> => [
  accountsPathOf(places),
  `${accountsPathOf(places)}/*`
]

/** Lets a server's callers connect accounts, and gives the pages on which they do. */
export const accountPages = (
  core: ServerCore,
  places: SitePlaces,
  takesKeys: boolean,
  login?: Login
): Site["serve"] => {
  entrances.set(core, { ...login, places, path: accountsPathOf(places), takesKeys })
  return async (request) => {
    const { accountsIn } = await import("./open.ts")
    return (await Effect.runPromise(accountsIn(core))).serve(request)
  }
}
