/** Reads a response under a bound, and makes a tool's result of it. */
import * as Content from "../../../Content.ts"
import { ApiError } from "../../server/upstreams.ts"
import type { Blocks } from "../../../Tool.ts"
import { MiB } from "../../base/bounds.ts"
import type { HttpResponse } from "../../base/outbound.ts"
import type { Redact } from "../../base/redact.ts"
import { readBody } from "../../limits/body.ts"
import type { Lease } from "../../limits/pool.ts"

/** What is read for a tool that is paged. */
export const maxPagedResponseBytes: number = 8 * MiB

/** Without `stream`, some versions of Node read Windows-1252 as Latin-1. */
const decode = (bytes: Uint8Array, charset: string, fatal = false): string | undefined => {
  try {
    const decoder = new TextDecoder(charset, { fatal })
    return charset === "utf-8" ? decoder.decode(bytes) : decoder.decode(bytes, { stream: true }) + decoder.decode()
  } catch {
    return undefined
  }
}

const charsetOf = (bytes: Uint8Array, contentType: string): string | undefined => {
  const head = String.fromCharCode(...bytes.subarray(0, 1024))
  if (head.startsWith("\xef\xbb\xbf")) return "utf-8"
  if (head.startsWith("\xff\xfe")) return "utf-16le"
  if (head.startsWith("\xfe\xff")) return "utf-16be"
  const declared =
    /;\s*charset="?([\w.:-]+)/i.exec(contentType) ??
    /^<\?xml[^>]*\sencoding=["']([\w.:-]+)/.exec(head) ??
    (/html/i.test(contentType) ? /<meta[^>]*charset=["']?([\w.:-]+)/i.exec(head) : null)
  return declared?.[1]?.toLowerCase()
}

const textType = /^text\/|[/+-](?:json|ndjson|xml|yaml|javascript)$/
const mediumType = /^(?:image|audio|video)\/|^application\/pdf$/

/** Undefined for what is not text. A type that says nothing, such as `application/octet-stream`, is judged by its bytes. */
const textOf = (bytes: Uint8Array, type: string, contentType: string): string | undefined => {
  const charset = charsetOf(bytes, contentType) ?? "utf-8"
  if (textType.test(type)) return decode(bytes, charset) ?? decode(bytes, "utf-8")
  const text = mediumType.test(type) ? undefined : decode(bytes, charset, true)
  return text === undefined || /[^\P{Cc}\t\n\r]/u.test(text) ? undefined : text
}

const statusOf = ({ status, header }: HttpResponse): string => {
  const wait = /^\d{1,7}$/.exec(header("retry-after") ?? "")
  return `The API answered with HTTP ${status}${wait === null ? "" : ` (retry after ${wait[0]} seconds)`}`
}

/** A cookie is a credential, and the others describe bytes that the model does not get. */
const unshown = /^(?:set-cookie|content-(?:type|length|encoding)|transfer-encoding)$/i

/** An API may say only here where a new record is, or how to get the next page. Each is one line. */
const headersIn = ({ header }: HttpResponse, declared: ReadonlyArray<string>): string => {
  const names = new Map([...declared, "Location", "Link"].map((name) => [name.toLowerCase(), name]))
  const lines = [...names].flatMap(([key, name]) =>
    unshown.test(key) || !header(key) ? [] : `\n${name}: ${header(key)}`
  )
  return lines.length === 0 ? "" : `Response headers:${lines.join("")}`
}

/** Rejects with a `ToolError` for a failing status. JSON is never parsed, so its numbers stay as they were written. */
export const resultOf = async (
  response: HttpResponse,
  declared: ReadonlyArray<string>,
  maxBytes: number,
  lease: Lease,
  redact: Redact
): Promise<Blocks> => {
  const status = statusOf(response)
  const headers = redact(headersIn(response, declared))
  const more = (rest: string): string => rest + (headers && `\n\n${headers}`)
  const failure = (rest: string): ApiError => new ApiError(status, more(rest), response.status)
  const success = (body: string | Content.Content): Blocks => (headers ? [body, headers] : body)
  const bytes = await readBody(response.body, maxBytes, lease)
  if (bytes === "no room") {
    const advice = "Do not repeat a change that it made; to get data, ask for less"
    throw failure(`, so the tool did run, but its response found no room in limits.memory. ${advice}`)
  }
  if (bytes === "too long") throw failure(`, but its response is longer than ${maxBytes} bytes. Ask for less`)
  if (bytes.length === 0) {
    if (response.ok) return status + more(" and no body")
    throw failure(" and no body")
  }
  const contentType = response.header("content-type") ?? ""
  const type = /^[\w.+-]{1,64}\/[\w.+-]{1,128}/.exec(redact(contentType))?.[0].toLowerCase() ?? ""
  const text = textOf(bytes, type, contentType)
  if (!response.ok)
    throw failure(text === undefined ? ` and ${bytes.length} bytes of binary data` : `:\n${redact(text)}`)
  if (text !== undefined) return success(redact(text))
  const raw = decode(bytes, "utf-8") ?? ""
  if (redact(raw) !== raw) throw failure(", but its response holds a configured header or key, and is not shown")
  const mimeType = type || "application/octet-stream"
  if (type.startsWith("image/")) return success(Content.image({ data: bytes, mimeType }))
  if (type.startsWith("audio/")) return success(Content.audio({ data: bytes, mimeType }))
  return success(Content.resource({ uri: "openapi:response", mimeType, blob: bytes }))
}
