/** A file's bytes as a host gets them. Nothing is converted, so that the host arrives at the same digest. */
import * as Mime from "effect/http/Mime"
import * as Option from "effect/Option"
import type { Part } from "../../../Resource.ts"
import { encode } from "../../base/json.ts"

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true })

/** Undefined unless the bytes are text in UTF-8. A byte order mark is kept. */
export const textOf = (bytes: Uint8Array): string | undefined => {
  try {
    return bytes.includes(0) ? undefined : utf8.decode(bytes)
  } catch {
    return undefined
  }
}

/** By its extension alone, TypeScript would be a video. */
export const mimeTypeOf = (name: string, isText: boolean): string =>
  Mime.getType(name).pipe(
    Option.filter((type) => !isText || !type.startsWith("video/")),
    Option.getOrElse(() => (isText ? "text/plain" : "application/octet-stream"))
  )

export const partOf = (uri: string, bytes: Uint8Array): Part => {
  const text = textOf(bytes)
  return text === undefined ? { uri, blob: bytes } : { uri, text }
}

/** The size of the result of a read, which `maxOutputBytes` bounds. */
export const resultBytesOf = (uri: string, mimeType: string, content: string | { readonly length: number }): number =>
  typeof content === "string"
    ? encode({ contents: [{ uri, mimeType, text: content }] }).bytes
    : encode({ contents: [{ uri, mimeType, blob: "" }] }).bytes + 4 * Math.ceil(content.length / 3)
