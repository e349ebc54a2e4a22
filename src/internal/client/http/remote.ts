/** Requests to one origin. A URL's path and query may hold a key, so no message here names more than the origin. */
import * as Effect from "effect/Effect"
import * as Cookies from "effect/http/Cookies"
import { request } from "#outbound"
import { KiB } from "../../base/bounds.ts"
import { objectOrEmpty, parseOrUndefined, quote } from "../../base/json.ts"
import { messageOf } from "../../base/mistake.ts"
import { codeOf, type HttpResponse, NotSent, redirectOf, toHeaders } from "../../base/outbound.ts"
import { BadReply, type ClientError, Disconnected, RpcError } from "../errors.ts"
import { rpcErrorOf } from "../incoming.ts"
import type { UrlTarget } from "../target.ts"
import type { Behalf } from "../transport.ts"
import { Bodies } from "./bodies.ts"

export const maxRedirects = 5
/** What a server's cookies may take together. The oldest make room. */
export const maxCookieBytes: number = 8 * KiB
const maxErrorBytes = 64 * KiB
/** How long a server has to accept a notification or a response, for which no caller sets a deadline. */
const acceptMillis = 30_000

export type HeaderValues = Readonly<Record<string, string | undefined>>

/** Sends a request with a token, or with none, and sends it again if it is refused for want of a better one. */
export type Authorize = (send: (token: string | undefined) => Promise<HttpResponse>) => Promise<HttpResponse>

export interface RemoteOptions {
  readonly authorize?: Authorize | undefined
  readonly maxFrameBytes: number
  /** For the messages that are sent on nobody's behalf of their own, such as a cancel or a subscription. */
  readonly behalf?: (() => Behalf | undefined) | undefined
  /** False where one caller's cookie must not go with another's request. */
  readonly keepsCookies?: boolean | undefined
}

export interface Outgoing {
  readonly method: "GET" | "POST" | "DELETE"
  readonly url?: URL
  readonly headers: HeaderValues
  readonly behalf?: Behalf | undefined
  readonly body?: string
  readonly signal: AbortSignal
}

/** A response with a status other than success. */
export interface Refused {
  readonly failure: Disconnected
  /** The JSON-RPC error in its body, unless the status is about credentials. */
  readonly error: RpcError | undefined
}

const failed = (reason: string): Disconnected => new Disconnected({ reason })

/** Only a server that uses OAuth names its metadata in the challenge of a 401. */
const credentialsAdvice = ({ header }: HttpResponse): string => {
  const need = header("www-authenticate")?.includes("resource_metadata")
    ? "It needs a valid OAuth access token, which a mount gets for each caller with oauth: true"
    : "It needs a valid API key or token"
  return `${need}. Send one with --header 'Authorization: Bearer KEY', or in the target's headers`
}

const urlOf = (text: string | URL, base?: URL): URL | undefined =>
  URL.canParse(String(text), base?.href) ? new URL(text, base) : undefined

export class Remote {
  readonly url: URL
  readonly bodies: Bodies
  readonly #headers: HeaderValues
  readonly #options: RemoteOptions
  /** A load balancer sends the requests that have its cookie to one server. */
  #cookies: ReadonlyArray<Cookies.Cookie> = []

  static make(target: UrlTarget, options: RemoteOptions): Effect.Effect<Remote, Disconnected> {
    const url = urlOf(target.url)
    if (url === undefined || !/^https?:$/.test(url.protocol)) {
      return Effect.fail(failed("The server's URL must start with http:// or https://"))
    }
    if (url.username !== "" || url.password !== "") {
      return Effect.fail(failed("The server's URL must hold no user or password. Pass an Authorization header"))
    }
    return Effect.try({
      try: () => new Remote(url, Object.fromEntries(toHeaders(target.headers ?? {})), options),
      catch: (error) => failed(messageOf(error))
    })
  }

  private constructor(url: URL, headers: HeaderValues, options: RemoteOptions) {
    this.url = url
    this.bodies = new Bodies(options.maxFrameBytes)
    this.#options = options
    this.#headers = headers
  }

