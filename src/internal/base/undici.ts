/** Outbound HTTP on Node, whose own `fetch` gives up after five minutes, ignores proxies and cannot send a GET with a body. */
import type { LookupFunction } from "node:net"
import { pipeline, type Readable, type Transform } from "node:stream"
import { createBrotliDecompress, createUnzip } from "node:zlib"
import type { Dispatcher } from "undici"
import { NotSent, type Request } from "./outbound.ts"
import { isLoopback } from "./uri.ts"

const connectMillis = 10_000

/** Some APIs refuse a request that names no user agent. */
const usualHeaders = { "accept-encoding": "gzip, br", "user-agent": "sluice-mcp" }

const decoders = new Map<unknown, () => Transform>([
  ["gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress]
])

interface Progress {
  hasConnected: boolean
}

/** undici starts a request once it has a connection for it, whether direct or through a proxy. */
const notingProgress: Dispatcher.DispatcherComposeInterceptor = (dispatch) => (options, handler) => {
  const start = handler.onRequestStart?.bind(handler)
  const { opaque } = options as Dispatcher.RequestOptions<Progress>
  const onRequestStart: typeof start = (controller, context) => {
    opaque!.hasConnected = true
    start?.(controller, context)
  }
  return dispatch(options, Object.assign(handler, { onRequestStart }))
}

const variable = (name: string): string => (process.env[name.toLowerCase()] || process.env[name] || "").trim()

/** People leave out the scheme, since curl lets them. */
const proxyIn = (name: string): string => {
  const value = variable(name)
  return value === "" || value.includes("://") ? value : `http://${value}`
}

/** The library is loaded with the first request, and the variables are read with the first that is not for loopback. */
const load = async (lookup: unknown): Promise<(url: URL) => Dispatcher> => {
  const { Agent, EnvHttpProxyAgent } = await import("undici")
  const options = {
    connectTimeout: connectMillis,
    ...(lookup !== undefined && { connect: { lookup: lookup as LookupFunction } })
  }
  const direct = new Agent(options).compose(notingProgress)
  let outward: Dispatcher | undefined
  return ({ host }) =>
    isLoopback(host)
      ? direct
      : (outward ??= new EnvHttpProxyAgent({
          ...options,
          httpProxy: proxyIn("HTTP_PROXY"),
          httpsProxy: proxyIn("HTTPS_PROXY"),
          noProxy: variable("NO_PROXY"),
          // Many proxies open a tunnel only to port 443.
          proxyTunnel: false
        }).compose(notingProgress))
}

const loading = new Map<unknown, ReturnType<typeof load>>()

const decoded = (body: Readable, encoding: string | undefined): Readable => {
  const decoder = decoders.get(encoding?.toLowerCase())
  return decoder === undefined ? body : pipeline(body, decoder(), () => {})
}

export const request: Request = async (url, { method, headers, body = null, signal, lookup }) => {
  if (!loading.has(lookup)) loading.set(lookup, load(lookup))
  const dispatcherFor = await loading.get(lookup)!
  const progress: Progress = { hasConnected: false }
  let response: Dispatcher.ResponseData<Progress>
  try {
    response = await dispatcherFor(url).request({
      origin: url.origin,
      path: url.pathname + url.search,
      method,
      headers: { ...usualHeaders, ...headers },
      body,
      signal,
      headersTimeout: 0,
      bodyTimeout: 0,
      opaque: progress
    })
  } catch (thrown) {
    throw progress.hasConnected ? thrown : new NotSent(thrown)
  }
  const { statusCode: status, headers: received } = response
  const header = (name: string): string | undefined => {
    const value = Object.hasOwn(received, name) ? received[name] : undefined
    return Array.isArray(value) ? value.join(", ") : value
  }
  const isEmpty = method === "HEAD" || status === 204 || status === 304 || header("content-length") === "0"
  // A failure before anyone reads it would otherwise be an uncaught exception.
  const content = decoded(response.body, isEmpty ? undefined : header("content-encoding")).on("error", () => {})
  return {
    status,
    ok: status >= 200 && status < 300,
    header,
    cookies: [received["set-cookie"] ?? []].flat(),
    body: content,
    discard: () => void content.destroy()
  }
}
