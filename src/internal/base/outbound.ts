/** The HTTP requests that we make. `package.json` maps `#outbound` to the `request` of `undici.ts` or of `fetch.ts`. */
import { objectOrEmpty, quote } from "./json.ts"
import { Mistake } from "./mistake.ts"

export interface HttpRequest {
  readonly method: string
  /** By name, in lower case. */
  readonly headers: Readonly<Record<string, string>>
  readonly body?: string | Uint8Array | undefined
  /** The only deadline that there is, once a connection has been made. */
  readonly signal: AbortSignal
  /** Takes the place of `dns.lookup` for a direct connection, on Node. Connections are kept for each such function. */
  readonly lookup?: ((...args: Array<never>) => void) | undefined
}

export interface HttpResponse {
  readonly status: number
  /** Whether the status is from 200 to 299. */
  readonly ok: boolean
  /** `name` is in lower case. */
  readonly header: (name: string) => string | undefined
  /** The value of each `Set-Cookie` header. */
  readonly cookies: ReadonlyArray<string>
  /** Decompressed. It must be read, or discarded. */
  readonly body: AsyncIterable<Uint8Array>
  readonly discard: () => void
}

/** Makes one request, and follows no redirect. It rejects with a `NotSent` if none of the request can have arrived. */
export type Request = (url: URL, request: HttpRequest) => Promise<HttpResponse>

/** No connection was made. Every other failure leaves it open whether the server has acted. */
export class NotSent extends Error {
  constructor(cause: unknown) {
    super("No connection could be made", { cause })
  }
}

/** The runtime's name for a failure, such as `ECONNREFUSED`. Its message may quote the URL or a header, and so a key. */
export const codeOf = (thrown: unknown): string | undefined => {
  const { code, cause } = objectOrEmpty(thrown)
  const deeper = cause === undefined ? undefined : codeOf(cause)
  return deeper ?? (typeof code === "string" && /^\w{1,48}$/.test(code) ? code : undefined)
}

/** Where a response sends its request on to, if it does. */
export const redirectOf = ({ status, header }: HttpResponse): string | undefined =>
  [301, 302, 303, 307, 308].includes(status) ? header("location") : undefined

/** Throws a `Mistake` for a header that cannot be sent. */
export const toHeaders = (values: Readonly<Record<string, string>>): Headers => {
  const headers = new Headers()
  for (const [name, value] of Object.entries(values)) {
    try {
      headers.set(name, value)
    } catch {
      // The runtime's own message quotes the value. A name that is not one may be a whole line, with the value in it.
      throw new Mistake(`The header ${quote(name.replace(/[^\w-].*/s, "…"))} has a character that HTTP does not allow`)
    }
  }
  return headers
}
