/** A server's text, made fit for a terminal. A pipe gets the same, since it mostly ends in one. */
import { digitsOf, withDigits } from "../base/digits.ts"
import { escape } from "../base/json.ts"

/** Controls but for tab and line feed, and the marks that reorder what follows them. */
const steering = /[^\P{Cc}\t\n]|[\u2028-\u202e\u2066-\u2069]/gu

/** Lines and tabs stay. Whatever else a terminal would act on is written as an escape. */
export const block = (text: string): string => text.replaceAll("\r\n", "\n").replace(steering, escape)

export const line = (text: string): string => block(text.replace(/[\t\r\n]+/g, " "))

/** The escapes are JSON's own, so this parses to the very value. */
export const json = (value: unknown): string =>
  withDigits(JSON.stringify(value, undefined, 2)).replace(steering, escape)

/** A field that should hold a string, from a server that may have put anything there. */
export const textOf = (value: unknown): string =>
  typeof value === "string" ? (digitsOf(value) ?? value) : withDigits(JSON.stringify(value) ?? "")

export const say = (text: string): void => void process.stderr.write(`${line(text)}\n`)
