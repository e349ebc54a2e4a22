/** The ways in which a client's request can fail. */
import * as Data from "effect/Data"

/** The server answered with a JSON-RPC error. `Errors.codes` has the code of each kind. */
export class RpcError extends Data.TaggedError("RpcError")<{
  readonly code: number
  readonly message: string
  readonly data?: unknown
  /** @internal Whether the transport knows that the request was refused before any of it ran. */
  readonly didNotRun?: boolean
}> {}

/** The server's reply is malformed, or past one of the client's limits. The connection goes on. */
export class BadReply extends Data.TaggedError("BadReply")<{
  readonly message: string
  /** @internal Whether the reply came, and was dropped for want of memory. */
  readonly hadNoRoom?: boolean
}> {}

export const noRoom = (): BadReply =>
  new BadReply({ message: "The server's reply found no room in limits.memory", hadNoRoom: true })

/** No reply can come: the connection has ended, or the transport has lost this request. */
export class Disconnected extends Data.TaggedError("Disconnected")<{
  /** A sentence for the operator. It may name a command or a host, so it is not for another client to see. */
  readonly reason?: string
  /** The HTTP status that the server refused the request with. */
  readonly status?: number
  /** @internal Present if it has refused the credentials: its `WWW-Authenticate` header, which may be empty. */
  readonly challenge?: string | undefined
  readonly cause?: unknown
  /** @internal Whether it is certain that the request did not run. Without this, it may have. */
  readonly didNotRun?: boolean
}> {
  override get message(): string {
    return this.reason ?? "The connection to the server has ended"
  }
}

export type ClientError = RpcError | BadReply | Disconnected

/** The HTTP status that the server refused the request with, if it did. */
export const statusOf = (error: ClientError): number | undefined =>
  error._tag === "Disconnected" ? error.status : undefined

export const challengeOf = (error: unknown): string | undefined =>
  error instanceof Disconnected ? error.challenge : undefined

/** Only such a request may be sent again. */
export const didNotRun = (error: ClientError): boolean => error._tag !== "BadReply" && error.didNotRun === true

/** The same failure, with what is known of whether its request ran. */
export const knowing = (error: ClientError, known: { readonly didNotRun: boolean }): ClientError => {
  if (error._tag === "BadReply" || didNotRun(error) === known.didNotRun) return error
  if (error._tag === "RpcError")
    return new RpcError({ code: error.code, message: error.message, data: error.data, ...known })
  const { status } = error
  return new Disconnected({
    reason: error.message,
    cause: error.cause,
    ...(status !== undefined && { status }),
    ...known
  })
}
