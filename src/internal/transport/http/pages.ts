/** Serves what a server's auth has for those who are not signed in yet: its OAuth endpoints and its pages. */
import * as Effect from "effect/Effect"
import * as Cookies from "effect/http/Cookies"
import * as Response from "effect/http/HttpServerResponse"
import type * as Scope from "effect/Scope"
import { Overloaded } from "../../../Errors.ts"
import { KiB } from "../../base/bounds.ts"
import { unwrapKey } from "../../dispatch/contract.ts"
import { logCause } from "../../dispatch/failure.ts"
import { Pool, unidentified } from "../../limits/pool.ts"
import type { PageResponse } from "../../oauth/page.ts"
import { type Auth, type Site, type SiteRequest, unavailable } from "../auth/auth.ts"
import { isVerdict, tokenOf } from "../auth/identify.ts"
import { rootUrl } from "../auth/metadata.ts"
import { readForm } from "./body.ts"
import { headersFor, HttpRefusal, type Served } from "./respond.ts"
import type { HttpRequestContext, HttpState } from "./state.ts"

const maxRequests = 256
/** Its body, what it reads of the store or of another server, and the objects of the library that answers it. */
const workingBytes = 128 * KiB

const holderOf =
  (auth: Auth, { services }: HttpRequestContext): NonNullable<SiteRequest["holderOf"]> =>
  (pasted) => {
    const verified = Effect.suspend(() => (auth.verifyKey ?? auth.verify)(tokenOf(unwrapKey(pasted) ?? "")))
    return Effect.runPromiseWith(services)(
      Effect.matchEffect(verified, {
        onSuccess: ({ caller, accountOwner }) => Effect.succeed({ caller, owner: accountOwner! }),
        onFailure: (error) =>
          isVerdict(error) ? Effect.undefined : Effect.die(new Error("Verifying an API key failed"))
      })
    )
  }

export const makePages = (state: HttpState, auth: Auth, site: Site): ((http: HttpRequestContext) => Served) => {
  const places = new Pool(maxRequests, { within: [state.core.memory, 1] })
  let underWay = 0
  const full = (): Overloaded => new Overloaded({ reason: "too many requests to sign in are under way" })

  const answer = (http: HttpRequestContext, body: string): Effect.Effect<PageResponse, Overloaded> => {
    const { method, url } = http.request
    const [path = "", search] = url.split(/\?(.*)/s)
    const request: SiteRequest = {
      method: method === "HEAD" ? "GET" : method,
      path: path.replace(/\/$/, ""),
      query: new URLSearchParams(search),
      headers: http.headers,
      body,
      root: rootUrl(http),
      isAbandoned: () => http.socket?.closed === true,
      holderOf: holderOf(auth, http)
    }
    // A promise cannot be stopped, so it keeps its place until it has settled.
    return Effect.catchCause(Effect.uninterruptible(Effect.promise(() => site.serve(request))), (cause) =>
      Effect.andThen(
        Effect.provideContext(logCause("A request to sign in or to connect an account failed", cause), http.services),
        Effect.fail(new Overloaded({ reason: "signing in is not possible at the moment" }))
      )
    )
  }

  const serve = (http: HttpRequestContext): Effect.Effect<PageResponse, HttpRefusal | Overloaded, Scope.Scope> => {
    if (!["GET", "HEAD", "POST"].includes(http.request.method)) return Effect.fail(HttpRefusal.method("GET, POST"))
    let cut: (() => void) | undefined
    const place = places.lease(unidentified, { cut: () => cut?.() })
    if (!place.resize(1, http.requestBytes + workingBytes)) return Effect.fail(full())
    // A body that is slow to come gives way to a newer request.
    const displaced = Effect.callback<never, Overloaded>((resume) => {
      cut = () => resume(Effect.fail(full()))
      place.mark("stalled")
      return Effect.sync(() => place.mark(undefined))
    })
    const body = http.request.method === "POST" ? Effect.raceFirst(readForm(http), displaced) : Effect.succeed("")
    const finish = (): void => {
      place.release()
      if (--underWay === 0) state.pagesAnswered.openUnsafe()
    }
    underWay++
    state.pagesAnswered.closeUnsafe()
    return Effect.ensuring(
      Effect.flatMap(body, (text) => answer(http, text)),
      Effect.sync(finish)
    )
  }

  const refuse = (error: HttpRefusal | Overloaded): Effect.Effect<PageResponse, HttpRefusal> => {
    if (error instanceof HttpRefusal) return Effect.fail(error)
    state.core.monitor.refused(error)
    return Effect.succeed(unavailable(error.message))
  }

  return (http) =>
    Effect.map(Effect.catch(serve(http), refuse), ({ status, headers, cookies = [], body }) =>
      Response.text(body, {
        status,
        headers: headersFor(http, headers),
        contentType: headers["content-type"],
        cookies: Cookies.fromSetCookie(cookies)
      })
    )
}
