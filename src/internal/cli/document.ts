/** Reads the text of an OpenAPI document from a file or a URL, up to its bound. */
import { createReadStream } from "node:fs"
import { maxDocumentBytes } from "../features/openapi/bounds.ts"
import { readBody } from "../limits/body.ts"
import { messageOf } from "./module.ts"
import { decodeText, unreadable } from "./text.ts"

const fetchMillis = 30_000

export interface Loaded {
  readonly text: string
  /** Where it came from, after any redirects. */
  readonly url?: string
}

const collect = async (chunks: AsyncIterable<Uint8Array>): Promise<Buffer> => {
  const bytes = await readBody(chunks, maxDocumentBytes)
  if (typeof bytes === "string") throw new Error(`it is longer than ${maxDocumentBytes} bytes`)
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
}

export const fromFile = async (path: string): Promise<Loaded> => {
  const bytes = await collect(createReadStream(path, { highWaterMark: 1 << 20 })).catch((error: unknown) => {
    throw unreadable(path, error)
  })
  return { text: decodeText(bytes, path) }
}

/** With `headers`, no redirect is followed, since it could take them to another origin. */
export const fromUrl = async (url: URL, headers: Record<string, string> | undefined): Promise<Loaded> => {
  // The rest of a URL may hold a secret.
  const name = `The document at ${url.host}`
  if (url.username || url.password) throw new Error("The URL must have no user name or password; use --header")
  const redirect = headers ? "manual" : "follow"
  const download = async (): Promise<readonly [Buffer, string]> => {
    const response = await fetch(url, { headers: headers ?? {}, redirect, signal: AbortSignal.timeout(fetchMillis) })
    if (response.ok && response.body) return [await collect(response.body), response.url]
    await response.body?.cancel()
    throw new Error(`its server answered with status ${response.status}`)
  }
  const [bytes, from] = await download().catch((error: Error) => {
    throw new Error(`${name} cannot be read: ${messageOf(error.cause ?? error)}`)
  })
  return { text: decodeText(bytes, name), url: from }
}
