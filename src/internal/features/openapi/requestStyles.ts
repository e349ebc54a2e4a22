/** Writes a value in one of OpenAPI's styles. URI templates cover only some of them, and leave `.` and `..` to the caller. */
import { ToolError } from "../../../Errors.ts"
import { digitsOf } from "../../base/digits.ts"
import { isAbsent, isObject, quote, toJson } from "../../base/json.ts"
import type { Serialization, Style } from "./operation.ts"

/** A name as it is, and a value that has been escaped. */
export type Pair = readonly [name: string, value: string]

type Escape = (text: string) => string

export const refusal = (argument: string, problem: string): ToolError =>
  new ToolError({ message: `The request was not sent: ${quote(argument)} ${problem}` })

export const verbatim: Escape = (text) => text

/** Half a surrogate pair, on which `encodeURIComponent` throws, becomes U+FFFD. */
export const percentEncode: Escape = (text) =>
  encodeURIComponent(text.replace(/\p{Cs}/gu, "\ufffd")).replace(
    /[!'()*]/g,
    (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`
  )

export const isJsonType = (type: string): boolean => /^[^;]*[/+]json\s*(?:;|$)/i.test(type)

/** No style says how to write what is nested, so that is JSON. */
export const textOf = (value: unknown): string =>
  typeof value === "string" ? (digitsOf(value) ?? value) : toJson(value)

export const documentOf = (value: unknown, type: string): string => (isJsonType(type) ? toJson(value) : textOf(value))

const membersOf = (value: object): Array<[string, unknown]> =>
  Object.entries(value).filter(([, member]) => !isAbsent(member))

/** An array's elements, an object's names and values in turn, or the value alone. */
const itemsOf = (value: unknown): Array<string> =>
  (isObject(value) ? membersOf(value).flat() : [value].flat().filter((item) => !isAbsent(item))).map(textOf)

const delimiters: Partial<Record<Style, string>> = { spaceDelimited: " ", pipeDelimited: "|", tabDelimited: "\t" }

const joined = (value: unknown, style: Style, escape: Escape): string => {
  const delimiter = delimiters[style]
  return itemsOf(value)
    .map(escape)
    .join(delimiter === undefined ? "," : escape(delimiter))
}

const deepPairs = (name: string, value: unknown, escape: Escape): Array<Pair> =>
  typeof value === "object" && value !== null
    ? membersOf(value).flatMap(([key, member]) => deepPairs(`${name}[${key}]`, member, escape))
    : [[name, escape(textOf(value))]]

/** Whether the value's own keys take the place of the parameter's name. */
export const spreads = (value: unknown, { style, explode, contentType }: Serialization): boolean =>
  isObject(value) && explode && style !== "deepObject" && contentType === undefined

const repeated = (name: string, list: unknown, escape: Escape): Array<Pair> =>
  itemsOf(list).map((item) => [name, escape(item)])

/** For a query, a cookie or a form. */
export const pairsOf = (name: string, value: unknown, how: Serialization, escape = percentEncode): Array<Pair> => {
  if (how.contentType !== undefined) return [[name, escape(documentOf(value, how.contentType))]]
  if (how.style === "deepObject") return deepPairs(name, value, escape)
  if (!how.explode) return itemsOf(value).length === 0 ? [] : [[name, joined(value, how.style, escape)]]
  return isObject(value)
    ? membersOf(value).flatMap(([key, member]) => repeated(key, Array.isArray(member) ? member : [member], escape))
    : repeated(name, value, escape)
}

export const assignment = ([name, value]: Pair): string => `${percentEncode(name)}=${value}`

/** For a path or a header. */
export const expand = (name: string, value: unknown, how: Serialization, escape = percentEncode): string => {
  if (how.contentType !== undefined) return escape(documentOf(value, how.contentType))
  if (how.style === "matrix") {
    return pairsOf(name, value, how, escape)
      .map(([key, text]) => `;${escape(key)}${text === "" ? "" : `=${text}`}`)
      .join("")
  }
  const prefix = how.style === "label" ? "." : ""
  if (!how.explode) return prefix + joined(value, how.style, escape)
  const items = isObject(value)
    ? membersOf(value).map(([key, member]) => `${escape(key)}=${escape(textOf(member))}`)
    : itemsOf(value).map(escape)
  return prefix + items.join(prefix || ",")
}
