/** How two JSON objects differ, in lines for a terminal. No character of either is hidden, or acted on. */
import { canonical, isObject, type JsonObject, own } from "../base/json.ts"
import { printed } from "../features/gateway/pinFormat.ts"

/** How much is shown of the text that two strings begin and end with. */
const context = 40
/** Each line repeats its path, so what lies under a longer one is shown whole. */
const maxPathLength = 200

/** A long text is broken after each `\n`. Every line has the mark, so that no text can pass for another line. */
const marked = (mark: string, path: string, text: string): Array<string> =>
  `${path}: ${text.replace(/\\./g, (escaped) => (escaped === "\\n" ? "\\n\n  " : escaped))}`
    .split("\n")
    .map((line) => `${mark} ${line}`)

/** Each of two strings, without most of what they have in common at either end. */
const abridged = (before: string, after: string): Array<string> => {
  const shortest = Math.min(before.length, after.length)
  let [start, end] = [0, 0]
  while (start < shortest && before[start] === after[start]) start++
  while (start + end < shortest && before.at(-1 - end) === after.at(-1 - end)) end++
  const [head, tail] = [Math.max(0, start - context), Math.max(0, end - context)]
  return [before, after].map(
    (text) => `${head > 0 ? "…" : ""}${printed(text.slice(head, text.length - tail))}${tail > 0 ? "…" : ""}`
  )
}

const linesAt = (path: string, before: unknown, after: unknown): Array<string> => {
  if (isObject(before) && isObject(after) && path.length <= maxPathLength)
    return differenceOf(before, after, `${path}.`)
  if (canonical(before) === canonical(after)) return []
  const [old, now] =
    typeof before === "string" && typeof after === "string"
      ? abridged(before, after)
      : [before, after].map((value) => (value === undefined ? undefined : printed(value)))
  return [...(old ? marked("-", path, old) : []), ...(now ? marked("+", path, now) : [])]
}

/** A line begins with `-` for what only `before` has, and with `+` for what only `after` has. */
export const differenceOf = (before: JsonObject, after: JsonObject, path = ""): Array<string> =>
  [...new Set([...Object.keys(after), ...Object.keys(before)])]
    .sort()
    .flatMap((key) => linesAt(path + (/^[\w$-]+$/.test(key) ? key : printed(key)), own(before, key), own(after, key)))
