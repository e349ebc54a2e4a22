/** Connects to a server of which only the command or the URL is known. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { ClientConnection, type ConnectionOptions } from "./connection.ts"
import { type ClientError, Disconnected, statusOf } from "./errors.ts"
import { sseTransport } from "./http/sse.ts"
import { httpTransport } from "./http/streamable.ts"
import { type UpstreamLimits, upstreamLimits } from "./limits.ts"
import { handshake, type Introduction, negotiate, type Negotiated } from "./negotiate.ts"
import type { Spawn, SpawnOptions, Target } from "./target.ts"
import type { Transport } from "./transport.ts"

export interface ConnectOptions
  extends Introduction, Omit<ConnectionOptions, "limits">, Pick<SpawnOptions, "onStderr"> {
  /** Absent on a runtime that cannot start a program. */
  readonly spawn: Spawn | undefined
  readonly limits?: Partial<UpstreamLimits> | undefined
}

export interface Connected extends Negotiated {
  readonly connection: ClientConnection
  /** Whether the transport names the request that a message of the server belongs to. */
  readonly tiesMessages: boolean
}

type Connecting = Effect.Effect<Connected, ClientError, Scope.Scope>

/** An attempt to connect that fails leaves nothing open, so that the next can follow it in the same scope. */
const attempt = (connecting: Connecting): Connecting =>
  Effect.flatMap(Effect.flatMap(Effect.scope, Scope.fork), (scope) =>
    Effect.onError(Scope.provide(connecting, scope), (cause) => Scope.close(scope, Exit.failCause(cause)))
  )

/** Node's `fetch` gives up on a response that is silent for five minutes, and an HTTP+SSE session would end with it. */
const keepAlive = ({ connection }: Connected): Effect.Effect<unknown, never, Scope.Scope> =>
  connection
    .request("ping", {})
    .pipe(Effect.timeout("1 minute"), Effect.ignore, Effect.delay("1 minute"), Effect.forever, Effect.forkScoped)

/** This waits as long as the server takes, so the deadline is the caller's to set. */
export const connect = (target: Target, options: ConnectOptions): Connecting => {
  const limits = { ...upstreamLimits, ...options.limits }
  const over = (transport: Transport<ClientError>, open: typeof negotiate, tiesMessages: boolean): Connecting =>
    attempt(
      Effect.flatMap(ClientConnection.open(transport, { ...options, limits }), (connection) =>
        Effect.map(open(connection, options), (negotiated) => ({ ...negotiated, connection, tiesMessages }))
      )
    )

  if ("url" in target) {
    const streamable = over(httpTransport(target, limits.maxFrameBytes), negotiate, true)
    const sse = Effect.tap(over(sseTransport(target, limits.maxFrameBytes), handshake, false), keepAlive)
    return Effect.catch(streamable, (refusal) =>
      [400, 404, 405].includes(statusOf(refusal) ?? 0)
        ? // If the GET is refused as well, the refusal of the POST says more, unless the GET asks for credentials.
          Effect.mapError(sse, (error) => ((statusOf(error) ?? 401) === 401 ? error : refusal))
        : Effect.fail(refusal)
    )
  }

  if (options.spawn === undefined)
    return Effect.fail(new Disconnected({ reason: "This runtime cannot start a program" }))
  const child = options.spawn(target, { maxFrameBytes: limits.maxFrameBytes, onStderr: options.onStderr })
  // Some older servers exit on the probe, or refuse whatever follows it. A new process gets the handshake first.
  return Effect.catch(over(child, negotiate, false), (error) =>
    error._tag === "BadReply" ? Effect.fail(error) : over(child, handshake, false)
  )
}
