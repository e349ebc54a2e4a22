/**
 * The errors for a peer that only this library makes. They are part of `Errors.WireError`, but their classes are not
 * exported from the package: the peer is told their messages as they are.
 */
import * as Data from "effect/Data"

/** A call was ended to make room, after its handler had begun. It invites no retry, which could repeat a side effect. */
export class Preempted extends Data.TaggedError("Preempted")<{ readonly reason: string }> {
  override get message(): string {
    return `Overloaded: ${this.reason}. The call was interrupted, and may have taken effect`
  }
}

/** The node that ran a call has gone silent. */
export class NodeLost extends Data.TaggedError("NodeLost") {
  override get message(): string {
    return "Timed out: the node that ran this call no longer answers for it, and the call may have taken effect"
  }
}

/** A request needs an extension that the client has not declared. */
export class MissingExtension extends Data.TaggedError("MissingExtension")<{ readonly extension: string }> {
  override get message(): string {
    return `This request needs the client capability extensions.${this.extension}`
  }
}

/** An access token or an API key failed the check that `message` names. */
export class TokenRefused extends Data.TaggedError("TokenRefused")<{ readonly message: string }> {}

/** The server cannot do or finish the work, for a reason that is no secret. */
export class ServerFault extends Data.TaggedError("ServerFault")<{ readonly message: string }> {}

/** The JSON-RPC error of another server, or of another node. It keeps the code that it came with. */
export class ForwardedError extends Data.TaggedError("ForwardedError")<{
  readonly code: number
  readonly message: string
  /** Its `data`, which would be many times larger if it were kept parsed. */
  readonly json: string | undefined
}> {
  constructor({ code, message, data }: { readonly code: number; readonly message: string; readonly data?: unknown }) {
    super({ code, message, json: JSON.stringify(data) })
  }
}
