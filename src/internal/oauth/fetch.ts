/** Requests to authorization servers. Each has a deadline and a bound, and follows no redirect, which could lead anywhere. */
import { request } from "#outbound"
import { MiB } from "../base/bounds.ts"
import { type JsonObject, objectOrEmpty, parseOrUndefined } from "../base/json.ts"
import { codeOf, type HttpRequest } from "../base/outbound.ts"
import { byteLength } from "../base/platform.ts"
import { isLoopback, isSafe } from "../base/uri.ts"
import { readBody } from "../limits/body.ts"
import { parsedBytes } from "../protocol/price.ts"

export const fetchMillis: number = 5000

/** A failure in words that hold no secret, and so may be logged and shown. */
export class OAuthFailure extends Error {}

/** Whether an address that the server at `source` has named is safe. One elsewhere has no business with our loopback. */
export const isSafeFrom = (source: string, address: unknown): address is string =>
  isSafe(address) && (isLoopback(new URL(source).host) || !isLoopback(new URL(address).host))

/** Whether a JSON text would take more than `maxParsedBytes` once parsed. Nested arrays take fifty times their text. */
export const isTooComplex = (text: string, maxParsedBytes: number): boolean =>
  parsedBytes(text, byteLength(text)) > maxParsedBytes

export interface Fetched {
  readonly status: number
  readonly header: (name: string) => string | undefined
  /** Undefined if the body is not JSON. */
  readonly json: unknown
}

export const fetchJson = async (
  address: string,
  init: Partial<HttpRequest> = {},
  maxBytes: number = MiB,
  maxParsedBytes: number = 4 * MiB
): Promise<Fetched> => {
  const url = new URL(address)
  const { method = "GET", signal = AbortSignal.timeout(fetchMillis) } = init
  const headers = { accept: "application/json", ...init.headers }
  try {
    const { status, header, body } = await request(url, { ...init, method, headers, signal })
    const bytes = await readBody(body, maxBytes)
    if (typeof bytes === "string") throw new OAuthFailure(`the document is longer than ${maxBytes} bytes`)
    const text = new TextDecoder().decode(bytes)
    if (!isTooComplex(text, maxParsedBytes)) return { status, header, json: parseOrUndefined(text) }
    // A page that explains an error may be anything, and its status says enough.
    if (status >= 300) return { status, header, json: undefined }
    throw new OAuthFailure("the document has too many objects and arrays")
  } catch (error) {
    if (error instanceof OAuthFailure) throw error
    const why = signal.aborted ? "did not answer in time" : `cannot be reached (${codeOf(error) ?? "no connection"})`
    throw new OAuthFailure(`${url.origin} ${why}`)
  }
}

export const documentAt = async (address: string, init?: Partial<HttpRequest>): Promise<JsonObject> => {
  const { status, json } = await fetchJson(address, init)
  if (status !== 200) throw new OAuthFailure(`the server answered with status ${status}`)
  if (json === undefined) throw new OAuthFailure("the document is not JSON")
  return objectOrEmpty(json)
}
