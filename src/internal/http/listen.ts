/** A Node server of our own: its limits on sockets, and its graceful end. */
import { createServer, type Server } from "node:http"
import { Server as NetServer, type Socket } from "node:net"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import type { HttpServer } from "effect/http/HttpServer"
import type * as Scope from "effect/Scope"
import { InvalidConfig } from "../../Errors.ts"
import { mount } from "./routes.ts"
import { drain, type Site } from "./site.ts"
import { inTurns } from "./turns.ts"

const stallMillis = 30_000
const checkMillis = 2000
/** Longer than the minute for which load balancers commonly keep a connection, so that it is they who close it. */
const keepAliveMillis = 65_000
/** How long requests that were already on their way are still served, once the server has stopped listening. */
const graceMillis = 250
const flushMillis = 2000

/** Node tells nothing of a write or a body until all of it has passed, so each 256 KiB gets a second more. */
const patienceFor = (bytes: number): number => stallMillis + 1000 * Math.floor(bytes / 2 ** 18)

/** The open connections, each with when its writes last made progress. */
type Sockets = ReadonlyMap<Socket, { flushed: number; since: number }>

const socketsOf = (server: Server): Sockets => {
  const sockets = new Map<Socket, { flushed: number; since: number }>()
  server.on("connection", (socket) => {
    sockets.set(socket, { flushed: 0, since: performance.now() })
    socket.once("close", () => sockets.delete(socket))
  })
  return sockets
}

/** Node has timeouts for reading, and none for a write that makes no progress. */
const cutStalledWrites = (sockets: Sockets): Effect.Effect<never> => {
  const check = (): void => {
    const now = performance.now()
    for (const [socket, last] of sockets) {
      const flushed = socket.writableLength === 0 ? Number.NaN : socket.bytesWritten - socket.writableLength
      if (flushed !== last.flushed) Object.assign(last, { flushed, since: now })
      else if (now - last.since >= patienceFor(socket.writableLength)) socket.destroy()
    }
  }
  return Effect.callback(() => {
    const timer = setInterval(check, checkMillis).unref()
    return Effect.sync(() => clearInterval(timer))
  })
}

/** In real time, even under a test clock. */
const within = (millis: number, register: (done: () => void) => void): Effect.Effect<void> =>
  Effect.callback((resume) => {
    const timer = setTimeout(resume, millis, Effect.void)
    register(() => {
      clearTimeout(timer)
      resume(Effect.void)
    })
  })

const shutDown = Effect.fnUntraced(function* (server: Server, sockets: Sockets, site: Site) {
  site.phase = "closing"
  // `http.Server` would also drop its idle connections at once, under requests that are in transit.
  const closed = new Promise<unknown>((resolve) => NetServer.prototype.close.call(server, resolve))
  const untilClosed = (millis: number): Effect.Effect<void> => within(millis, (done) => void closed.then(done))
  yield* untilClosed(graceMillis)
  const closeIdle = (): void => {
    // To Node, a connection that has never been used is not idle, and one whose last reply is being flushed is.
    for (const socket of sockets.keys()) if (socket.bytesRead === 0) socket.destroy()
    if ([...sockets.keys()].every((socket) => socket.writableLength === 0)) server.closeIdleConnections()
  }
  // A balancer takes a request elsewhere when its connection is closed, and not when it is answered with 503.
  closeIdle()
  const closing = setInterval(closeIdle, 20)
  yield* drain(site)
  yield* untilClosed(flushMillis)
  clearInterval(closing)
  server.closeAllConnections()
  server.close()
})

const reasons: Readonly<Record<string, string>> = {
  EADDRINUSE: "is already in use; stop what is listening there, or choose another port",
  EACCES: "may not be bound by this user; choose a port above 1023",
  EADDRNOTAVAIL: "is not an address of this machine",
  ENOTFOUND: "has a host name that does not resolve"
}

export const listen: (
  site: Site,
  host: string,
  port: number
) => Effect.Effect<HttpServer["Service"], InvalidConfig, Scope.Scope> = Effect.fnUntraced(function* (
  site: Site,
  host: string,
  port: number
) {
  if (!Number.isInteger(port) || port < 0 || port > 65_535) {
    return yield* new InvalidConfig({ field: "port", problem: "must be a whole number from 0 to 65535" })
  }
  const server = createServer({
    headersTimeout: stallMillis,
    requestTimeout: patienceFor(site.engine.limits.maxMessageBytes),
    connectionsCheckingInterval: checkMillis,
    keepAliveTimeout: keepAliveMillis
  })
  server.maxConnections = 2 * site.settings.maxStreams + site.settings.maxRunning
  const sockets = socketsOf(server)
  yield* Effect.forkScoped(cutStalledWrites(sockets))

  const router = yield* HttpRouter.make
  // The server's services are provided once, below, so a request's context is a handler's as it stands.
  yield* mount(router, site, (context) => context)
  const options = { host, port, backlog: 4096, disablePreemptiveShutdown: true }
  const http = yield* Effect.mapError(
    NodeHttpServer.make(() => server, options),
    ({ cause }) => {
      const { code = "", message } = cause as NodeJS.ErrnoException
      return new InvalidConfig({
        field: `The address ${host}:${port}`,
        problem: reasons[code] ?? `cannot be bound: ${message}`
      })
    }
  )
  // Merged into one flat map, which has room for what each request adds. A layered one would be copied every time.
  const context = site.engine.contextFor(yield* Effect.context<Scope.Scope>()) as Context.Context<Scope.Scope>
  // With no listener for `upgrade`, a request that offers HTTP/2, as some clients' do, is served like any other.
  server.on("request", yield* Effect.setContext(inTurns(router.asHttpEffect()), context))
  yield* Effect.addFinalizer(() => shutDown(server, sockets, site))
  return http
})
