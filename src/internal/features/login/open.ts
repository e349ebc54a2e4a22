/** Opens a login for one server. `package.json` maps `#node-login` to this file where Node's modules exist. */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { InvalidConfig } from "../../../Errors.ts"
import { cut, oneLine } from "../../base/json.ts"
import { messageOf } from "../../base/mistake.ts"
import { isSafe } from "../../base/uri.ts"
import { logCause } from "../../dispatch/failure.ts"
import { Browser } from "../../oauth/browser.ts"
import { OAuthFailure } from "../../oauth/fetch.ts"
import { json, type PageRequest, type PageResponse, plain } from "../../oauth/page.ts"
import { openVault, VaultFailure } from "../../oauth/vault.ts"
import type { Extension, ServerCore } from "../../server/core.ts"
import { publish } from "../../server/extensions.ts"
import { type Opened, type SitePlaces, unavailable } from "../../transport/auth/auth.ts"
import { accountPages } from "../accounts/site.ts"
import { admissionOf } from "./admission.ts"
import { type Library, makeAuthority } from "./authority.ts"
import { documentFetcher } from "./documents.ts"
import * as Endpoints from "./endpoints.ts"
import * as Flow from "./flow.ts"
import { Logins } from "./logins.ts"
import { type LoginOptions, paths } from "./options.ts"
import { Provider } from "./provider.ts"
import { withinMemory } from "./remembered.ts"
import type { Setting } from "./setting.ts"
import { Verifier } from "./verifier.ts"
import * as Views from "./views.ts"

const topic = "login"

/** The name is hidden from bundlers, which would otherwise need the package for every server. */
const loadLibrary: Effect.Effect<Library, InvalidConfig> = Effect.tryPromise({
  try: () => import(["oidc", "provider"].join("-")) as Promise<Library>,
  catch: (error) =>
    new InvalidConfig({
      field: "Auth.login",
      problem: `needs the package oidc-provider; run npm install oidc-provider@~9.16 (${oneLine(messageOf(error))})`
    })
})

type Serve = (setting: Setting, request: PageRequest) => Promise<PageResponse>

/** `allow` has failed, and the log has the cause. */
class Undecided extends OAuthFailure {}

const forClients =
  (serve: Serve): Serve =>
  (setting, request) =>
    serve(setting, request).catch((error: unknown) => {
      if (!(error instanceof OAuthFailure)) throw error
      setting.report("A client could not be answered", error)
      return unavailable()
    })

const forUsers =
  (serve: (setting: Setting, request: PageRequest, browser: Browser) => Promise<PageResponse>): Serve =>
  async (setting, request) => {
    const browser = new Browser(request, setting.vault)
    const response = await serve(setting, request, browser).catch((error: unknown) => {
      if (!(error instanceof OAuthFailure)) throw error
      setting.report("A user could not be signed in", error)
      const isOurs = error instanceof VaultFailure || error instanceof Undecided
      const why = isOurs
        ? "This server has a problem, which is in its log."
        : `The provider has failed: ${plain(error.message, 300)}.`
      return Views.failed(setting.site(), why)
    })
    return browser.with(response)
  }

const routes = new Map<string, readonly [method: string, serve: Serve]>([
  [paths.authorization, ["GET", forUsers(Flow.begin)]],
  [paths.consent, ["POST", forUsers(Flow.consent)]],
  [paths.callback, ["GET", forUsers(Flow.comeBack)]],
  [paths.token, ["POST", forClients(Endpoints.token)]],
  [paths.revocation, ["POST", forClients(Endpoints.revoke)]],
  [paths.registration, ["POST", Endpoints.register]],
  [paths.jwks, ["GET", Endpoints.keys]]
])

const open: (
  core: ServerCore,
  places: SitePlaces,
  options: LoginOptions
) => Effect.Effect<Required<Opened>, InvalidConfig, Scope.Scope> = Effect.fnUntraced(function* (
  core: ServerCore,
  places: SitePlaces,
  options: LoginOptions
) {
  const root = places.publicUrl && places.publicUrl.origin + places.publicUrl.prefix
  if (!isSafe(root)) {
    const problem = "is needed for Auth.login, and must be https, except on loopback"
    return yield* new InvalidConfig({ field: "publicUrl", problem })
  }
  const library = yield* loadLibrary
  const vault = yield* openVault(core, root)
  const resource = root + places.path.replace(/\/$/, "")
  const provider = new Provider(options.provider)
  const logins = new Logins(vault, provider.id, resource, (id) => {
    verifier.changed(id)
    Effect.runForkWith(core.services)(publish(core, topic, id))
  })
  const verifier: Verifier = new Verifier(logins, core.memory, options.implies)
  const hooks = { topics: { [topic]: (id: string) => verifier.changed(id) } }
  const extension: Extension = { id: "sluice-mcp/login", revisions: "all", open: () => Effect.succeed(hooks) }
  yield* Effect.orDie(core.openExtensions([extension]))
  yield* Effect.addFinalizer(() => Effect.sync(() => verifier.close()))

  const fetchDocument = documentFetcher(options.privateClientHosts)
  const { ask, retire } = withinMemory(core.memory, (onClient) =>
    makeAuthority(library, { root, resource, fetchDocument, onClient })
  )
  yield* Effect.addFinalizer(() => Effect.sync(retire))

  const admit = admissionOf(options, provider.id)
  const undecided = (cause: Cause.Cause<unknown>): Effect.Effect<never, Undecided> =>
    Effect.andThen(logCause("allow failed", cause), Effect.fail(new Undecided("allow has failed")))
  const setting: Setting = {
    site: () => plain(core.identity.title ?? core.identity.name),
    root,
    resource,
    aliases: [root, resource, ...(places.sse ? [`${root}/sse`] : [])],
    scopes: options.scopes ?? [],
    vault,
    logins,
    provider,
    ask,
    admit: (claims) => Effect.runPromiseWith(core.services)(Effect.catchCause(admit(claims), undecided)),
    report: (what, reason) => core.monitor.log.warn(`${what}: ${oneLine(cut(messageOf(reason), 1024))}`, what)
  }
  // An outage of the provider must not keep the server from serving those who are signed in.
  provider.check().catch((error: unknown) => setting.report("Nobody can sign in until the provider is found", error))

  const ofAccounts = accountPages(core, places, (options.keys ?? options.findKey) !== undefined, {
    vault,
    signIn: (browser, returnTo, isAnother) => Flow.leave(setting, browser, isAnother ? "switch" : "visit", { returnTo })
  })
  const serve: Opened["site"]["serve"] = async (request) => {
    const path = request.path.toLowerCase()
    const [method, route] = routes.get(path) ?? (path.startsWith("/.well-known/") ? ["GET", Endpoints.metadata] : [])
    if (route === undefined) return ofAccounts(request)
    if (request.method === method) return route(setting, request)
    const refusal = json({ error: "invalid_request", error_description: `this endpoint takes ${method}` }, 405)
    return { ...refusal, headers: { ...refusal.headers, allow: method! } }
  }
  return {
    authorizationServers: [root],
    verify: ({ value }) => verifier.verify(value),
    site: { serve, lacked: (token, scopes) => void Endpoints.noteLack(setting, token, scopes).catch(() => {}) }
  }
})

export const nodeLogin: typeof open | undefined = open
