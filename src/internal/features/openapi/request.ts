/** Makes the request of a call, and follows its redirects. */
import { request as send } from "#outbound"
import { ToolError } from "../../../Errors.ts"
import { isAbsent, isObject, own } from "../../base/json.ts"
import { type HttpResponse, NotSent, redirectOf } from "../../base/outbound.ts"
import type { Arguments, Operation } from "./operation.ts"
import { type Payload, payloadOf } from "./requestBody.ts"
import { acceptOf, headersOf } from "./requestHeaders.ts"
import { refusal } from "./requestStyles.ts"
import { urlOf } from "./requestUrl.ts"
import type { Secrets } from "./responseSecrets.ts"

export const maxRedirects = 5

export interface Outgoing {
  readonly method: string
  readonly url: URL
  readonly headers: Headers
  /** All that another origin is sent of the headers. */
  readonly accept: string
  readonly payload: Payload | undefined
}

const payloadFor = (operation: Operation, args: Arguments): Payload | undefined => {
  const { method, bodies } = operation
  const value = own(args, "body")
  if (bodies.length === 0 || value === undefined || (value === null && bodies.at(-1)!.kind !== "json")) return undefined
  // Some proxies refuse a GET with a body, so an empty one is left out.
  const isEmpty = value === null || value === "" || (isObject(value) && Object.keys(value).length === 0)
  return isEmpty && (method === "GET" || method === "HEAD") ? undefined : payloadOf(operation, value)
}

/** The host may have rounded such an integer, and an id would then name another record. A larger number is no 64-bit integer. */
const holdsRounded = (value: unknown): boolean =>
  typeof value === "number"
    ? Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) <= 2 ** 64
    : typeof value === "object" && value !== null && Object.values(value).some(holdsRounded)

const checkArguments = ({ parameters, bodies }: Operation, args: Arguments): void => {
  const known = [...parameters.map(({ argument }) => argument), ...(bodies.length > 0 ? ["body"] : [])]
  for (const [name, value] of Object.entries(args)) {
    if (known.includes(name)) {
      if (holdsRounded(value))
        throw refusal(
          name,
          "has an integer of 2^53 or more, which may have been rounded. Give it as a string, if the API takes one there"
        )
    } else if (value !== null) {
      // Without a misspelt filter or a misplaced field, the request would be another than the one that was meant.
      const advice = bodies.length > 0 ? '. The fields of the request go in "body"' : ""
      throw refusal(name, `is not an argument of this tool, which takes ${known.join(", ") || "none"}${advice}`)
    }
  }
}

const withFallbacks = ({ parameters }: Operation, args: Arguments): Arguments => {
  const missing = parameters.filter(({ argument, fallback }) => fallback !== undefined && isAbsent(own(args, argument)))
  return { ...args, ...Object.fromEntries(missing.map(({ argument, fallback }) => [argument, fallback])) }
}

/** Throws a `ToolError` for arguments that cannot be sent. */
export const requestOf = (operation: Operation, given: Arguments, configured: Headers): Outgoing => {
  checkArguments(operation, given)
  const args = withFallbacks(operation, given)
  return {
    method: operation.method,
    url: urlOf(operation, args),
    headers: headersOf(operation, args, configured),
    accept: acceptOf(operation),
    payload: payloadFor(operation, args)
  }
}

const notFollowed = (why: string): ToolError => new ToolError({ message: `The API redirected the request ${why}` })

/** A server often repeats the query of a request in its redirect, and with it a key that is for that server alone. */
const withoutKeys = (given: URL, { holdsKey }: Secrets): URL => {
  const url = new URL(given)
  const pairs = url.search.slice(1).split("&")
  if (pairs.some(holdsKey)) url.search = pairs.filter((pair) => !holdsKey(pair)).join("&")
  if (holdsKey(url.pathname)) throw notFollowed("to another origin, with a key in the address")
  return url
}

/** Headers that have been dropped stay dropped, also if a later redirect leads back. */
const redirected = (request: Outgoing, status: number, location: string, secrets: Secrets): Outgoing => {
  const url = URL.canParse(location, request.url.href) ? new URL(location, request.url) : undefined
  const isSafe = url?.protocol === "https:" || url?.protocol === request.url.protocol
  if (url === undefined || !isSafe || url.username !== "" || url.password !== "") {
    throw notFollowed("to an address that is not safe to follow")
  }
  const becomesGet = status === 303 ? request.method !== "HEAD" : status < 303 && request.method === "POST"
  return {
    ...request,
    url,
    ...(url.origin !== request.url.origin && {
      url: withoutKeys(url, secrets),
      headers: new Headers({ accept: request.accept })
    }),
    ...(becomesGet && { method: "GET", payload: undefined })
  }
}

/**
 * A library would follow redirects itself, but would take a header such as `X-Api-Key` to any origin. `onRejected`
 * hears of a 401 to the first request, which has then done nothing.
 */
export const perform = async (
  first: Outgoing,
  secrets: Secrets,
  signal: AbortSignal,
  onRejected?: (challenge: string) => void
): Promise<HttpResponse> => {
  let request = first
  for (let redirects = 0; redirects <= maxRedirects; redirects++) {
    const { method, url, payload } = request
    const headers = new Headers(request.headers)
    // The type of a multipart body names its boundary, so the options cannot replace it.
    if (payload !== undefined && (!headers.has("content-type") || payload.type.startsWith("multipart/"))) {
      headers.set("content-type", payload.type)
    }
    const sending = send(url, { method, headers: Object.fromEntries(headers), body: payload?.bytes, signal })
    // A request that has been redirected has arrived somewhere.
    const response = await sending.catch((error: unknown) =>
      Promise.reject(redirects > 0 && error instanceof NotSent ? error.cause : error)
    )
    if (redirects === 0 && response.status === 401) onRejected?.("")
    const location = redirectOf(response)
    if (location === undefined) return response
    response.discard()
    request = redirected(request, response.status, location, secrets)
  }
  throw notFollowed(`more than ${maxRedirects} times`)
}
