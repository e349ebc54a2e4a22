/**
 * What JSON takes in memory once it is parsed, told from its text. Prose takes its own size, nested objects fifty times
 * theirs, and objects with keys such as `"1023"` over a thousand times. So a message is judged by its structure.
 */

/**
 * The most that V8 allocates on account of each mark, besides the characters of strings. A member of an object has a comma
 * or a brace as well as its colon. `bench/memory/prices.ts` measures the shapes that these come from.
 */
const braceBytes = 200
const bracketBytes = 88
const colonBytes = 184
const commaBytes = 32

/**
 * An object that is built member by member, as a schema builds its copy, keeps integer keys in an array that has a slot for
 * every lower one, and half as many again. It is a dictionary if its lowest key is high, or once the array is long and sparse.
 */
const slotBytes = 12
const lowestSparseKey = 1024
const longestArray = 5000

/** Repair parses an argument that was sent as JSON text. Past this many levels of text within text, the worst is assumed. */
const deepestText = 3
const worstFactor = 2000

const QUOTE = 0x22
const BACKSLASH = 0x5c
const spellsContainer = /(?:\s|\\[nrt])*(?:[[{]|\\u00)/y

/** A string takes two bytes for each unit as soon as one of its characters is outside Latin-1. `bytes` is its length in UTF-8. */
export const textBytes = (text: string, bytes: number): number => (text.length === bytes ? bytes : 2 * text.length)

/** Where the string that opens at `start` closes, or the end of the text if it does not. */
const endOfString = (text: string, start: number): number => {
  // Most strings are too short to be worth a search.
  let from = start + 1
  for (; from < start + 12 && text.charCodeAt(from) !== BACKSLASH; from++)
    if (text.charCodeAt(from) === QUOTE) return from
  for (let end = text.indexOf('"', from); end !== -1; end = text.indexOf('"', end + 1)) {
    let before = end - 1
    while (text.charCodeAt(before) === BACKSLASH) before--
    if ((end - before) % 2 === 1) return end
  }
  return text.length
}

const stringIn = (text: string, start: number, end: number): string => {
  try {
    return JSON.parse(text.slice(start, end + 1)) as string
  } catch {
    return ""
  }
}

/** The cost of the structure of `copies` copies, of which all but the first are built member by member. */
const structureBytes = (text: string, copies: number, level: number): number => {
  let marks = 0
  let extra = 0
  let depth = 0
  let start = 0
  let end = 0
  /** The lowest and highest integer key of each open object that has one, by depth. */
  let keys: Map<number, { low: number; high: number }> | undefined
  for (let at = 0; at < text.length; at++) {
    switch (text.charCodeAt(at)) {
      case QUOTE: {
        start = at
        at = end = endOfString(text, start)
        const first = text.charCodeAt(start + 1)
        if (copies === 1 || !(first === 0x7b || first === 0x5b || first === BACKSLASH || first === 0x20)) break
        spellsContainer.lastIndex = start + 1
        if (!spellsContainer.test(text)) break
        extra +=
          level === deepestText
            ? worstFactor * (end - start)
            : 2 * (end - start) + structureBytes(stringIn(text, start, end), copies, level + 1)
        break
      }
      case 0x3a: {
        marks += colonBytes
        const first = text.charCodeAt(start + 1)
        if (copies === 1 || end - start > 25 || !((first >= 0x30 && first <= 0x39) || first === BACKSLASH)) break
        const name = stringIn(text, start, end)
        if (!/^\d+$/.test(name)) break
        const key = Number(name)
        const { low = key, high = key } = keys?.get(depth) ?? {}
        keys = (keys ?? new Map()).set(depth, { low: Math.min(low, key), high: Math.max(high, key) })
        break
      }
      case 0x2c:
        marks += commaBytes
        break
      case 0x5b:
        marks += bracketBytes
        break
      case 0x7b:
        marks += braceBytes
        depth++
        break
      case 0x7d: {
        const range = keys?.get(depth)
        if (range !== undefined && range.low < lowestSparseKey)
          extra += (copies - 1) * slotBytes * Math.min(range.high, longestArray)
        keys?.delete(depth)
        depth--
      }
    }
  }
  return copies * marks + extra
}

/** The most that all calls together may take of `limits.memory` for working, and so the most that one message may cost. */
export const maxPriceOf = (memory: number): number => memory / 2

/** An escape can spell a character that makes its whole string twice as large. */
const stringsBytes = (text: string, bytes: number): number =>
  text.includes("\\u") ? 2 * text.length : textBytes(text, bytes)

/** The most that one parsed copy of a JSON text takes. */
export const parsedBytes = (text: string, bytes: number): number =>
  stringsBytes(text, bytes) + structureBytes(text, 1, 0)

/** The most that a message takes while a handler works on it: the copy that a schema makes, and `Call.arguments`. */
export const priceOf = (text: string, bytes: number): number =>
  2 * stringsBytes(text, bytes) + structureBytes(text, 2, 0)
