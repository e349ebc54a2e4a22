/** A file, as a call gives it. What may not be the file's content is refused, since the API would store it and report success. */
import { isAbsent, isObject, type JsonObject } from "../../base/json.ts"
import { decodeBase64, encodeBase64, toUtf8 } from "../../base/platform.ts"
import { toBase64 } from "../../protocol/content.ts"
import { refusal } from "./requestStyles.ts"

export interface File {
  readonly bytes: Uint8Array
  readonly name: string | undefined
  readonly type: string | undefined
}

export const isMediaType = (type: string): boolean => /^[\w.+-]+\/[\w.+-]+(?:\s*;[ -~]*)?$/.test(type)

export const isNamedFile = (value: unknown): value is JsonObject =>
  isObject(value) &&
  typeof (value.base64 ?? value.text) === "string" &&
  Object.keys(value).every((key) => ["base64", "text", "name", "type"].includes(key))

/** Undefined unless the text is just what an encoder writes, in lines or not, with either alphabet. */
const fromBase64 = (given: string): Uint8Array | undefined => {
  const text = toBase64(given)
  const bytes = decodeBase64(text)
  return encodeBase64(bytes) === text ? bytes : undefined
}

const word = /^[A-Z]?[a-z\d_-]*$/
const partOfPath = /^(?:[A-Za-z][a-z]+(?![a-z])|[A-Z]{2,}(?![A-Z])|\d+(?!\d)|[_-])+$/

/** Many a word, sentence and path is valid base64 too. What those decode to is seldom text. */
const looksWritten = (text: string, bytes: Uint8Array): boolean => {
  if (/^\s*data:/i.test(text)) return false
  if (/\S[ \t]+\S/.test(text)) return true
  if (text.length >= 256 || (bytes.length > 0 && bytes.every((byte) => byte >= 0x20 && byte < 0x7f))) return false
  const parts = text.replace(/^\/|\/$/g, "").split("/")
  return parts.every((each) => word.test(each) || (parts.length > 1 && partOfPath.test(each))) && !text.includes("//")
}

export const fileOf = (argument: string, value: unknown): File => {
  if (typeof value === "string") {
    const bytes = fromBase64(value)
    if (bytes !== undefined && !looksWritten(value, bytes)) return { bytes, name: undefined, type: undefined }
  }
  if (!isNamedFile(value)) {
    throw refusal(
      argument,
      'must be the content of a file, as { "text": … } or { "base64": … }. A path or a URL is not read'
    )
  }
  const { base64, text, name, type } = value
  if (base64 && text) throw refusal(argument, "must have either text or base64, and not both")
  const isText = isAbsent(base64) || Boolean(text)
  const bytes = isText ? toUtf8(text as string) : fromBase64(base64 as string)
  if (bytes === undefined) throw refusal(`${argument}.base64`, "must be in base64")
  if (type && !(typeof type === "string" && isMediaType(type)))
    throw refusal(`${argument}.type`, "must be a media type, such as image/png")
  return {
    bytes,
    name: typeof name === "string" && name !== "" ? name : undefined,
    type: (type as string) || undefined
  }
}
