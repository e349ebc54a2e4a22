/** Makes the request of a call, and follows its redirects. */
import { ToolError } from "../../../Errors.ts"
import { isObject, own } from "../../base/json.ts"
import { type Arguments, onlyReads, type Operation } from "./operation.ts"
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

const payloadFor = ({ method, body }: Operation, args: Arguments): Payload | undefined => {
  const value = own(args, "body")
  if (body === undefined || value === undefined || (value === null && body.kind !== "json")) return undefined
  if (method !== "GET" && method !== "HEAD") return payloadOf(body, value)
  if (value === null || value === "" || (isObject(value) && Object.keys(value).length === 0)) return undefined
  // `fetch` cannot send it, and to drop it would answer another question than the one that was asked.
  throw refusal("body", `cannot be sent with ${method}. Leave it out, or leave it empty`)
}

/** Parsing has rounded such an integer, and an id would then name another record. A larger number is no 64-bit integer. */
const holdsRounded = (value: unknown): boolean =>
  typeof value === "number"
    ? Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) <= 2 ** 64
    : typeof value === "object" && value !== null && Object.values(value).some(holdsRounded)

const checkArguments = ({ method, parameters, body }: Operation, args: Arguments): void => {
  const known = new Set([...parameters.map(({ argument }) => argument), ...(body ? ["body"] : [])])
  for (const [name, value] of Object.entries(args)) {
    if (known.has(name)) {
      if (holdsRounded(value)) throw refusal(name, "has an integer of 2^53 or more, which cannot be sent exactly")
    } else if (value !== null && !onlyReads(method)) {
      // Without a misspelled filter or a misplaced field, the request would make another change than the one that was meant.
      throw refusal(name, `is not an argument of this tool${body ? '. The fields of the request go in "body"' : ""}`)
    }
  }
}

/** Throws a `ToolError` for arguments that cannot be sent. */
export const requestOf = (operation: Operation, args: Arguments, configured: Headers): Outgoing => {
  checkArguments(operation, args)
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

/** `fetch` would follow redirects itself, but would take a header such as `X-Api-Key` to any origin. */
export const perform = async (first: Outgoing, secrets: Secrets, signal: AbortSignal): Promise<Response> => {
  let request = first
  for (let redirects = 0; redirects <= maxRedirects; redirects++) {
    const { method, url, payload } = request
    const headers = new Headers(request.headers)
    // The type of a multipart body names its boundary, so the options cannot replace it.
    if (payload !== undefined && (!headers.has("content-type") || payload.type.startsWith("multipart/"))) {
      headers.set("content-type", payload.type)
    }
    const response = await fetch(url, { method, headers, body: payload?.data ?? null, redirect: "manual", signal })
    const location = response.headers.get("location")
    if (location === null || ![301, 302, 303, 307, 308].includes(response.status)) return response
    response.body?.cancel().catch(() => {})
    request = redirected(request, response.status, location, secrets)
  }
  throw notFollowed(`more than ${maxRedirects} times`)
}
