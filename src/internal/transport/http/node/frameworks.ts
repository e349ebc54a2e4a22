/** What Express, Connect and Fastify do to Node's request and response. */
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from "node:http"

interface Extended extends IncomingMessage {
  readonly body?: unknown
  readonly originalUrl?: string
  readonly baseUrl?: string
  readonly route?: unknown
}

interface FastifyRequest {
  readonly raw: IncomingMessage
  readonly body?: unknown
}

interface FastifyReply {
  readonly raw: ServerResponse
  getHeaders(): OutgoingHttpHeaders
  hijack(): unknown
}

/** Node's own two objects, and whatever a parser has made of the body. */
type Unwrapped = readonly [IncomingMessage, ServerResponse, body: unknown]

const fromFastify = (request: FastifyRequest, reply: FastifyReply): Unwrapped => {
  // Fastify keeps the headers that hooks have set until it sends a reply, which it now will not.
  for (const [name, value] of Object.entries(reply.getHeaders())) {
    if (value !== undefined) reply.raw.setHeader(name, value)
  }
  reply.hijack()
  return [request.raw, reply.raw, request.body]
}

/** Node's own request, which is left as it is. */
export const requestOf = (request: object, response: object): IncomingMessage =>
  "hijack" in response ? (request as FastifyRequest).raw : (request as IncomingMessage)

export const wholeUrlOf = ({ baseUrl, originalUrl, url = "/" }: Extended): string =>
  baseUrl === "" ? url : (originalUrl ?? url)

export const unwrap = (request: object, response: object): Unwrapped => {
  if ("hijack" in response) return fromFastify(request as FastifyRequest, response as FastifyReply)
  return [request as Extended, response as ServerResponse, (request as Extended).body]
}

/** Under `app.use` Express knows the prefix, and a longer one could lead around middleware that guards a path. */
export const maxPrefixLength = ({ baseUrl, route }: Extended): number =>
  baseUrl !== undefined && route === undefined && !baseUrl.startsWith("/.well-known")
    ? baseUrl.length
    : Number.POSITIVE_INFINITY
