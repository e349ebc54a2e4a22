/**
 * The user's way through a sign-in: our consent page, the provider, and back. The provider knows only our one client, and may
 * have the user's consent to that already. So we ask for each client, each time, and only the browser that said yes can finish.
 */
import { messageOf } from "../../base/mistake.ts"
import { decodeBase64, encodeBase64, toUtf8 } from "../../base/platform.ts"
import { isLoopback } from "../../base/uri.ts"
import type { Browser } from "../../oauth/browser.ts"
import { type Attempt, Refused } from "../../oauth/client.ts"
import { type PageRequest, type PageResponse, redirect } from "../../oauth/page.ts"
import { isScope } from "../../server/catalog/tools.ts"
import { baseScope } from "./adapter.ts"
import type { Answer, Question } from "./authority.ts"
import { type Login, newLoginId, ownerOf } from "./logins.ts"
import { paths } from "./options.ts"
import type { User } from "./provider.ts"
import { type Setting, withOwnResource } from "./setting.ts"
import * as Views from "./views.ts"

/** What the browser keeps while the user is at the provider: a client's request, or the page that a visitor wanted. */
interface Flow {
  readonly attempt: Attempt
  readonly query?: string
  readonly returnTo?: string
}

/** The parameters that OAuth needs. Those of OpenID are left out, since we issue no ID token. */
const parameterNames = [
  "response_type",
  "client_id",
  "redirect_uri",
  "state",
  "scope",
  "resource",
  "code_challenge",
  "code_challenge_method"
]
/** Hosts send these to any server, and mean none of its scopes by them. */
const foreignScopes = ["openid", "profile", "email", "offline_access", "claudeai", baseScope]
/** It has to fit the browser's cookies. */
export const maxQueryLength = 4096

const scopesIn = ({ scopes }: Setting, query: URLSearchParams): ReadonlyArray<string> => {
  const asked = (query.get("scope") ?? "")
    .split(" ")
    .filter((scope) => isScope(scope) && !foreignScopes.includes(scope))
  return asked.length === 0 ? [] : [...new Set([...scopes, ...asked])]
}

/** The scopes are not the library's business here: a token gets those of its login. */
const authorize = (setting: Setting, query: string, outcome?: Pick<Question, "login" | "denial">): Promise<Answer> => {
  const parameters = withOwnResource(setting, new URLSearchParams(query))
  parameters.set("scope", baseScope)
  return setting.ask({ method: "GET", url: `${paths.authorization}?${parameters.toString()}`, ...outcome })
}

/** Anybody can register a client, so a redirect that the user has not chosen would lend our address to any site. */
const refused = (setting: Setting, { headers: { location }, problem, unfetched }: Answer): PageResponse => {
  if (location !== undefined && isLoopback(new URL(location).host)) return redirect(location)
  const why =
    unfetched === undefined ? (problem ?? "") : `its metadata document cannot be used: ${messageOf(unfetched)}`
  setting.report("A client's request to sign in was refused", why)
  return Views.badRequest(setting.site(), why, location)
}

export const begin = async (setting: Setting, request: PageRequest, browser: Browser): Promise<PageResponse> => {
  const isWanted = ([name, value]: [string, string]): boolean =>
    value !== "" && (parameterNames.includes(name) || (name === "prompt" && value === "none"))
  const given = new URLSearchParams([...request.query].filter(isWanted))
  const query = given.toString()
  if (query.length > maxQueryLength)
    return Views.badRequest(setting.site(), `it is longer than ${maxQueryLength} characters`, undefined)
  const answer = await authorize(setting, query)
  if (answer.asking === undefined) return refused(setting, answer)
  return Views.consent(setting.site(), {
    ...answer.asking,
    scopes: scopesIn(setting, given),
    provider: setting.provider.host,
    action: setting.root + paths.consent,
    request: encodeBase64(toUtf8(query), "base64url"),
    proof: browser.proof(query)
  })
}

/** Sends the browser to the provider. */
export const leave = async (
  { provider, root }: Setting,
  browser: Browser,
  purpose: Parameters<Setting["provider"]["begin"]>[1],
  errand: Omit<Flow, "attempt">
): Promise<PageResponse> => {
  const { url, attempt } = await provider.begin(root + paths.callback, purpose)
  browser.leave("login", attempt.state, { ...errand, attempt })
  return redirect(url)
}

const deny = async (setting: Setting, query: string, denial: string): Promise<PageResponse> => {
  const answer = await authorize(setting, query, { denial })
  return answer.headers.location === undefined ? refused(setting, answer) : redirect(answer.headers.location)
}

export const consent = async (setting: Setting, request: PageRequest, browser: Browser): Promise<PageResponse> => {
  const form = new URLSearchParams(request.body)
  const query = new TextDecoder().decode(decodeBase64(form.get("request") ?? ""))
  if (!browser.hasSent(form, query)) return Views.otherBrowser(setting.site())
  if (form.get("decision") !== "allow") return deny(setting, query, "the user has not allowed it")
  // Whoever makes up a cookie can also make the proof for it, so the request is checked again.
  const answer = query.length > maxQueryLength ? undefined : await authorize(setting, query)
  return answer?.asking ? leave(setting, browser, "login", { query }) : Views.otherBrowser(setting.site())
}

const notAllowed = async (setting: Setting, { claims }: User, { query }: Flow): Promise<PageResponse> => {
  const who = String([claims.email, claims.preferred_username, claims.login, claims.sub].find(Boolean))
  setting.report("A user was refused by allow, or has no address that the provider proves", who)
  const answer =
    query === undefined ? undefined : await authorize(setting, query, { denial: "the user may not use this server" })
  return Views.notAllowed(setting.site(), who, setting.provider.host, answer?.headers.location)
}

export const comeBack = async (setting: Setting, request: PageRequest, browser: Browser): Promise<PageResponse> => {
  const { provider, resource } = setting
  const flow = browser.comeBack<Flow>("login", request.query.get("state") ?? "")
  if (flow === undefined) return Views.otherBrowser(setting.site())
  const { attempt, query, returnTo } = flow
  let user: User
  try {
    user = await provider.finish(attempt, request.query)
  } catch (error) {
    if (!(error instanceof Refused && error.code === "access_denied") || query === undefined) throw error
    return deny(setting, query, "the user has not signed in")
  }
  const allowed = await setting.admit(user.claims)
  if (allowed === undefined) return notAllowed(setting, user, flow)
  if (query === undefined) {
    browser.visitor = { owner: ownerOf(provider.id, user), caller: allowed.caller }
    return redirect(returnTo!)
  }
  const parameters = new URLSearchParams(query)
  const [clientId, asked] = [parameters.get("client_id")!, scopesIn(setting, parameters)]
  const login: Login = {
    id: newLoginId(),
    provider: provider.id,
    resource,
    clientId,
    asked,
    user,
    allowed,
    tokens: [],
    usedAt: 0
  }
  const answer = await authorize(setting, query, { login })
  if (login.tokens.length === 0) return refused(setting, answer)
  await setting.logins.add(login)
  return redirect(answer.headers.location!)
}
