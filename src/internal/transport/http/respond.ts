/** HTTP responses that are not streams, and the status that each refusal gets. */
import * as Effect from "effect/Effect"
import * as Response from "effect/http/HttpServerResponse"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { codes, InvalidRequest, type Overloaded, type WireError } from "../../../Errors.ts"
import { toUtf8 } from "../../base/platform.ts"
import type { PostResponse } from "../../store/relay.ts"
import { tokenIn } from "../../dispatch/contract.ts"
import { type Answer, type Refusal, refusal } from "../../protocol/messages.ts"
import { isStateless, type Revision } from "../../protocol/revision.ts"
import { challenge } from "../auth/metadata.ts"
import { requestOverheadBytes } from "./budget.ts"
import { Delivery } from "./delivery.ts"
import { corsHeaders } from "./headers.ts"
import type { HttpRequestContext } from "./state.ts"

export type HttpResponse = Response.HttpServerResponse
export type ResponseHeaders = Record<string, string>
/** What a route does. The scope is the request's, and stays open for as long as a streamed response. */
export type Served = Effect.Effect<HttpResponse, HttpRefusal | Overloaded, Scope.Scope>

export const hasRequestId = ({ id, of }: Refusal): boolean => id !== undefined && of === "request"

export const statusOf = (answer: Answer): number => {
  if (answer._tag !== "Refusal") return 200
  const { error, revision } = answer
  switch (error._tag) {
    case "ParseError":
    case "InvalidRequest":
    case "InputEnvelope":
    case "BatchUnsupported":
    case "HeaderMismatch":
    case "UnsupportedVersion":
      return 400
    case "InputLimit":
      // Some clients end their session at any failing status, so there the error travels as a method's would.
      if (hasRequestId(answer) && revision !== undefined && !isStateless(revision)) return 200
      return error.limit === "maxMessageBytes" ? 413 : 400
    case "MissingClientCapability":
    case "MissingExtension":
      return isStateless(revision) ? 400 : 200
    case "ForwardedError":
      // Another server's error keeps the status that goes with its code.
      return isStateless(revision) && error.code === codes.MissingClientCapability ? 400 : 200
    case "MethodNotFound":
      // In a session, 404 would say that the session is gone.
      return isStateless(revision) ? 404 : 200
    case "Unauthorized":
    case "TokenRefused":
      return 401
    case "InsufficientScope":
      return 403
    case "Overloaded":
      return 503
    default:
      return 200
  }
}

/** `headers`, with those that every response to this request gets. Usually there are none, and nothing is built. */
export const headersFor = (
  { origin, state, socket }: HttpRequestContext,
  headers?: ResponseHeaders
): ResponseHeaders | undefined => {
  const closing = state.phase !== "open" && socket !== undefined
  if (origin === undefined && !closing) return headers
  return { ...(origin !== undefined && corsHeaders(origin)), ...(closing && { connection: "close" }), ...headers }
}

export const empty = (http: HttpRequestContext, status: number, headers?: ResponseHeaders): HttpResponse =>
  Response.empty({ status, headers: headersFor(http, headers) })

/** A long body counts until it has been flushed: it would otherwise be held, uncounted, for a client that never reads. */
const counted = (http: HttpRequestContext, text: string, options: Response.Options): HttpResponse => {
  const { socket } = http
  const delivery = new Delivery(http)
  const bytes = toUtf8(text)
  const release = (): void => {
    delivery.add(-bytes.length)
    delivery.end()
  }
  delivery.add(bytes.length)
  if (socket !== undefined) {
    socket.onClose(release)
    return Response.uint8Array(bytes, options)
  }
  // Only a stream can tell when a web-standard response has been read.
  const read = Stream.ensuring(delivery.body(bytes, Stream.empty), Effect.sync(release))
  return Response.stream(read, { ...options, contentLength: bytes.length })
}

export const body = (
  http: HttpRequestContext,
  status: number,
  text: string,
  headers?: ResponseHeaders,
  contentType = "application/json"
): HttpResponse => {
  const options = { status, contentType, headers: headersFor(http, headers) }
  return text.length < requestOverheadBytes || http.socket?.closed
    ? Response.text(text, options)
    : counted(http, text, options)
}

export const postResponseOf = (
  { write }: HttpRequestContext["state"],
  answer: Answer,
  status = statusOf(answer)
): PostResponse => ({
  status,
  body: write(answer),
  scopes: answer._tag === "Refusal" && answer.error._tag === "InsufficientScope" ? answer.error.scopes : undefined,
  description: answer._tag === "Refusal" && answer.error._tag === "TokenRefused" ? answer.error.message : undefined
})

export const fromPostResponse = (
  http: HttpRequestContext,
  response: PostResponse,
  headers?: ResponseHeaders
): HttpResponse => {
  const { status, scopes } = response
  if (status === 503) headers = { ...headers, "retry-after": "1" }
  if (scopes !== undefined) http.state.settings.auth?.site?.lacked?.(tokenIn(http.headers) ?? "", scopes)
  if (status === 401 || scopes !== undefined)
    headers = { ...headers, "www-authenticate": challenge(http, scopes, response.description) }
  return response.body === undefined ? empty(http, status, headers) : body(http, status, response.body, headers)
}

/** Why a request stops before it reaches dispatch. Routes fail with it, and one place turns it into the response. */
export class HttpRefusal {
  readonly answer: Refusal
  readonly status: number
  readonly headers: ResponseHeaders | undefined

  constructor(
    answer: HttpRefusal["answer"],
    status: number = Math.max(400, statusOf(answer)),
    headers?: ResponseHeaders
  ) {
    this.answer = answer
    this.status = status
    this.headers = headers
  }

  /** `about` is the message that it answers, if one has been read. */
  static of(error: WireError, about?: { readonly id?: string | undefined }, revision?: Revision): HttpRefusal {
    return new HttpRefusal(refusal(error, about?.id, revision))
  }

  static rule(status: number, message: string, headers?: ResponseHeaders, id?: string): HttpRefusal {
    return new HttpRefusal(refusal(new InvalidRequest({ message }), id), status, headers)
  }

  static method(allow: string): HttpRefusal {
    return HttpRefusal.rule(405, `This endpoint takes ${allow}`, { allow })
  }

  respond(http: HttpRequestContext): HttpResponse {
    const { error } = this.answer
    // Every client begins with no token. A host or an origin that is not allowed may be one that the author forgot.
    const routine = this.status === 401 && tokenIn(http.headers) === undefined
    // Expired tokens are common, and must not hide a wrong audience.
    const kind = error._tag === "TokenRefused" ? error.message : undefined
    http.state.core.monitor.refused(error, {
      warn: routine ? false : this.status === 403 || undefined,
      kind,
      caller: http.caller
    })
    if (http.undispatched !== undefined) http.state.core.audit?.refused(http.undispatched, http)
    return fromPostResponse(http, postResponseOf(http.state, this.answer, this.status), this.headers)
  }
}
