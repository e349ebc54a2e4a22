/**
 * Defines the server's errors and their JSON-RPC codes.
 *
 * A handler fails with `ToolError` to send a message to the model, and with `InvalidArgument` or `ResourceNotFound` to
 * say that the request is wrong. Any other failure becomes `Internal`, and its cause is only logged.
 */
import * as Data from "effect/Data"
import type {
  ForwardedError,
  MissingExtension,
  NodeLost,
  Preempted,
  ServerFault,
  TokenRefused
} from "./internal/base/errors.ts"
import { Mistake } from "./internal/base/mistake.ts"

/**
 * A failure whose `message` is meant for the model. The call ends as an `isError` result with that text.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Errors, Tool } from "sluice-mcp"
 *
 * const weather = Tool.make("weather", {
 *   handler: () => Effect.fail(new Errors.ToolError({ message: "The weather station is offline" }))
 * })
 * ```
 */
export class ToolError extends Data.TaggedError("ToolError")<{ readonly message: string; readonly cause?: unknown }> {
  constructor(fields: { readonly message: string; readonly cause?: unknown }) {
    if (typeof fields.message !== "string") throw new Mistake("ToolError takes an object: new ToolError({ message })")
    super(fields)
  }
}

/** A handler fails with this when the arguments are wrong. The peer gets a fixed text, never this `message`. */
export class InvalidArgument extends Data.TaggedError("InvalidArgument")<{
  readonly message: string
  readonly cause?: unknown
}> {}

/** No resource has this URI. When a handler fails with it, the peer is told only the URI that it asked for. */
export class ResourceNotFound extends Data.TaggedError("ResourceNotFound")<{ readonly uri: string }> {
  override get message(): string {
    return "Resource not found"
  }
}

/**
 * An ask got no answer, because the user declined or dismissed it, or the client failed or disconnected. If the handler
 * does not catch it, the call ends as an `isError` result.
 */
export class Declined extends Data.TaggedError("Declined")<{ readonly action: "decline" | "cancel" | "unanswered" }> {
  override get message(): string {
    return {
      decline: "The user declined the request",
      cancel: "The user dismissed the request",
      unanswered: "The client did not answer the request"
    }[this.action]
  }
}

/** An ask needs a capability that the client has not declared. */
export class MissingClientCapability extends Data.TaggedError("MissingClientCapability")<{
  readonly capability: "elicitation.form" | "elicitation.url" | "sampling" | "sampling.tools" | "roots"
}> {
  override get message(): string {
    return `This request needs the client capability ${this.capability}`
  }
}

/** A frame is not UTF-8, or not JSON. */
export class ParseError extends Data.TaggedError("ParseError")<{ readonly expected: "UTF-8" | "JSON" }> {
  override get message(): string {
    return `Parse error: the message is not valid ${this.expected}`
  }
}

/** A message breaks a rule of JSON-RPC or of its transport. */
export class InvalidRequest extends Data.TaggedError("InvalidRequest")<{ readonly message: string }> {}

/** A message is too long or too deeply nested. */
export class InputLimit extends Data.TaggedError("InputLimit")<{
  readonly limit: "maxMessageBytes" | "maxDepth" | "memory"
  readonly value: number
}> {
  override get message(): string {
    if (this.limit === "memory")
      return `Parsing this message would take over half of memory (${this.value}); send fewer objects and arrays at once`
    return `The message exceeds ${this.limit} (${this.value})`
  }
}

/** A request id is too long to echo. */
export class InputEnvelope extends Data.TaggedError("InputEnvelope")<{ readonly value: number }> {
  override get message(): string {
    return `The request id exceeds its limit (${this.value} bytes)`
  }
}

/** A whole batch was refused, and none of its members ran. */
export class BatchUnsupported extends Data.TaggedError("BatchUnsupported")<{ readonly message: string }> {}

/** The server does not have this method, in the peer's revision. */
export class MethodNotFound extends Data.TaggedError("MethodNotFound") {
  override get message(): string {
    return "Method not found"
  }
}

/** A parameter is missing or malformed, or names something unknown. */
export class InvalidParams extends Data.TaggedError("InvalidParams")<{ readonly message: string }> {}

/** The `arguments` of a request are too long. Its handler never ran. */
export class ArgumentLimit extends Data.TaggedError("ArgumentLimit")<{ readonly value: number }> {
  override get message(): string {
    return `The arguments exceed maxInputBytes (${this.value})`
  }
}

/** A result is too long. No part of it was written. */
export class OutputLimit extends Data.TaggedError("OutputLimit")<{
  readonly limit: "maxOutputBytes" | "maxMessageBytes"
  readonly value: number
}> {
  override get message(): string {
    return `The result exceeds ${this.limit} (${this.value}); ask for less`
  }
}

/** A handler failed for a reason that is kept private. Search the log for `reference` to find the cause. */
export class Internal extends Data.TaggedError("Internal")<{ readonly reference: string }> {
  override get message(): string {
    return `Internal error (reference ${this.reference})`
  }
}

/** An `Mcp-*` header is missing, is malformed or disagrees with the body. */
export class HeaderMismatch extends Data.TaggedError("HeaderMismatch")<{ readonly message: string }> {}