  /** A URL that the server has named. This throws if it is on another origin, which must not get our headers. */
  resolve(reference: string, base: URL = this.url): URL {
    const url = urlOf(reference, base)
    if (url?.origin === this.url.origin && url.username === "" && url.password === "") return url
    const other = url === undefined ? "what is not a URL" : quote(url.origin)
    throw failed(`${this.url.origin} points to ${other}, which is not followed. If you trust it, give that URL instead`)
  }

  fetch(outgoing: Outgoing): Promise<HttpResponse> {
    const { authorize } = this.#options
    return authorize === undefined ? this.#fetch(outgoing) : authorize((token) => this.#fetch(outgoing, token))
  }

  async #fetch(
    { url = this.url, headers: own, behalf = this.#options.behalf?.(), ...rest }: Outgoing,
    token?: string
  ): Promise<HttpResponse> {
    const given: Record<string, string> = token === undefined ? {} : { authorization: `Bearer ${token}` }
    for (const values of [this.#headers, behalf?.headers, own]) {
      for (const name in values) if (values[name] !== undefined) given[name] = values[name]
    }
    for (let redirects = 0; redirects <= maxRedirects; redirects++) {
      const response = await request(url, { ...rest, headers: this.#withCookies(given, url) })
      this.#keepCookies(response, url)
      // A 303 says that the request has been dealt with, so it must not be sent again.
      const location = response.status === 303 ? undefined : redirectOf(response)
      if (location === undefined) return response
      response.discard()
      url = this.resolve(location, url)
    }
    throw failed(`${this.url.origin} redirects more than ${maxRedirects} times`)
  }

  #withCookies(headers: Readonly<Record<string, string>>, url: URL): Readonly<Record<string, string>> {
    const kept = this.#cookies.length > 0 && Cookies.toRequestCookieHeader(this.#cookies, url.href, Date.now())
    return kept ? { ...headers, cookie: [headers.cookie, kept].filter(Boolean).join("; ") } : headers
  }

  #keepCookies({ cookies }: HttpResponse, url: URL): void {
    if (cookies.length === 0 || this.#options.keepsCookies === false) return
    const sendable = cookies.filter((cookie) => cookie.length <= maxCookieBytes && /^[ -~]*$/.test(cookie))
    const all = Cookies.mergeIntoArray(this.#cookies, url.href, Cookies.fromSetCookie(sendable), Date.now())
    let room = maxCookieBytes
    this.#cookies = all
      .toReversed()
      .filter((cookie) => (room -= Cookies.serializeCookie(cookie).length) >= 0)
      .toReversed()
  }

  async refused(response: HttpResponse): Promise<Refused> {
    const { status } = response
    const body = await this.bodies.whole(response, undefined, maxErrorBytes)
    const text = body._tag === "Frame" ? body.text : ""
    const error = status === 401 || status === 403 ? undefined : rpcErrorOf(objectOrEmpty(parseOrUndefined(text)).error)
    const advice =
      status === 401 ? `. ${credentialsAdvice(response)}` : error === undefined ? "" : `: ${quote(error.message)}`
    const said = response.header("www-authenticate") ?? ""
    const challenge = status === 401 || (status === 403 && said.includes("insufficient_scope")) ? said : undefined
    const reason = `${this.url.origin} answered with HTTP ${status}${advice}`
    const failure = new Disconnected({ reason, status, challenge })
    return { failure, error }
  }

  /** What a request or a read has thrown, as a client's error. */
  readonly failure = (thrown: unknown): ClientError => {
    if (thrown instanceof Disconnected || thrown instanceof BadReply || thrown instanceof RpcError) return thrown
    const code = codeOf(thrown)
    const reason = `The connection to ${this.url.origin} failed${code === undefined ? "" : ` (${code})`}`
    return new Disconnected({ reason, cause: thrown, didNotRun: thrown instanceof NotSent })
  }

  /** Sends a message whose response has no body that matters. */
  deliver(post: (signal: AbortSignal) => Promise<HttpResponse>): Effect.Effect<void, ClientError> {
    return Effect.tryPromise({ try: async (signal) => (await post(signal)).discard(), catch: this.failure }).pipe(
      Effect.timeoutOrElse({
        duration: acceptMillis,
        orElse: () => Effect.fail(failed(`${this.url.origin} did not accept a message in ${acceptMillis} ms`))
      })
    )
  }
}
