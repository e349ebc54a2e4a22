/** The endpoints that clients call. The library answers each; this finds the login that a request is about, and keeps it current. */
import { isObject, type JsonObject, objectOrEmpty, parseOrUndefined } from "../../base/json.ts"
import { isTooComplex, OAuthFailure } from "../../oauth/fetch.ts"
import { json, type PageRequest, type PageResponse } from "../../oauth/page.ts"
import { unavailable } from "../../transport/auth/auth.ts"
import type { Answer } from "./authority.ts"
import { usable } from "./clients.ts"
import { maxParsedBytes, NotPublic } from "./documents.ts"
import { type Login, scopesOf, tokenIn } from "./logins.ts"
import { metadataPath, paths } from "./options.ts"
import { type Setting, withOwnResource } from "./setting.ts"

/** A client that has been refused for a scope reacts within this time. */
const lackedMillis = 5000
/** How long a user gets new tokens while the provider cannot be asked about them. */
const uncheckedMillis = 24 * 60 * 60_000

const responseOf = ({ status, headers, body }: Answer): PageResponse => {
  const response = json(isObject(body) ? body : {}, status)
  return { ...response, headers: { ...response.headers, ...headers } }
}

export const metadata = async ({ ask, scopes }: Setting): Promise<PageResponse> => {
  const document = objectOrEmpty((await ask({ method: "GET", url: metadataPath })).body)
  return json({
    ...document,
    scopes_supported: scopes.length === 0 ? undefined : scopes,
    response_modes_supported: ["query"],
    claims_supported: undefined
  })
}

export const keys = async ({ ask }: Setting): Promise<PageResponse> =>
  responseOf(await ask({ method: "GET", url: paths.jwks }))

export const register = async ({ ask }: Setting, request: PageRequest): Promise<PageResponse> => {
  if (isTooComplex(request.body, maxParsedBytes))
    return json({ error: "invalid_client_metadata", error_description: "it has too many objects and arrays" }, 400)
  const given = parseOrUndefined(request.body.replace(/^\uFEFF/, ""))
  const body = JSON.stringify(isObject(given) ? usable(given) : null)
  return responseOf(
    await ask({ method: "POST", url: paths.registration, headers: { "content-type": "application/json" }, body })
  )
}

/** Asks the provider and `allow` again. A login that either has ended is left with no token. */
const review = async ({ provider, admit, report }: Setting, login: Login): Promise<void> => {
  const user = await provider.review(login.user, (error) =>
    report("A user could not be checked with the provider", error)
  )
  if (user !== undefined) login.user = user
  const allowed = user && (await admit(user.claims))
  if (allowed === undefined) login.tokens = []
  else if (Date.now() < (user!.uncheckedSince ?? Infinity) + uncheckedMillis) login.allowed = allowed
  else throw new OAuthFailure("the provider has said nothing of its user for a day")
}

/**
 * Version 1 of the official client answers a 403 with a refresh, which cannot bring more scopes, and then gives up. If that
 * refresh is refused, it asks the user instead. The token stays good, for any other client that came at the wrong moment.
 */
const wantsMoreScopes = (login: Login, form: URLSearchParams): boolean => {
  const isRecent = Date.now() < (login.lackedAt ?? 0) + lackedMillis
  login.lackedAt = undefined
  return isRecent && form.has("resource") && !form.has("scope")
}

export const noteLack = ({ logins, report }: Setting, token: string, scopes: ReadonlyArray<string>): Promise<void> =>
  logins.change(token, async (login) => {
    if (login === undefined || Date.now() < (login.lackedAt ?? 0) + lackedMillis / 2) return
    if (scopes.every((scope) => login.allowed.scopes.includes(scope))) login.lackedAt = Date.now()
    else
      report(
        "A user lacks a scope that allow does not give. For the scopes of tools, allow must be a function",
        scopes.join(" ")
      )
  })

const forward = (
  setting: Setting,
  request: PageRequest,
  form: URLSearchParams,
  login: Login | undefined
): Promise<Answer> => {
  const { authorization, "content-type": type } = request.headers
  const headers = { authorization, "content-type": type }
  return setting.ask({ method: "POST", url: request.path.toLowerCase(), headers, body: form.toString(), login })
}

/** A client that is told `invalid_client` forgets its login, so an outage of its own server must not be taken for that. */
const unlessUnfetched = (
  { report }: Setting,
  answer: Answer,
  body: JsonObject = objectOrEmpty(answer.body)
): PageResponse => {
  if (answer.status === 200 || answer.unfetched === undefined || answer.unfetched instanceof NotPublic)
    return responseOf({ ...answer, body })
  report("A client's document could not be fetched", answer.unfetched)
  return unavailable()
}

export const token = (setting: Setting, request: PageRequest): Promise<PageResponse> => {
  const form = withOwnResource(setting, new URLSearchParams(request.body))
  const isRefresh = form.get("grant_type") === "refresh_token"
  const presented = form.get(isRefresh ? "refresh_token" : "code") ?? ""
  return setting.logins.change(presented, async (login) => {
    const refresh = isRefresh && login !== undefined ? tokenIn(login, presented, "refresh") : undefined
    if (login !== undefined && refresh !== undefined && refresh.usedAt === undefined) {
      if (wantsMoreScopes(login, form))
        return json({ error: "invalid_grant", error_description: "authorize again, for more scopes" }, 400)
      await review(setting, login)
      // Its client would never get the new token, and would be taken for a thief when it came back with this one.
      if (request.isAbandoned?.()) return unavailable()
    }
    // Clients repeat what they first asked for, which may be more than they got. The response says what the token has.
    form.delete("scope")
    const answer = await forward(setting, request, form, login)
    const scope = answer.status === 200 ? scopesOf(login!).join(" ") || undefined : undefined
    return unlessUnfetched(setting, answer, { ...objectOrEmpty(answer.body), scope })
  })
}

export const revoke = (setting: Setting, request: PageRequest): Promise<PageResponse> => {
  const form = new URLSearchParams(request.body)
  return setting.logins.change(form.get("token") ?? "", async (login) =>
    unlessUnfetched(setting, await forward(setting, request, form, login))
  )
}
