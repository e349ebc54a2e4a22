/** Reads the text of an OpenAPI document from a file or a URL, up to its bound. */
import { createReadStream } from "node:fs"
import { realpath, stat } from "node:fs/promises"
import { dirname, sep } from "node:path"
import { fileURLToPath, pathToFileURL } from "node:url"
import { request } from "#outbound"
import { codeOf, redirectOf } from "../base/outbound.ts"
import type { Folder } from "../features/openapi/files.ts"
import { maxDocumentBytes } from "../features/openapi/bounds.ts"
import { isKey } from "../features/openapi/responseSecrets.ts"
import type { PerCall } from "../server/call/perCall.ts"
import { readBody } from "../limits/body.ts"
import { messageOf } from "../base/mistake.ts"
import { isHttpUrl, variablesIn } from "./target.ts"
import { decodeText, unreadable } from "./text.ts"

const fetchMillis = 30_000
const maxRedirects = 10

export interface Loaded {
  readonly text: string
  /** Where it came from, after any redirects. */
  readonly url?: string | undefined
  readonly folder: Folder
}

const collect = async (chunks: AsyncIterable<Uint8Array>): Promise<Buffer> => {
  const bytes = await readBody(chunks, maxDocumentBytes)
  if (typeof bytes === "string") throw new Error(`it is longer than ${maxDocumentBytes} bytes`)
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
}

const textAt = async (path: string): Promise<string> => {
  const bytes = await collect(createReadStream(path)).catch((error: unknown) => {
    throw unreadable(path, error)
  })
  return decodeText(bytes, path)
}

const fromFile = async (path: string): Promise<Loaded> => {
  const text = await textAt(path)
  const folder = await realpath(dirname(path))
  const read = async (url: URL): Promise<string> => {
    const file = await realpath(fileURLToPath(url)).catch((error: unknown) => Promise.reject(unreadable("it", error)))
    const isInside =
      file.startsWith(folder.endsWith(sep) ? folder : folder + sep) && !file.slice(folder.length).includes(`${sep}.`)
    if (!isInside || !(await stat(file)).isFile())
      throw new Error("it is a link out of the document's folder, or no file")
    return textAt(file)
  }
  return { text, folder: { documentUrl: pathToFileURL(path).href, read } }
}

/** Gives the text, and where it came from. */
const download = async (
  first: URL,
  headers: Record<string, string> | undefined,
  redirects: number
): Promise<readonly [string, URL]> => {
  // The rest of a URL may hold a secret.
  const name = `The document at ${first.host}`
  const sent = {
    method: "GET",
    headers: Object.fromEntries(new Headers(headers)),
    signal: AbortSignal.timeout(fetchMillis)
  }
  const get = async (url: URL, left: number): Promise<readonly [Buffer, URL]> => {
    const response = await request(url, sent)
    if (response.ok) return [await collect(response.body), url]
    response.discard()
    const location = redirectOf(response)
    if (location !== undefined && left > 0) return get(new URL(location, url), left - 1)
    throw new Error(`its server answered with status ${response.status}`)
  }
  const [bytes, from] = await get(first, redirects).catch((error: unknown) => {
    throw new Error(`${name} cannot be read: ${codeOf(error) ?? messageOf(error)}`)
  })
  return [decodeText(bytes, name), from]
}

/** With `headers`, no redirect is followed, since it could take them to another origin. Nor is one for a file beside it. */
const fromUrl = async (url: URL, headers: Record<string, string> | undefined): Promise<Loaded> => {
  if (url.username || url.password) throw new Error("The URL must have no user name or password; use --header")
  const [text, { href }] = await download(url, headers, headers ? 0 : maxRedirects)
  return { text, url: href, folder: { documentUrl: href, read: async (file) => (await download(file, headers, 0))[0] } }
}

/** A step from HTTP to HTTPS stays with the host that the user named. */
const isSameSite = (asked: URL, reached: URL): boolean =>
  reached.origin === asked.origin || reached.origin === `https://${asked.host}`

/** `headers` are those for the API, which each caller may have its own of. */
export const loadDocument = async (
  location: string,
  baseUrl: string | undefined,
  headers: PerCall | undefined
): Promise<Loaded> => {
  if (!isHttpUrl(location)) return fromFile(location)
  const url = new URL(location)
  const fixed = Object.keys(headers ?? {}).length > 0 ? (headers as Record<string, string>) : undefined
  // The headers are for the API, and a document is often published elsewhere.
  const loaded = await fromUrl(url, baseUrl !== undefined && new URL(baseUrl).origin === url.origin ? fixed : undefined)
  const isOpen = fixed === undefined && typeof headers !== "function"
  // A relative server would take the headers to wherever a redirect has led, such as a CDN.
  return isOpen || isSameSite(url, new URL(loaded.url!)) ? loaded : { ...loaded, url: undefined }
}

/** The values of the variables in a base URL that are known to be keys. */
export const keysIn = (baseUrl: string | undefined, env: NodeJS.ProcessEnv): Array<string> =>
  variablesIn(baseUrl ?? "").flatMap((variable) => {
    const value = env[variable]!.trim()
    return isKey(variable, value) && !isHttpUrl(value) ? value : []
  })
