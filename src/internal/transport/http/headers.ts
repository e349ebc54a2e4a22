/**
 * Reads a request's standard headers. `Host` and `Origin` keep web pages away from a local server, with CORS for the pages
 * that may call. `Accept` and `Content-Type` are read as leniently as hosts write them.
 */
import { InvalidRequest } from "../../../Errors.ts"
import { quote } from "../../base/json.ts"
import { type Headers, isHeaderName } from "../../protocol/headers.ts"
import { isLoopback } from "../../base/uri.ts"
import type { Settings } from "./settings.ts"

const address = /^(?:\d{1,3}(?:\.\d{1,3}){3}|\[[\da-f:.]+\])(?::\d+)?$/i

/** Stands in `allowedHosts` for every IP address. DNS rebinding needs a name, so an address cannot be its vehicle. */
export const anyAddress = "\0address"

const allowsHost = ({ hosts }: Settings, host: string): boolean =>
  isLoopback(host) ||
  hosts.has(host.toLowerCase()) ||
  hosts.has(host.toLowerCase().replace(/\.?(?::\d+)?$/, "")) ||
  (hosts.has(anyAddress) && address.test(host))

const allowsOrigin = ({ origins }: Settings, origin: string): boolean =>
  origins.has(origin.toLowerCase()) || isLoopback(/^https?:\/\/(.*)$/.exec(origin)?.[1] ?? "")

export const objectionTo = (
  settings: Settings,
  host: string,
  origin: string | undefined
): InvalidRequest | undefined => {
  if (!allowsHost(settings, host)) {
    return new InvalidRequest({
      message: `The Host ${quote(host)} is not allowed; add it to allowedHosts, or set publicUrl`
    })
  }
  if (origin !== undefined && !allowsOrigin(settings, origin)) {
    return new InvalidRequest({ message: `The Origin ${quote(origin)} is not allowed; add it to allowedOrigins` })
  }
  return undefined
}

/** For a response to an allowed origin. */
export const corsHeaders = (origin: string): Record<string, string> => ({
  "access-control-allow-origin": origin,
  "access-control-expose-headers": "Mcp-Session-Id, MCP-Protocol-Version, WWW-Authenticate, Retry-After",
  vary: "Origin"
})

const mcpHeaders =
  "Authorization, Content-Type, Last-Event-ID, Mcp-Session-Id, MCP-Protocol-Version, Mcp-Method, Mcp-Name"

/** `Mcp-Param-*` has no end of names, so an allowed origin is also granted the headers that it asks for. */
export const preflightHeaders = (headers: Headers): Record<string, string> => {
  const asked = (headers["access-control-request-headers"] ?? "").split(",").map((name) => name.trim())
  return {
    allow: "GET, POST, DELETE, OPTIONS",
    "access-control-allow-methods": "GET, POST, DELETE",
    "access-control-allow-headers": [mcpHeaders, ...asked.filter(isHeaderName)].join(", "),
    "access-control-max-age": "600",
    vary: "Origin, Access-Control-Request-Headers"
  }
}

export interface Accepts {
  readonly json: boolean
  readonly events: boolean
}

const both: Accepts = { json: true, events: true }

export const acceptsOf = (accept: string | undefined): Accepts => {
  if (accept === undefined || accept === "application/json, text/event-stream" || accept.trim() === "") return both
  const ranges = new Map(
    accept.split(",").map((range) => {
      const [type = "", ...parameters] = range.split(";").map((part) => part.trim().toLowerCase())
      return [type, !parameters.some((parameter) => /^q=0(?:\.0*)?$/.test(parameter))]
    })
  )
  // The most specific range decides.
  const takes = (type: string, subtype: string): boolean =>
    ranges.get(`${type}/${subtype}`) ?? ranges.get(`${type}/*`) ?? ranges.get("*/*") ?? false
  return { json: takes("application", "json"), events: takes("text", "event-stream") }
}

export const isJson = (contentType: string | undefined): boolean =>
  contentType !== undefined && /^\s*application\/(?:[\w.-]+\+)?json\s*(?:[;,]|$)/i.test(contentType)

export const maxHeaderLines = 100

/** Node keeps only the first. `raw` has the name and the value of each line, in turn. */
export const hasTwoHosts = (raw: ReadonlyArray<string>): boolean => {
  let count = 0
  for (let at = 0; at < raw.length; at += 2) if (raw[at]!.length === 4 && raw[at]!.toLowerCase() === "host") count++
  return count > 1
}

/** What a request with these header lines takes in memory: its socket, its fiber, and two copies of each line. */
export const requestBytesOf = (url: string, raw: ReadonlyArray<string>): number => {
  let bytes = 18 * 1024 + 2 * url.length
  for (const text of raw) bytes += 64 + 2 * text.length
  return bytes
}