/** A request names a protocol revision that the server does not speak. */
export class UnsupportedVersion extends Data.TaggedError("UnsupportedVersion")<{ readonly requested: string }> {
  override get message(): string {
    return "Unsupported protocol version"
  }
}

/** The server cannot take the request now. `reason` names the resource that ran out. */
export class Overloaded extends Data.TaggedError("Overloaded")<{ readonly reason: string }> {
  override get message(): string {
    return `Overloaded: ${this.reason}; try again shortly`
  }
}

/** The caller has used up a tool's `rateLimit`. */
export class RateLimited extends Data.TaggedError("RateLimited")<{ readonly retryAfterMs: number }> {
  override get message(): string {
    return `Rate limit reached; try again in ${Math.ceil(this.retryAfterMs / 1000)} s`
  }
}

/** A handler ran past its deadline, or past the end of its connection. */
export class TimedOut extends Data.TaggedError("TimedOut")<{
  readonly limit: "requestTimeout" | "timeout" | "drainTimeout"
  readonly value: number
}> {
  override get message(): string {
    return `Timed out: ${this.limit} (${this.value} ms)`
  }
}

/** The request carries no valid credentials. A token verifier fails with it to answer 401. */
export class Unauthorized extends Data.TaggedError("Unauthorized") {
  override get message(): string {
    return "A valid access token is required"
  }
}

/** The caller's token lacks one of `scopes`. */
export class InsufficientScope extends Data.TaggedError("InsufficientScope")<{
  readonly scopes: ReadonlyArray<string>
}> {
  override get message(): string {
    return `This request needs the scopes: ${this.scopes.join(" ")}`
  }
}

/** An option is wrong. The message names the option and says how to fix it. */
export class InvalidConfig extends Data.TaggedError("InvalidConfig")<{
  readonly field: string
  readonly problem: string
}> {
  override get message(): string {
    return `${this.field} ${this.problem}`
  }
}

/** A tool's name is not 1 to 128 characters from `A-Za-z0-9_.-`. */
export class InvalidToolName extends Data.TaggedError("InvalidToolName")<{ readonly tool: string }> {
  override get message(): string {
    return `The tool name ${JSON.stringify(this.tool)} must be 1 to 128 of A-Z, a-z, 0-9, "_", "." and "-"`
  }
}

/** A tool of this name is registered already. */
export class DuplicateTool extends Data.TaggedError("DuplicateTool")<{ readonly tool: string }> {
  override get message(): string {
    return `A tool named "${this.tool}" is already registered; remove it first, or choose another name`
  }
}

/** A tool's `input` or `output` cannot be published or enforced. */
export class InvalidToolSchema extends Data.TaggedError("InvalidToolSchema")<{
  readonly tool: string
  readonly problem: string
}> {
  override get message(): string {
    return `Tool "${this.tool}": ${this.problem}`
  }
}

/** The errors that building a server or registering an item can fail with. */
export type SetupError = InvalidConfig | InvalidToolName | DuplicateTool | InvalidToolSchema

/** The errors that end `serve` when `limits.onViolation` is `"close"`. */
export type Violation = InputLimit | InputEnvelope | BatchUnsupported

/** The errors that can be sent to a peer as JSON-RPC errors. */
export type WireError =
  | Violation
  | ParseError
  | InvalidRequest
  | MethodNotFound
  | InvalidParams
  | ArgumentLimit
  | InvalidArgument
  | Internal
  | OutputLimit
  | ResourceNotFound
  | HeaderMismatch
  | MissingClientCapability
  | UnsupportedVersion
  | Overloaded
  | RateLimited
  | TimedOut
  | Unauthorized
  | InsufficientScope
  | MissingExtension
  | TokenRefused
  | Preempted
  | NodeLost
  | ServerFault
  | ForwardedError

/**
 * The JSON-RPC code of each error, by its tag. From revision 2026-07-28, `ResourceNotFound` is sent with the code of
 * `InvalidParams`. A `ForwardedError` has the code that another server gave it.
 *
 * @example
 * ```ts
 * import { Errors } from "sluice-mcp"
 *
 * const shouldRetry = (code: number) => code === Errors.codes.Overloaded || code === Errors.codes.RateLimited
 * ```
 */
export const codes: { readonly [Tag in Exclude<WireError["_tag"], "ForwardedError">]: number } = Object.freeze({
  ParseError: -32700,
  InvalidRequest: -32600,
  InputLimit: -32600,
  InputEnvelope: -32600,
  BatchUnsupported: -32600,
  MethodNotFound: -32601,
  InvalidParams: -32602,
  ArgumentLimit: -32602,
  InvalidArgument: -32602,
  Internal: -32603,
  ServerFault: -32603,
  OutputLimit: -32603,
  ResourceNotFound: -32002,
  HeaderMismatch: -32020,
  MissingClientCapability: -32021,
  MissingExtension: -32021,
  UnsupportedVersion: -32022,
  Overloaded: -31000,
  Preempted: -31000,
  RateLimited: -31001,
  TimedOut: -31002,
  NodeLost: -31002,
  Unauthorized: -31003,
  TokenRefused: -31003,
  InsufficientScope: -31004
})
