/**
 * Finds the source text of a value inside valid JSON. `JSON.parse` forgets it, and with it the digits of a big integer
 * and the size of a value as it was received.
 */
import { carried, digitsOf } from "../base/digits.ts"

const isSpace = (character: string | undefined): boolean =>
  character === " " || character === "\n" || character === "\r" || character === "\t"

const skipSpace = (json: string, from: number): number => {
  while (isSpace(json[from])) from++
  return from
}

const endOfString = (json: string, start: number): number => {
  let at = start + 1
  while (json[at] !== '"') at += json[at] === "\\" ? 2 : 1
  return at + 1
}

const endOfValue = (json: string, start: number): number => {
  let depth = 0
  for (let at = start; ; at++) {
    const character = json[at]
    if (character === '"') at = endOfString(json, at) - 1
    else if (character === "{" || character === "[") depth++
    else if (depth > 0) depth -= character === "}" || character === "]" ? 1 : 0
    else if (character === "," || character === "}" || character === "]" || isSpace(character) || at === json.length)
      return at
  }
}

type Visit = (text: string, key: string | undefined) => void

/** Visits the text of each element of an array, or of each value of an object with its key. */
const eachChild = (json: string, visit: Visit): void => {
  const open = skipSpace(json, 0)
  eachFrom(json, skipSpace(json, open + 1), json[open] === "{", visit)
}

const eachFrom = (json: string, at: number, hasKeys: boolean, visit: Visit): void => {
  while (at < json.length && json[at] !== "}" && json[at] !== "]") {
    let key: string | undefined
    if (hasKeys) {
      const end = endOfString(json, at)
      key = JSON.parse(json.slice(at, end)) as string
      at = skipSpace(json, skipSpace(json, end) + 1)
    }
    const end = endOfValue(json, at)
    visit(json.slice(at, end), key)
    at = skipSpace(json, end)
    if (json[at] === ",") at = skipSpace(json, at + 1)
  }
}

/** The text of each value by its key, given an object's members without its braces. Nothing is copied. */
export const sourcesIn = (members: string): Map<string | undefined, string> => {
  const sources = new Map<string | undefined, string>()
  eachFrom(members, 0, true, (text, key) => sources.set(key, text))
  return sources
}

/** The text of each element of a JSON array. */
export const elementsOf = (json: string): Array<string> => {
  const elements: Array<string> = []
  eachChild(json, (text) => elements.push(text))
  return elements
}

/** The text of the value at `path`, which must exist. Of duplicate keys the last wins, as in `JSON.parse`. */
export const sourceAt = (json: string, path: ReadonlyArray<string>): string =>
  path.reduce((parent, name) => {
    let found = ""
    eachChild(parent, (text, key) => {
      if (key === name) found = text
    })
    return found
  }, json)

/** The value of valid JSON with its large integers carried, for `toJson` to write again. Undefined if it has none. */
export const exactly = (json: string, carries: (digits: string) => boolean = () => true): unknown => {
  if (!/(?<![\d.])\d{16}/.test(json)) return undefined
  const tokens = /"|-?\d[\d.eE+-]*/g
  let [changed, from] = ["", 0]
  for (let found = tokens.exec(json); found !== null; found = tokens.exec(json)) {
    const [token] = found
    if (token === '"') tokens.lastIndex = endOfString(json, found.index)
    else if (/^-?\d{16,}$/.test(token) && !Number.isSafeInteger(Number(token)) && carries(token)) {
      changed += json.slice(from, found.index) + carried(token)
      from = tokens.lastIndex
    }
  }
  return from === 0 ? undefined : JSON.parse(changed + json.slice(from))
}

/** A float may be written as an integer, with all of its digits or with just enough of them to be read back. */
export const isRounded = (digits: string): boolean => {
  const value = Number(digits)
  if (!Number.isFinite(value)) return true
  const significant = (text: string): string => text.replace(/e.*|\D/g, "").replace(/0+$/, "")
  return significant(digits) !== significant(value.toExponential()) && BigInt(digits) !== BigInt(value)
}

const findRounded = (value: unknown): Array<PropertyKey> | undefined => {
  if (typeof value === "string") return isRounded(digitsOf(value) ?? "0") ? [] : undefined
  if (typeof value !== "object" || value === null) return undefined
  for (const [key, inner] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
    const path = findRounded(inner)
    if (path !== undefined) return [key, ...path]
  }
  return undefined
}

/** The place in valid JSON of the first integer that `JSON.parse` rounds. */
export const pathToRounded = (json: string): Array<PropertyKey> | undefined => findRounded(exactly(json))
