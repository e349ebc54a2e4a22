/** Request ids and progress tokens. Both are kept as the JSON text that echoes them, so `7` and `"7"` stay apart. */
import { maxIdBytes } from "../bounds.ts"
import { detach, stringify } from "../json.ts"
import { sourceAt } from "./source.ts"

/** The echo of `value`, which was parsed from `path` in `json`. Only a string or an integer has one. */
export const echoOf = (value: unknown, json: string, path: ReadonlyArray<string>): string | undefined => {
  if (Number.isSafeInteger(value)) return String(value)
  if (typeof value === "string") return stringify(value)
  if (typeof value !== "number") return undefined
  const source = sourceAt(json, path)
  return Number.isInteger(value) || /^-?\d+$/.test(source) ? detach(source) : undefined
}

/** A UTF-16 unit is at most three bytes, so a short id needs no measuring. */
export const isTooLong = (id: string): boolean => id.length * 3 > maxIdBytes && Buffer.byteLength(id) > maxIdBytes
