/** A Node server of our own. */
import { identity } from "effect/Function"
import { createServer, type Server } from "node:http"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { HttpServer } from "effect/http/HttpServer"
import type * as Scope from "effect/Scope"
import type { InvalidConfig } from "../../../../Errors.ts"
import { KiB } from "../../../base/bounds.ts"
import { maxHeaderLines } from "../headers.ts"
import { patienceFor, stallMillis } from "../socket.ts"
import type { HttpState } from "../state.ts"
import { refusal } from "../../../protocol/messages.ts"
import { checkPort, loopbackOr, unbound } from "./address.ts"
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

const exposed =
  "is not loopback, and the server would let anyone in. Set auth, or write auth: Auth.none to allow that. " +
  "Under Cli.run or the command, set SLUICE_MCP_API_KEYS, or add --no-auth"

export const loopbackOf = (host: string, port: number): Effect.Effect<string, InvalidConfig> =>
  loopbackOr(host, port, exposed)

export const listen: (
  state: HttpState,
  host: string,
  port: number
) => Effect.Effect<HttpServer["Service"], InvalidConfig, Scope.Scope> = Effect.fnUntraced(function* (
  state: HttpState,
  host: string,
  port: number
) {
  yield* checkPort(port, "port")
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
