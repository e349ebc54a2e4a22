/** A Node server of our own. */
import { identity } from "effect/Function"
import { lookup } from "node:dns/promises"
import { createServer, type Server } from "node:http"
import { BlockList } from "node:net"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { HttpServer } from "effect/http/HttpServer"
import type * as Scope from "effect/Scope"
import { InvalidConfig } from "../../../../Errors.ts"
import { KiB } from "../../../base/bounds.ts"
import { maxHeaderLines } from "../headers.ts"
import { patienceFor, stallMillis } from "../socket.ts"
import type { HttpState } from "../state.ts"
import { refusal } from "../../../protocol/messages.ts"
import { Connections } from "./connections.ts"
import { shutDown } from "./shutdown.ts"
import { NodeSockets } from "./socket.ts"
import { checkMillis, cutStalledWrites, socketsOf } from "./stalls.ts"
import { listenerFor } from "./turns.ts"

/** Longer than the minute for which load balancers commonly keep a connection, so that it is they who close it. */
const keepAliveMillis = 65_000

const limitConnections = (server: Server, { core, settings, write }: HttpState): Connections => {
  const connections = new Connections(2 * settings.maxStreams + settings.maxRunning, core.memory, (error) => {
    core.monitor.refused(error)
    return write(refusal(error))
  })
  server.on("connection", (socket) => {
    connections.accept(socket)
    // Node accepts one connection in each turn of the event loop, so turns must be short while more are arriving.
    core.scheduler.postpone()
  })
  return connections
}

const reasons: Readonly<Record<string, string>> = {
  EADDRINUSE: "is already in use; stop what is listening there, or choose another port",
  EACCES: "may not be bound by this user; choose a port above 1023",
  EADDRNOTAVAIL: "is not an address of this machine",
  ENOTFOUND: "has a host name that does not resolve"
}

const refused = (host: string, port: number, problem: string): InvalidConfig =>
  new InvalidConfig({ field: `The address ${host.includes(":") ? `[${host}]` : host}:${port}`, problem })

const unbound = (host: string, port: number, cause: unknown): InvalidConfig => {
  const { code = "", message } = cause as NodeJS.ErrnoException
  return refused(host, port, reasons[code] ?? `cannot be bound: ${message}`)
}

const isLoopback = (address: string, family: number): boolean => {
  const loopback = new BlockList()
  loopback.addSubnet("127.0.0.0", 8)
  loopback.addAddress("::1", "ipv6")
  return loopback.check(address, family === 6 ? "ipv6" : "ipv4")
}

const exposed =
  "is not loopback, and the server would let anyone in. Set auth, or write auth: Auth.none to allow that. " +
  "Under Cli.run or the command, set SLUICE_MCP_API_KEYS, or add --no-auth"

/** The address for a server that checks nobody. The host is resolved first, since `0` or a name can mean any interface. */
export const loopbackOf = (host: string, port: number): Effect.Effect<string, InvalidConfig> =>
  Effect.flatMap(
    Effect.tryPromise({ try: () => lookup(host), catch: (cause) => unbound(host, port, cause) }),
    ({ address, family }) => (isLoopback(address, family) ? Effect.succeed(address) : refused(host, port, exposed))
  )

export const listen: (
  state: HttpState,
  host: string,
  port: number
) => Effect.Effect<HttpServer["Service"], InvalidConfig, Scope.Scope> = Effect.fnUntraced(function* (
  state: HttpState,
  host: string,
  port: number
) {
  if (!Number.isInteger(port) || port < 0 || port > 65_535) {
    return yield* new InvalidConfig({ field: "port", problem: "must be a whole number from 0 to 65535" })
  }
  const server = createServer({
    headersTimeout: stallMillis,
    requestTimeout: patienceFor(state.core.limits.maxMessageBytes),
    connectionsCheckingInterval: checkMillis,
    keepAliveTimeout: keepAliveMillis,
    // The routes check it, since Node would also miss a Host that it has dropped for being one line too many.
    requireHostHeader: false,
    // How much of a body Node reads before it is wanted. From Node 22 the default is four times this.
    highWaterMark: 16 * KiB
  })
  // Node drops the lines past this, so one more than we allow tells that there were too many.
  server.maxHeadersCount = maxHeaderLines + 1
  const connections = limitConnections(server, state)
  const sockets = socketsOf(server)
  yield* Effect.forkScoped(cutStalledWrites(sockets))

  const options = { host, port, backlog: 4096, disablePreemptiveShutdown: true }
  const http = yield* Effect.mapError(
    NodeHttpServer.make(() => server, options),
    ({ cause }) => unbound(host, port, cause)
  )
  // Merged into one flat map, which has room for what each request adds. A layered one would be copied every time.
  const context = state.core.contextFor(yield* Effect.context<Scope.Scope>()) as Context.Context<Scope.Scope>
  // The server's services are provided once, here, so a request's context is a handler's as it stands.
  const serve = yield* Effect.setContext(listenerFor(new NodeSockets(state, connections), identity), context)
  // With no listener for `upgrade`, a request that offers HTTP/2, as some clients' do, is served like any other.
  server.on("request", connections.begin.bind(connections)).on("request", serve)
  yield* Effect.addFinalizer(() => shutDown(server, sockets, state))
  return http
})
