/** HTTP responses that are not streams, and the status that each refusal gets. */
import type * as Effect from "effect/Effect"
import * as Response from "effect/http/HttpServerResponse"
import type * as Scope from "effect/Scope"
import { InvalidRequest, type Overloaded, type WireError } from "../../Errors.ts"
import { type Answer, refusal } from "../protocol/messages.ts"
import { isStateless, type Revision } from "../protocol/revision.ts"
import { requestOverheadBytes } from "./budget.ts"
import { challenge } from "./metadata.ts"
import { corsHeaders } from "./origin.ts"
import type { Verdict } from "./relay.ts"
import type { Visit } from "./site.ts"

export type HttpResponse = Response.HttpServerResponse
export type ResponseHeaders = Record<string, string>
/** What a route does. The scope is the request's, and stays open for as long as a streamed response. */
export type Served = Effect.Effect<HttpResponse, Stop | Overloaded, Scope.Scope>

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
      return error.limit === "maxMessageBytes" ? 413 : 400
    case "MissingClientCapability":
      return isStateless(revision) ? 400 : 200
    case "MethodNotFound":
      // In a session, 404 would say that the session is gone.
      return isStateless(revision) ? 404 : 200
    case "Unauthorized":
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
export const headersFor = ({ origin, site, node }: Visit, headers?: ResponseHeaders): ResponseHeaders | undefined => {
  const closing = site.phase !== "open" && node !== undefined
  if (origin === undefined && !closing) return headers
  return { ...(origin !== undefined && corsHeaders(origin)), ...(closing && { connection: "close" }), ...headers }
}

export const empty = (visit: Visit, status: number, headers?: ResponseHeaders): HttpResponse =>
  Response.empty({ status, headers: headersFor(visit, headers) })

/** Node would queue a long body for a socket that nobody reads, so it counts until it has been flushed. */
const countUntilFlushed = ({ node, site }: Visit, text: string): void => {
  if (text.length < requestOverheadBytes || node === undefined || node.request.socket.destroyed) return
  const bytes = Buffer.byteLength(text)
  site.budget.add(bytes)
  node.response.once("close", () => site.budget.add(-bytes))
}

export const body = (
  visit: Visit,
  status: number,
  text: string,
  headers?: ResponseHeaders,
  contentType = "application/json"
): HttpResponse => {
  countUntilFlushed(visit, text)
  return Response.text(text, { status, contentType, headers: headersFor(visit, headers) })
}

export const verdictOf = ({ write }: Visit["site"], answer: Answer, status = statusOf(answer)): Verdict => ({
  status,
  body: write(answer),
  scopes: answer._tag === "Refusal" && answer.error._tag === "InsufficientScope" ? answer.error.scopes : undefined
})

export const fromVerdict = (visit: Visit, verdict: Verdict, headers?: ResponseHeaders): HttpResponse => {
  const { status, scopes } = verdict
  if (status === 503) headers = { ...headers, "retry-after": "1" }
  if (status === 401 || scopes !== undefined) headers = { ...headers, "www-authenticate": challenge(visit, scopes) }
  return verdict.body === undefined ? empty(visit, status, headers) : body(visit, status, verdict.body, headers)
}

/** Why a request stops before it reaches dispatch. Routes fail with it, and one place turns it into the response. */
export class Stop {
  readonly answer: Extract<Answer, { readonly _tag: "Refusal" }>
  readonly status: number
  readonly headers: ResponseHeaders | undefined

  constructor(answer: Stop["answer"], status: number = Math.max(400, statusOf(answer)), headers?: ResponseHeaders) {
    this.answer = answer
    this.status = status
    this.headers = headers
  }

  /** `about` is the message that it answers, if one has been read. */
  static of(error: WireError, about?: { readonly id?: string | undefined }, revision?: Revision): Stop {
    return new Stop(refusal(error, about?.id, revision))
  }

  static rule(status: number, message: string, headers?: ResponseHeaders, id?: string): Stop {
    return new Stop(refusal(new InvalidRequest({ message }), id), status, headers)
  }

  static method(allow: string): Stop {
    return Stop.rule(405, `This endpoint takes ${allow}`, { allow })
  }

  respond(visit: Visit): HttpResponse {
    visit.site.engine.monitor.refused(this.answer.error)
    return fromVerdict(visit, verdictOf(visit.site, this.answer, this.status), this.headers)
  }
}
