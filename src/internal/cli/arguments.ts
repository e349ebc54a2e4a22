/** A tool's arguments from `key=value` words, typed by its schema. */
import { isObject, type JsonObject, objectOrEmpty, own, parseOrUndefined, quote, typeOf } from "../base/json.ts"
import { exactly } from "../protocol/source.ts"
import { branchesOf } from "../schema/branches.ts"
import { repair } from "../schema/repair.ts"
import { textOf } from "./terminal.ts"

export interface Given {
  /** From `--args`, which is sent as it is. */
  readonly exact: JsonObject
  readonly texts: Readonly<Record<string, string>>
}

const depth = 128

const objectIn = (text: string): JsonObject => {
  const value = parseOrUndefined(text)
  if (isObject(value)) return objectOrEmpty(exactly(text) ?? value)
  throw new Error(`--args must be a JSON object, such as '{"name":"Ada"}'`)
}

/** Throws an error whose message is fit to print, as `argumentsFor` does. */
export const givenOf = (words: ReadonlyArray<string>, exact = "{}"): Given => {
  const texts = new Map<string, string>()
  for (const word of words) {
    const [, key, value = ""] = /^([^=]+)=(.*)$/s.exec(word) ?? []
    if (key === undefined) throw new Error(`An argument must be key=value, not ${quote(word)}`)
    if (texts.has(key)) throw new Error(`${quote(key)} is given twice; write a list as JSON`)
    texts.set(key, value)
  }
  return { exact: objectIn(exact), texts: Object.fromEntries(texts) }
}

/** What a schema that cannot be read leaves as text is for the server to judge. */
export const typed = (schema: JsonObject, texts: Given["texts"]): JsonObject => {
  try {
    return { ...texts, ...objectOrEmpty(repair(schema, texts, depth)) }
  } catch {
    return texts
  }
}

/** The types that a field takes, if its value has none of them. */
export const typesMissed = (schema: JsonObject, key: string, value: unknown): string | undefined => {
  const field = objectOrEmpty(own(objectOrEmpty(schema.properties), key))
  const types = ["string", "number", "boolean", "array", "object", "null"]
  const taken = types.filter((type) => branchesOf(field, type, schema).length > 0)
  if (taken.length === 0 || taken.includes(typeOf(value))) return undefined
  return taken
    .map((type) => (type === "array" || type === "object" ? `a JSON ${type}` : type.replace(/^(?!null)/, "a ")))
    .join(" or ")
}

/** Whether a schema may take names that its `properties` do not list. */
const isOpen = (schema: JsonObject): boolean =>
  !isObject(schema.properties) ||
  ["additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref", "if"].some(
    (keyword) => schema[keyword]
  )

/** The value of a word with an integer that a number would round, if its field takes that value and not the text. */
const unrounded = (schema: JsonObject, key: string, text: string): unknown => {
  try {
    const fits = (value: unknown): boolean => typesMissed(schema, key, value) === undefined
    return fits(JSON.parse(text)) && !fits(text) ? exactly(text) : undefined
  } catch {
    return undefined
  }
}

export const argumentsFor = (tool: JsonObject, { exact, texts }: Given): JsonObject => {
  const schema = objectOrEmpty(tool.inputSchema)
  const names = Object.keys(objectOrEmpty(schema.properties))
  const mistake = (problem: string): Error =>
    new Error(`${textOf(tool.name)} ${problem}. It takes ${names.join(", ") || "no arguments"}`)

  // Most servers drop a misspelt name without a word.
  const unknown = isOpen(schema) ? undefined : Object.keys(texts).find((key) => !names.includes(key))
  if (unknown !== undefined) throw mistake(`has no argument ${quote(unknown)}`)
  const values = { ...typed(schema, texts) }
  for (const [key, value] of Object.entries(values)) {
    const carried = unrounded(schema, key, texts[key]!)
    if (carried !== undefined) values[key] = carried
    const wanted = carried === undefined ? typesMissed(schema, key, value) : undefined
    if (wanted !== undefined) throw new Error(`${key} must be ${wanted}, not ${quote(texts[key]!)}`)
  }
  const all = { ...exact, ...values }
  const missing = Array.isArray(schema.required)
    ? schema.required.map(textOf).filter((key) => !Object.hasOwn(all, key))
    : []
  if (missing.length > 0) throw mistake(`needs ${missing.join(", ")}`)
  return all
}
