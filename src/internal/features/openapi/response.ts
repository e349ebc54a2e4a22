/** Reads a response under a bound, and makes a tool's result of it. */
import * as Content from "../../../Content.ts"
import { ToolError } from "../../../Errors.ts"
import { MiB } from "../../base/bounds.ts"
import { readBody } from "../../limits/body.ts"
import type { Lease } from "../../limits/pool.ts"
import type { Redact } from "./responseSecrets.ts"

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

const statusOf = ({ status, headers }: Response): string => {
  const wait = /^\d{1,7}$/.exec(headers.get("retry-after") ?? "")
  return `The API answered with HTTP ${status}${wait === null ? "" : ` (retry after ${wait[0]} seconds)`}`
}

/** Rejects with a `ToolError` for a failing status. JSON is never parsed, so its numbers stay as they were written. */
export const resultOf = async (
  response: Response,
  maxBytes: number,
  lease: Lease,
  redact: Redact
): Promise<string | Content.Content> => {
  const status = statusOf(response)
  const failure = (rest: string): ToolError => new ToolError({ message: status + rest })
  const bytes = await readBody(response.body, maxBytes, lease)
  if (bytes === "no room") {
    const advice = "Do not repeat a change that it made; to get data, ask for less"
    throw failure(`, so the tool did run, but its response found no room in limits.memory. ${advice}`)
  }
  if (bytes === "too long") throw failure(`, but its response is longer than ${maxBytes} bytes. Ask for less`)
  if (bytes.length === 0) {
    if (response.ok) return `${status} and no body`
    throw failure(" and no body")
  }
  const contentType = response.headers.get("content-type") ?? ""
  const type = /^[\w.+-]{1,64}\/[\w.+-]{1,128}/.exec(redact(contentType))?.[0].toLowerCase() ?? ""
  const text = textOf(bytes, type, contentType)
  if (!response.ok)
    throw failure(text === undefined ? ` and ${bytes.length} bytes of binary data` : `:\n${redact(text)}`)
  if (text !== undefined) return redact(text)
  const raw = decode(bytes, "utf-8") ?? ""
  if (redact(raw) !== raw) throw failure(", but its response holds a configured header or key, and is not shown")
  const mimeType = type || "application/octet-stream"
  if (type.startsWith("image/")) return Content.image({ data: bytes, mimeType })
  if (type.startsWith("audio/")) return Content.audio({ data: bytes, mimeType })
  return Content.resource({ uri: "openapi:response", mimeType, blob: bytes })
}
