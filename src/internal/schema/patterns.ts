/** Regular expressions: how one in a schema is read, and which of them can be published. */

const withUnicode = (pattern: string): RegExp | undefined => {
  try {
    return new RegExp(pattern, "u")
  } catch {
    return undefined
  }
}

/** An escape or a whole class is one token, so that what it holds is not taken for syntax. */
const token = /\\u\{|\\.|\[(?:\\.|[^\\\]])*\]|\(\?.|./gs
const escape = /\\u\{|\\./gs

/** Without the `u` flag, these would be read as plain letters: `\p{L}`, `\u{61}`, Python's `\Z` and POSIX's `[:alpha:]`. */
const wouldBeMisread = (pattern: string): boolean =>
  /\[:[a-z]+:\]/.test(pattern) ||
  (pattern.match(escape) ?? []).some((one) => /^\\(?:u\{|(?![bcdfknrstuvwxBDSW])[A-Za-z])/.test(one))

/** Reads a pattern with the `u` flag, as JSON Schema asks, or else without it, which allows `[\w-.]` and `\_`. */
export const regExpOf = (pattern: string): RegExp =>
  withUnicode(pattern) ?? new RegExp(pattern, wouldBeMisread(pattern) ? "u" : "")

/**
 * Whether the validators of hosts can all compile a pattern. ajv's `u` flag refuses needless escapes, RE2 has no lookaround or
 * backreferences, and Python has no `\p{…}`, `\u{…}` or `(?<name>…)`.
 */
export const isPortable = (pattern: string): boolean =>
  withUnicode(pattern) !== undefined &&
  !(pattern.match(token) ?? []).some((one) => /^(?:\(\?[^:]|\[\^?\]$)/.test(one)) &&
  !(pattern.match(escape) ?? []).some((one) => /^\\(?:[1-9ckpP]|u\{)/.test(one))

/** Whether a flag lets an expression match what its source alone would not. A pattern has no way to say so. */
export const needsFlags = (value: unknown): value is RegExp => value instanceof RegExp && /[imsv]/.test(value.flags)

const takesHalfAPair = /^(?:\.$|\[\^|[\ud800-\udfff])|\\[BDSW]|\\u[dD][89a-fA-F]|^\[.*(?:\\u[e-fE-F]|[\ud800-\uffff])/s

/** Whether a pattern may take an emoji for two characters without the `u` flag, and for one with it. `.*` does not count. */
export const countsUnits = (pattern: string): boolean =>
  (pattern.match(token) ?? []).some((one, at, all) => takesHalfAPair.test(one) && all[at + 1] !== "*")
