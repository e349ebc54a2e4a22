/** JSON values, and their text as the server writes it. */
import { withDigits } from "./digits.ts"
import { byteLength, detach } from "./platform.ts"

/** An object of JSON, whose members are not known. */
export type JsonObject = { readonly [key: string]: unknown }

/** Text with its length in UTF-8, which is measured once. */
export interface Sized {
  readonly text: string
  readonly bytes: number
}

export const empty: JsonObject = Object.freeze({})

export const isObject = (value: unknown): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value)

/** As `typeof`, but it tells null and arrays from objects, as JSON does. */
export const typeOf = (value: unknown): string =>
  value === null ? "null" : Array.isArray(value) ? "array" : typeof value

/** Null reads as absent in every optional field of the protocol. */
export const isAbsent = (value: unknown): value is null | undefined => value === undefined || value === null

export const objectOrEmpty = (value: unknown): JsonObject => (isObject(value) ? value : empty)

/** The value under a key that a peer chose, which must not find anything inherited. */
export const own = (object: JsonObject, key: string): unknown => (Object.hasOwn(object, key) ? object[key] : undefined)

const highestIndex = String(2 ** 32 - 2)

/**
 * `Object.fromEntries`, without the 12 KB of slots that V8 would reserve for a key such as `"1000"`. An object that has had
 * the highest index keeps its integer keys in a table. Those keys come first among the entries.
 */
export const objectOf = (entries: ReadonlyArray<[string, unknown]>): JsonObject => {
  if (!/^\d/.test(entries[0]?.[0] ?? "")) return Object.fromEntries(entries)
  const object = Object.fromEntries([[highestIndex, undefined], ...entries])
  if (object[highestIndex] === undefined) delete object[highestIndex]
  return object
}

/** JSON leaves these raw, and some readers end a line at them. */
export const otherLineBreaks: RegExp = /[\u0085\u2028\u2029]/g

/** One UTF-16 unit as JSON escapes it. */
export const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`

/** `JSON.stringify` escapes a surrogate only when it stands alone. An escaped backslash is matched so as to skip it. */
const loneSurrogates = /\\(?:\\|ud[89a-f][\da-f]{2})/g

/** JSON in which half a surrogate pair, as cutting a text may leave, has become U+FFFD. Some clients cannot parse one. */
export const toJson = (value: unknown): string => {
  const json = JSON.stringify(value)
  return json.includes("\\ud")
    ? withDigits(json).replace(loneSurrogates, (found) => (found.length === 2 ? found : "\ufffd"))
    : json
}

/** JSON text that is one line to any reader. Measuring first spares ASCII, the usual case, a search for breaks. */
export const encode = (value: unknown): Sized => {
  const json = toJson(value)
  const bytes = byteLength(json)
  if (bytes === json.length) return { text: json, bytes }
  const text = json.replace(otherLineBreaks, escape)
  return { text, bytes: text.length === json.length ? bytes : byteLength(text) }
}

/** Below this, a text is always copied: it may be a slice, and many slices could each keep a long string alive. */
const longText = 65_536
const needsNoEscape = /^[ !#-[\]-~]*$/

/** `encode` for a string. ASCII stays ASCII, so its JSON needs no measuring, which would copy a long one once more. */
export const encodeText = (value: string): Sized => {
  // Checking base64 and its like takes half as long as copying it.
  if (value.length >= longText && needsNoEscape.test(value)) return { text: `"${value}"`, bytes: value.length + 2 }
  if (byteLength(value) !== value.length) return encode(value)
  const text = JSON.stringify(value)
  return { text, bytes: text.length }
}

export const stringify = (value: unknown): string => toJson(value).replace(otherLineBreaks, escape)

/** A peer's string exactly as it was sent, for what the peer will compare, such as an id. */
export const echo = (value: string): string => JSON.stringify(value).replace(otherLineBreaks, escape)

export const cut = (text: string, length: number): string =>
  text.length <= length ? text : detach(`${text.slice(0, length - 1)}…`)

/** Text with its control characters escaped, so that it cannot end a log line or steer a terminal. */
export const oneLine = (text: string): string =>
  text.replace(/[\p{Cc}\u2028\u2029]/gu, (character) => (character === "\n" ? "\\n" : escape(character)))

/** A peer's text, made fit for an error message or a log line. */
export const quote = (text: string, length = 64): string => oneLine(JSON.stringify(cut(text, length)))

/** Whether arrays and objects nest more than `levels` deep. It recurses no further than that. */
export const isDeeperThan = (value: unknown, levels: number): boolean => {
  if (typeof value !== "object" || value === null) return false
  if (levels <= 0) return true
  if (Array.isArray(value)) {
    for (const element of value) if (typeof element === "object" && isDeeperThan(element, levels - 1)) return true
  } else {
    for (const key in value) {
      const inner = (value as JsonObject)[key]
      if (typeof inner === "object" && isDeeperThan(inner, levels - 1)) return true
    }
  }
  return false
}

/** Whether a value has a number too large for every integer near it to be told apart. */
export const holdsUnsafeNumber = (value: unknown): boolean => {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER
  if (typeof value !== "object" || value === null) return false
  if (Array.isArray(value)) return value.some(holdsUnsafeNumber)
  for (const key in value) if (holdsUnsafeNumber((value as JsonObject)[key])) return true
  return false
}

/** JSON with sorted keys, so that equal values have equal text. */
export const canonical = (value: unknown): string =>
  JSON.stringify(value, (_, inner: unknown) =>
    isObject(inner) ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1))) : inner
  )

export const parseOrUndefined = (text: string): unknown => {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}
