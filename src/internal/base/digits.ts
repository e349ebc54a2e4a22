/**
 * Carries an integer that a number would round from one peer to another. On the way it is a string: a mark, then its digits.
 * Node 20 has no `JSON.rawJSON`.
 */

/** Half a surrogate pair, which `toJson` looks for anyway, and a random part, so that no peer's own string has it. */
let mark: string | undefined

/** The JSON of the string that stands for these digits. */
export const carried = (digits: string): string =>
  JSON.stringify((mark ??= `\ud800${crypto.randomUUID().slice(-12)}`) + digits)

export const digitsOf = (text: string): string | undefined =>
  mark !== undefined && text.startsWith(mark) ? text.slice(mark.length) : undefined

/** What `JSON.stringify` has written, with each carried integer in the place of its string. */
export const withDigits = (json: string): string =>
  mark === undefined ? json : json.replace(new RegExp(`(?<!\\\\)"\\\\ud800${mark.slice(1)}(-?\\d+)"(?!:)`, "g"), "$1")
