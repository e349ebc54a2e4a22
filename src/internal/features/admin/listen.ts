/** The admin listener. `package.json` maps `#node-admin` to this file where Node's modules exist. */
import { once } from "node:events"
import { createServer, type IncomingMessage, type Server } from "node:http"
import type { AddressInfo } from "node:net"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import type * as Scope from "effect/Scope"
import { InvalidConfig } from "../../../Errors.ts"
import { checkOptions } from "../../base/options.ts"
import { decodeBase64, digest } from "../../base/platform.ts"
import { bearerIn, unwrapKey } from "../../dispatch/contract.ts"
import { guards, json, type PageResponse } from "../../oauth/page.ts"
import type { ServerCore } from "../../server/core.ts"
import { isPlaceholder } from "../../transport/auth/apiKeys.ts"
import { checkPort, loopbackOr, unbound } from "../../transport/http/node/address.ts"
import { metricsOf } from "./metrics.ts"
import { statusPage } from "./page.ts"
import { type Reading, statusOf, watch } from "./status.ts"

interface Options {
  readonly host?: string | undefined
  readonly port: number
  readonly key?: string | undefined
}

/** They take nothing from the memory budget, since the page must work when that is full. */
const maxConnections = 32
const patienceMillis = 10_000

const text = (status: number, body: string, headers?: PageResponse["headers"]): PageResponse => ({
  status,
  headers: { "content-type": "text/plain; charset=utf-8", ...headers },
  body
})

const routes: ReadonlyMap<string, (reading: Reading) => PageResponse> = new Map([
  ["/", (reading: Reading) => statusPage(statusOf(reading))],
  ["/status.json", (reading) => json(statusOf(reading))],
  [
    "/metrics",
    (reading) => text(200, metricsOf(reading), { "content-type": "text/plain; version=0.0.4; charset=utf-8" })
  ]
])

type Guard = (request: IncomingMessage) => PageResponse | undefined

const passwordIn = (authorization = ""): string | undefined => {
  const encoded = /^Basic +([\w+/]+=*) *$/i.exec(authorization)?.[1]
  return encoded && /:(.*)/s.exec(new TextDecoder().decode(decodeBase64(encoded)))?.[1]
}

/** Only digests under a secret salt are compared, so the time that it takes says nothing of how near a guess was. */
const byKey = (key: string): Guard => {
  const salt = crypto.randomUUID()
  const expected = digest(salt + key)
  return ({ headers: { authorization } }) =>
    digest(salt + (bearerIn({ authorization }) ?? passwordIn(authorization) ?? "")) === expected
      ? undefined
      : text(401, "Give the admin key as a bearer token, or as the password with any user name.\n", {
          "www-authenticate": 'Basic realm="admin", charset="UTF-8"'
        })
}

/** A page that has rebound its own name to this address sends that name. Any port will do, for the sake of tunnels. */
const byHost =
  (host: string): Guard =>
  ({ headers }) => {
    const name = (headers.host ?? "").toLowerCase().replace(/:\d+$/, "")
    return name === host.toLowerCase() || /^(?:localhost|127(?:\.\d{1,3}){3}|\[::1\])$/.test(name)
      ? undefined
      : text(403, "Without an admin key, this is served only as localhost.\n")
  }

const checkKey = (pasted: string): Effect.Effect<string, InvalidConfig> => {
  const key = unwrapKey(pasted)
  if (key !== undefined && /^[!-~]+$/.test(key) && !isPlaceholder(key)) return Effect.succeed(key)
  const problem = "must be one word of ASCII, and neither empty nor a placeholder; check that its variable is set"
  return new InvalidConfig({ field: "Admin.layer.key", problem })
}

const bind = (host: string, port: number): Effect.Effect<Server, InvalidConfig, Scope.Scope> => {
  const server = createServer({ requestTimeout: patienceMillis, connectionsCheckingInterval: 1000 })
  // With one request for each connection, none is kept idle, and none queues up responses.
  Object.assign(server, { maxConnections, maxRequestsPerSocket: 1, timeout: patienceMillis })
  return Effect.acquireRelease(
    Effect.tryPromise({
      try: () => once(server.listen(port, host), "listening").then(() => server),
      catch: (cause) => unbound(host, port, cause)
    }),
    () => Effect.promise(() => new Promise((closed) => server.close(closed).closeAllConnections()))
  )
}

/** Checks the options, and gives the address to listen on with the guard for each request. */
export const settingsOf: (options: Options) => Effect.Effect<readonly [host: string, guard: Guard], InvalidConfig> =
  Effect.fnUntraced(function* (options: Options) {
    yield* checkOptions(options, { host: "string", port: "number", key: "string" }, "Admin.layer")
    const { port, key } = options
    const host = options.host?.replace(/^\[(.*)\]$/, "$1") || "127.0.0.1"
    yield* checkPort(port, "Admin.layer.port")
    if (key !== undefined) return [host, byKey(yield* checkKey(key))] as const
    const exposed = "is not loopback, and anyone could read the server's status there. Give admin a key"
    return [yield* loopbackOr(host, port, exposed), byHost(host)] as const
  })

const listen = (core: ServerCore, options: Options): Effect.Effect<void, InvalidConfig, Scope.Scope> =>
  Effect.gen(function* () {
    const [host, guard] = yield* settingsOf(options)
    const read = yield* watch(core)
    const server = yield* bind(host, options.port)

    const answer = (request: IncomingMessage): Effect.Effect<PageResponse> => {
      const refusal = guard(request)
      if (refusal !== undefined) return Effect.succeed(refusal)
      const route = routes.get(request.url!.split("?")[0]!)
      if (route === undefined) return Effect.succeed(text(404, `The paths are ${[...routes.keys()].join(", ")}\n`))
      if (request.method === "GET" || request.method === "HEAD") return Effect.map(read, route)
      return Effect.succeed(text(405, "This is read-only.\n", { allow: "GET, HEAD" }))
    }
    const run = Effect.runForkWith(yield* Effect.context<never>())
    server.on("error", (error) => run(Effect.logWarning(`The admin listener has failed: ${error.message}`)))
    server.on("request", (request, response) =>
      Effect.suspend(() => answer(request)).pipe(
        Effect.catchCause((cause) => Effect.as(Effect.logError(cause), text(500, "See the server's log.\n"))),
        Effect.map(({ status, headers, body }) =>
          response.writeHead(status, { ...guards, ...headers, connection: "close" }).end(body)
        ),
        run
      )
    )
    const bound = server.address() as AddressInfo
    const address = bound.family === "IPv6" ? `[${bound.address}]` : bound.address
    yield* Effect.logInfo(`The status page is at http://${address}:${bound.port}/ and metrics are at /metrics`)
  }).pipe(Effect.provideService(References.LogToStderr, true))

export const nodeAdmin: { readonly listen: typeof listen } | undefined = { listen }
