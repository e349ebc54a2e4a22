/** Connects to a server of which only the command or the URL is known. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { ClientConnection, type ConnectionOptions } from "./connection.ts"
import { type ClientError, Disconnected, statusOf } from "./errors.ts"
import type { RemoteOptions } from "./http/remote.ts"
import { sseTransport } from "./http/sse.ts"
import { httpTransport } from "./http/streamable.ts"
import { inProcess } from "./inProcess.ts"
import { type UpstreamLimits, upstreamLimits } from "./limits.ts"
import { handshake, type Introduction, negotiate, type Negotiated } from "./negotiate.ts"
import type { Spawn, SpawnOptions, Target } from "./target.ts"
import type { Transport } from "./transport.ts"

export interface ConnectOptions
  extends
    Introduction,
    Omit<ConnectionOptions, "limits">,
    Pick<SpawnOptions, "onStderr">,
    Omit<RemoteOptions, "maxFrameBytes"> {
  /** Absent on a runtime that cannot start a program. */
  readonly spawn: Spawn | undefined
  /** Whether the connection carries the calls of several callers. */
  readonly isShared?: boolean | undefined
  readonly limits?: Partial<UpstreamLimits> | undefined
}

export interface Connected extends Negotiated {
  readonly connection: ClientConnection
  /**
   * Whether the connection is one channel, which misses no notification while it lasts. Streamable HTTP outlives both its
   * streams and a restart of the server.
   */
  readonly isContinuous: boolean
}

type Connecting = Effect.Effect<Connected, ClientError, Scope.Scope>

/** An attempt to connect that fails leaves nothing open, so that the next can follow it in the same scope. */
const attempt = (connecting: Connecting): Connecting =>
  Effect.flatMap(Effect.flatMap(Effect.scope, Scope.fork), (scope) =>
    Effect.onError(Scope.provide(connecting, scope), (cause) => Scope.close(scope, Exit.failCause(cause)))
  )

/** Proxies close a response that has been silent for long, and an HTTP+SSE session would end with it. */
const keepAlive = ({ connection }: Connected): Effect.Effect<unknown, never, Scope.Scope> =>
  connection
    .request("ping", {})
    .pipe(Effect.timeout("1 minute"), Effect.ignore, Effect.delay("1 minute"), Effect.forever, Effect.forkScoped)

/** stderr is a pipe of its own, so the end of a complaint may be read this long after the handshake's reply. */
const complaintMillis = 250

/**
 * Python's SDK writes hundreds of lines about a method that it does not know, such as our probe. They are left out, from
 * the first of them until the connection is made.
 */
const withoutComplaints = (
  onStderr: SpawnOptions["onStderr"]
): { readonly write: (line: string) => void; readonly resume: (millis: number) => Effect.Effect<void> } => {
  let isComplaining = false
  let until = Number.POSITIVE_INFINITY
  return {
    write: (line) => {
      isComplaining ||= line.includes("Failed to validate request")
      if (!isComplaining || performance.now() >= until) onStderr?.(line)
    },
    resume: (millis) => Effect.sync(() => void (until = Math.min(until, performance.now() + millis)))
  }
}

/** This waits as long as the server takes, so the deadline is the caller's to set. */
export const connect = (target: Target, options: ConnectOptions): Connecting => {
  const limits = { ...upstreamLimits, ...options.limits }
  const over = (transport: Transport<ClientError>, open: typeof negotiate, isContinuous: boolean): Connecting =>
    attempt(
      Effect.flatMap(ClientConnection.open(transport, { ...options, limits }), (connection) =>
        Effect.map(open(connection, options), (negotiated) => ({ ...negotiated, connection, isContinuous }))
      )
    )

  if ("server" in target)
    return over(inProcess(target, limits.maxFrameBytes, options.isShared === true), handshake, true)

  if ("url" in target) {
    const remote = { ...options, maxFrameBytes: limits.maxFrameBytes }
    const streamable = over(httpTransport(target, remote), negotiate, false)
    const sse = Effect.tap(over(sseTransport(target, remote), handshake, true), keepAlive)
    return Effect.catch(streamable, (refusal) =>
      [400, 404, 405].includes(statusOf(refusal) ?? 0)
        ? // If the GET is refused as well, the refusal of the POST says more, unless the GET asks for credentials.
          Effect.mapError(sse, (error) => ((statusOf(error) ?? 401) === 401 ? error : refusal))
        : Effect.fail(refusal)
    )
  }

  if (options.spawn === undefined)
    return Effect.fail(new Disconnected({ reason: "This runtime cannot start a program" }))
  const stderr = withoutComplaints(options.onStderr)
  const child = options.spawn(target, { maxFrameBytes: limits.maxFrameBytes, onStderr: stderr.write })
  // Some older servers exit on the probe, or refuse whatever follows it. A new process gets the handshake first.
  return Effect.catch(over(child, negotiate, true), (error) =>
    error._tag === "BadReply" ? Effect.fail(error) : Effect.andThen(stderr.resume(0), over(child, handshake, true))
  ).pipe(Effect.tap(stderr.resume(complaintMillis)))
}
