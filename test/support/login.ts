/** Servers with a login, the providers behind them, and hosts that sign in. */
import { createHash, randomUUID } from "node:crypto"
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs"
import { createServer } from "node:http"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as ManagedRuntime from "effect/ManagedRuntime"
import { exportJWK, generateKeyPair } from "jose"
import Provider from "oidc-provider"
import { onTestFinished } from "vitest"
import * as Auth from "../../src/Auth.ts"
import * as Http from "../../src/Http.ts"
import * as Server from "../../src/Server.ts"
import * as Tool from "../../src/Tool.ts"
import { clientId, clientSecret, startService } from "../fixtures/service.mjs"
import { User } from "../fixtures/user.mjs"
import { postStateless, replyIn } from "./http.ts"
import { captureLogs } from "./memory.ts"
import { bind, freePort } from "./process.ts"
import { call, eventually, textOf } from "./wire.ts"

export { User }

export const service = async (options = {}) => {
  const started = await startService(options)
  onTestFinished(started.close)
  return started
}

export const stateFolder = () => {
  const folder = mkdtempSync(join(tmpdir(), "sluice-state-"))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}

export const filesIn = (folder: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))

export const storedIn = (folder: string) =>
  filesIn(folder)
    .map((path) => `${path} ${readFileSync(path, "utf8")}`)
    .join("\n")

const { privateKey } = await generateKeyPair("RS256", { extractable: true })
const jwks = { keys: [await exportJWK(privateKey)] }

/** A real OpenID provider with one fixed client. `claims` changes what it says of a user, and null there deletes one. */
export const openIdProvider = async (root: string, { givesRefreshTokens = true, hasFullIdTokens = false } = {}) => {
  const server = createServer()
  const issuer = `http://127.0.0.1:${await bind(server)}`
  onTestFinished(() => server.close().closeAllConnections())
  const known = { options: { issuer, clientId, clientSecret }, claims: {}, isDown: false, refreshes: 0 }
  const provider = new Provider(issuer, {
    jwks,
    clients: [
      {
        client_id: clientId,
        client_secret: clientSecret,
        grant_types: ["authorization_code", ...(givesRefreshTokens ? ["refresh_token"] : [])],
        redirect_uris: [`${root}/oauth/callback`, `${root}/mcp/accounts/work/callback`]
      }
    ],
    claims: { email: ["email", "email_verified", "hd"], profile: ["groups"] },
    findAccount: (_, sub) =>
      known.claims[sub] === null
        ? undefined
        : {
            accountId: sub,
            claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, ...known.claims[sub] })
          },
    rotateRefreshToken: true,
    conformIdTokenClaims: !hasFullIdTokens,
    ttl: { AccessToken: 600, Grant: 1e7, IdToken: 600, Interaction: 600, RefreshToken: 1e7, Session: 600 }
  })
  provider.on("refresh_token.consumed", () => known.refreshes++)
  const serve = provider.callback()
  server.on("request", (request, response) => {
    if (known.isDown || known.downAt === request.url) return response.writeHead(known.downWith ?? 503).end()
    if (request.url !== "/.well-known/oauth-authorization-server") return serve(request, response)
    // As some providers do, it leaves out here what belongs to OpenID.
    return response.end(
      JSON.stringify({ issuer, authorization_endpoint: `${issuer}/auth`, token_endpoint: `${issuer}/token` })
    )
  })
  return known
}

export const loginTools = [
  Tool.make("whoami", { execute: (_, { caller }) => caller }),
  Tool.make("credentials", { execute: (_, { auth }) => JSON.stringify(auth) }),
  Tool.make("write", { scopes: ["write"], execute: () => "written" })
]

