/** Requests to one origin. A URL's path and query may hold a key, so no message here names more than the origin. */
import * as Effect from "effect/Effect"
import { KiB } from "../../base/bounds.ts"
import { objectOrEmpty, oneLine, parseOrUndefined, quote } from "../../base/json.ts"
import { BadReply, type ClientError, Disconnected, RpcError } from "../errors.ts"
import { rpcErrorOf } from "../incoming.ts"
import type { UrlTarget } from "../target.ts"
import { Bodies, discard } from "./bodies.ts"

export const maxRedirects = 5
const maxErrorBytes = 64 * KiB
/** How long a server has to accept a notification or a response, for which no caller sets a deadline. */
const acceptMillis = 30_000

export type HeaderValues = Readonly<Record<string, string | undefined>>

export interface Outgoing {
  readonly method: "GET" | "POST" | "DELETE"
  readonly url?: URL
  readonly headers: HeaderValues
  readonly body?: string
  readonly signal: AbortSignal
}

/** A response with a status other than success. */
export interface Refused {
  readonly failure: Disconnected
  /** The JSON-RPC error in its body, unless the status is about credentials. */
  readonly error: RpcError | undefined
  readonly text: string
}

const failed = (reason: string): Disconnected => new Disconnected({ reason })

/** Only a server that uses OAuth names its metadata in the challenge of a 401. */
const credentialsAdvice = ({ headers }: Response): string => {
  const need = headers.get("www-authenticate")?.includes("resource_metadata")
    ? "It needs an OAuth access token, and this client cannot log in to get one"
    : "It needs a valid API key or token"
  return `${need}. Send one with --header 'Authorization: Bearer KEY', or in the target's headers`
}

const urlOf = (text: string | URL, base?: URL): URL | undefined =>
  URL.canParse(String(text), base?.href) ? new URL(text, base) : undefined

export class Remote {
  readonly url: URL
  readonly bodies: Bodies
  readonly #headers: Headers

  static make(target: UrlTarget, maxFrameBytes: number): Effect.Effect<Remote, Disconnected> {
    const url = urlOf(target.url)
    if (url === undefined || !/^https?:$/.test(url.protocol)) {
      return Effect.fail(failed("The server's URL must start with http:// or https://"))
    }
    if (url.username !== "" || url.password !== "") {
      return Effect.fail(failed("The server's URL must hold no user or password. Pass an Authorization header"))
    }
    const headers = new Headers()
    for (const [name, value] of Object.entries(target.headers ?? {})) {
      try {
        headers.set(name, value)
      } catch {
        // The runtime's own message quotes the value, which may be a secret.
        return Effect.fail(failed(`The header ${quote(name)} has a character that HTTP does not allow`))
      }
    }
    return Effect.succeed(new Remote(url, headers, maxFrameBytes))
  }

  private constructor(url: URL, headers: Headers, maxFrameBytes: number) {
    this.url = url
    this.bodies = new Bodies(maxFrameBytes)
    this.#headers = headers
  }

  /** A URL that the server has named. This throws if it is on another origin, which must not get our headers. */
  resolve(reference: string, base: URL = this.url): URL {
    const url = urlOf(reference, base)
    if (url?.origin === this.url.origin && url.username === "" && url.password === "") return url
    const other = url === undefined ? "what is not a URL" : quote(url.origin)
    throw failed(`${this.url.origin} points to ${other}, which is not followed. If you trust it, give that URL instead`)
  }

  async fetch({ url = this.url, headers: own, ...init }: Outgoing): Promise<Response> {
    const headers = new Headers(this.#headers)
    for (const [name, value] of Object.entries(own)) if (value !== undefined) headers.set(name, value)
    for (let redirects = 0; redirects <= maxRedirects; redirects++) {
      const response = await fetch(url, { ...init, headers, redirect: "manual" })
      const location = response.headers.get("location")
      if (location === null || ![301, 302, 307, 308].includes(response.status)) return response
      discard(response)
      url = this.resolve(location, url)
    }
    throw failed(`${this.url.origin} redirects more than ${maxRedirects} times`)
  }

  async refused(response: Response): Promise<Refused> {
    const { status } = response
    const body = await this.bodies.whole(response, undefined, maxErrorBytes)
    const text = body._tag === "Frame" ? body.text : ""
    const error = status === 401 || status === 403 ? undefined : rpcErrorOf(objectOrEmpty(parseOrUndefined(text)).error)
    const advice =
      status === 401 ? `. ${credentialsAdvice(response)}` : error === undefined ? "" : `: ${quote(error.message)}`
    const failure = new Disconnected({ reason: `${this.url.origin} answered with HTTP ${status}${advice}`, status })
    return { failure, error, text }
  }

  /** What a request or a read has thrown, as a client's error. */
  readonly failure = (thrown: unknown): ClientError => {
    if (thrown instanceof Disconnected || thrown instanceof BadReply || thrown instanceof RpcError) return thrown
    const { code, message } = objectOrEmpty(objectOrEmpty(thrown).cause)
    const why = [code, message].find((text) => typeof text === "string")
    const reason = `The connection to ${this.url.origin} failed${why === undefined ? "" : ` (${oneLine(why)})`}`
    return new Disconnected({ reason, cause: thrown })
  }

  /** Sends a message whose response has no body that matters. */
  deliver(post: (signal: AbortSignal) => Promise<Response>): Effect.Effect<void, ClientError> {
    return Effect.tryPromise({ try: async (signal) => discard(await post(signal)), catch: this.failure }).pipe(
      Effect.timeoutOrElse({
        duration: acceptMillis,
        orElse: () => Effect.fail(failed(`${this.url.origin} did not accept a message in ${acceptMillis} ms`))
      })
    )
  }
}
