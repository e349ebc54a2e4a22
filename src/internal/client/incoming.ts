/** What a server's frame means to a client. The envelope is checked by `readEnvelope`, as that of a client's frame is. */
import { ParseError } from "../../Errors.ts"
import { isAbsent, isObject, type JsonObject, objectOrEmpty, parseOrUndefined } from "../base/json.ts"
import * as Effect from "effect/Effect"
import { byteLength, toUtf8 } from "../base/platform.ts"
import { readEnvelope } from "../protocol/envelope.ts"
import { type Frame, type Refusal, refusal as refusalOf } from "../protocol/messages.ts"
import { Scanner } from "../protocol/scanner.ts"
import { elementsOf, exactly } from "../protocol/source.ts"
import { codeOf } from "../protocol/wire.ts"
import { BadReply, noRoom, RpcError } from "./errors.ts"
import type { ClientLimits } from "./limits.ts"

/** A message from the server that needs no answer. */
export interface Notification {
  readonly method: string
  readonly params: JsonObject
}

/** A message from the server that needs an answer. */
export interface ServerRequest {
  readonly method: string
  readonly params: JsonObject
}

type ReplyResult = Effect.Effect<JsonObject, RpcError | BadReply>

/** Every `id`, and `cancels`, is JSON text. */
export type Incoming =
  | { readonly _tag: "Reply"; readonly id: string | undefined; readonly outcome: ReplyResult }
  | { readonly _tag: "Request"; readonly id: string; readonly request: ServerRequest }
  | { readonly _tag: "BadRequest"; readonly id: string; readonly error: RpcError }
  | { readonly _tag: "Notification"; readonly notification: Notification; readonly cancels: string | undefined }
  | { readonly _tag: "Junk"; readonly problem: string }

const badReply = (problem: string): ReplyResult =>
  Effect.fail(new BadReply({ message: `The server's reply was refused. ${problem}` }))

/** The `error` of a reply, if it is well formed. */
export const rpcErrorOf = (error: unknown): RpcError | undefined => {
  const { code, message, data } = objectOrEmpty(error)
  if (typeof code !== "number" || typeof message !== "string") return undefined
  return new RpcError(data === undefined ? { code, message } : { code, message, data })
}

const outcomeOf = ({ result, error }: JsonObject): ReplyResult => {
  if (isAbsent(error)) return isObject(result) ? Effect.succeed(result) : badReply('"result" must be an object')
  const failure = rpcErrorOf(error)
  return failure === undefined ? badReply('"error" must have a code and a message') : Effect.fail(failure)
}

/**
 * `readEnvelope` takes whatever is unclear for a request, as a server must. A client looks again, because a broken reply
 * that it does not recognise leaves a request waiting. A program's own output, such as a log line in JSON, is neither.
 */
const identify = (refusal: Refusal, frame: Frame, value: unknown): Partial<Pick<Refusal, "id" | "of">> => {
  if (refusal.of !== "request") return refusal
  if (value === undefined) {
    const scanner = new Scanner()
    scanner.feed(toUtf8(frame.text))
    return scanner.kind === "response" ? { id: scanner.id, of: "response" } : {}
  }
  const { jsonrpc, method } = objectOrEmpty(value)
  if (jsonrpc !== "2.0") return {}
  return method === undefined ? { id: refusal.id, of: "response" } : refusal
}

/** The usual message for a limit names a server's option, but a client's limits are fixed. */
const problemOf = ({ error }: Refusal): string =>
  error._tag === "InputLimit"
    ? `The message exceeds the fixed limit of ${error.value} ${error.limit === "maxDepth" ? "levels of nesting" : "bytes"}`
    : error.message

const refused = (refusal: Refusal, { id, of }: ReturnType<typeof identify> = refusal): Incoming => {
  const message = problemOf(refusal)
  if (of === "response")
    return {
      _tag: "Reply",
      id,
      outcome: refusal.error._tag === "Overloaded" ? Effect.fail(noRoom()) : badReply(message)
    }
  return of === "request" && id !== undefined
    ? { _tag: "BadRequest", id, error: new RpcError({ code: codeOf(refusal.error, undefined), message }) }
    : { _tag: "Junk", problem: message }
}

/** A program's own output is told by its first characters, since a parse that fails is slow and a flood can be all junk. */
const mayBeMessage = /^\s*(?:\[\s*)?\{\s*"/

export type Read = (frame: Frame | Refusal) => ReadonlyArray<Incoming>

/** Reads the frames of one connection. Each gives one message, unless it is a batch. */
export const makeReader = ({ maxDepth, maxBatchSize = 0, keepsDigits }: ClientLimits): Read => {
  const single = (frame: Frame, value: unknown): Incoming => {
    const message =
      value === undefined ? refusalOf(new ParseError({ expected: "JSON" })) : readEnvelope(value, frame, maxDepth)
    switch (message._tag) {
      case "Response": {
        const exact = keepsDigits ? exactly(frame.text) : undefined
        return { _tag: "Reply", id: message.id, outcome: outcomeOf(objectOrEmpty(exact ?? value)) }
      }
      case "Request":
        return { _tag: "Request", id: message.id, request: { method: message.method, params: message.params } }
      case "Notification": {
        const notification = { method: message.method, params: objectOrEmpty(objectOrEmpty(value).params) }
        return { _tag: "Notification", notification, cancels: message.cancels }
      }
      case "Refusal":
        return refused(message, identify(message, frame, value))
    }
  }
  return (frame) => {
    if (frame._tag === "Refusal") return [refused(frame)]
    if (!mayBeMessage.test(frame.text)) return [{ _tag: "Junk", problem: "This is not a JSON-RPC message" }]
    const value = parseOrUndefined(frame.text)
    if (!Array.isArray(value)) return [single(frame, value)]
    if (maxBatchSize === 0) return [{ _tag: "Junk", problem: "Batches are not accepted" }]
    if (value.length > maxBatchSize) return [{ _tag: "Junk", problem: `The batch exceeds ${maxBatchSize} messages` }]
    return elementsOf(frame.text).map((text, at) => single({ _tag: "Frame", text, bytes: byteLength(text) }, value[at]))
  }
}