/** Serves on a port that is known beforehand. `restart` keeps the port and the state folder, and takes other options. */
export const serveAt = async (port: number, options, services = Layer.empty) => {
  const stateDir = options.stateDir ?? stateFolder()
  const served = { root: `http://127.0.0.1:${port}`, stateDir, logs: [] }
  let runtime
  const start = async (given) => {
    const layer = Http.run({ name: "notes", items: loginTools, publicUrl: served.root, stateDir, port, ...given })
    runtime = ManagedRuntime.make(Layer.provideMerge(layer, Layer.merge(services, captureLogs(served.logs))))
    served.server = await runtime.runPromise(Effect.map(Server.Server, (server) => server))
  }
  onTestFinished(() => runtime.dispose())
  await start(options)
  return Object.assign(served, {
    restart: async (more = {}) => {
      await runtime.dispose()
      await start({ ...options, ...more })
      // `fetch` may not have noticed yet that the connections which it keeps have been closed.
      await eventually(() =>
        fetch(`${served.root}/health`).then(
          ({ ok }) => ok,
          () => false
        )
      )
    }
  })
}

/** A server whose users sign in at a service like GitHub, or with `kind: "openid"` at an OpenID provider. */
export const withLogin = async ({ kind = "github", provider: how = {}, server = {}, services, ...login } = {}) => {
  const port = await freePort()
  const provider = await (kind === "github" ? service(how) : openIdProvider(`http://127.0.0.1:${port}`, how))
  const options = kind === "github" ? Auth.github({ ...provider.client, url: provider.url }) : provider.options
  const authWith = (more = {}) => Auth.login({ provider: options, allow: ["*@example.com"], ...login, ...more })
  return Object.assign(await serveAt(port, { auth: authWith(), ...server }, services), { provider, authWith })
}

export const redirectUri = "http://127.0.0.1:1/host-callback"

export const postJson = (url: string, body) =>
  fetch(url, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) })

/** A host that speaks OAuth by hand, so that a test can do each step wrong. */
export const hostAt = async (root: string, metadata = {}) => {
  const description = {
    client_name: "Test host",
    redirect_uris: [redirectUri],
    token_endpoint_auth_method: "none",
    ...metadata
  }
  const client = metadata.client_id ? description : await (await postJson(`${root}/oauth/register`, description)).json()
  const verifier = randomUUID() + randomUUID()
  const token = async (form, at = root) => {
    const { client_id, client_secret } = client
    const body = new URLSearchParams({ client_id, ...(client_secret && { client_secret }), ...form })
    const response = await fetch(`${at}/oauth/token`, { method: "POST", body })
    return { status: response.status, ...(await response.json()) }
  }
  const host = {
    client,
    token,
    authorizationUrl: (more = {}) =>
      `${root}/oauth/authorize?${new URLSearchParams({
        response_type: "code",
        client_id: client.client_id,
        redirect_uri: description.redirect_uris[0],
        state: "host-state",
        code_challenge: createHash("sha256").update(verifier).digest("base64url"),
        code_challenge_method: "S256",
        resource: `${root}/mcp`,
        ...more
      }).toString()}`,
    /** The code that a user brings back, if any. */
    code: async (user = new User("ada"), more = {}) =>
      new URL((await user.goThrough(host.authorizationUrl(more))).url).searchParams.get("code"),
    exchange: (code, more = {}) =>
      token({
        grant_type: "authorization_code",
        code,
        code_verifier: verifier,
        redirect_uri: description.redirect_uris[0],
        ...more
      }),
    signIn: async (user?, more?) =>
      host.exchange(await host.code(typeof user === "string" ? new User(user) : user, more)),
    refresh: ({ refresh_token }, more = {}, at = root) =>
      token({ grant_type: "refresh_token", refresh_token, ...more }, at)
  }
  return host
}

/** The text of a tool's result, or the HTTP status if the call was refused. `token` may be what the token endpoint gave. */
export const callAs = async (root: string, token, name = "whoami", args = {}) => {
  const headers = { authorization: `Bearer ${token.access_token ?? token}` }
  const response = await postStateless(root, call(1, name, args), { headers })
  if (response.status !== 200) return response.status
  const reply = await replyIn(response)
  return reply.error?.message ?? textOf(reply)
}

export const linkIn = (text: string) => /http\S+\?connect=[\w-]+/.exec(text)?.[0]
