/** The keywords of a schema that hold no other schema, made valid in 2020-12. What cannot be mended is left out. */
import { canonical, type JsonObject } from "../../base/json.ts"
import { keepPatterns, type Node } from "../../schema/keywords.ts"

const isText = (value: unknown): value is string => typeof value === "string"
const isCount = (value: unknown): boolean => Number.isSafeInteger(value) && Number(value) >= 0
const isTrue = (value: unknown): boolean => value === true
const isAnything = (value: unknown): boolean => value !== undefined

const kept = new Map<string, (value: unknown) => boolean>([
  ...["title", "description", "format", "pattern", "contentEncoding", "contentMediaType"].map(
    (keyword) => [keyword, isText] as const
  ),
  ...["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"].map(
    (keyword) => [keyword, Number.isFinite] as const
  ),
  ...["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"].map(
    (keyword) => [keyword, isCount] as const
  ),
  ["multipleOf", (value) => Number.isFinite(value) && Number(value) > 0],
  ["uniqueItems", isTrue],
  ["deprecated", isTrue],
  ["examples", Array.isArray],
  ["default", isAnything],
  ["const", isAnything]
])

const types: ReadonlySet<unknown> = new Set(["string", "number", "integer", "boolean", "array", "object", "null"])

export const isBinary = ({ type, format, contentEncoding, contentMediaType }: JsonObject): boolean =>
  type === "file" ||
  format === "binary" ||
  contentEncoding === "binary" ||
  (contentEncoding === undefined && isText(contentMediaType) && !/^text\/|json|xml$/.test(contentMediaType))

/** YAML reads an unquoted `1` or `true` among the values of a string as another type, which nothing could match. */
const valuesFor = (type: unknown, values: ReadonlyArray<unknown>): Array<unknown> => {
  const spelled = values.map((value) =>
    type === "string" && (typeof value === "number" || typeof value === "boolean") ? String(value) : value
  )
  return [...new Map(spelled.map((value) => [canonical(value), value])).values()]
}

export const plainKeywords = (given: JsonObject): Node => {
  const node: Node = {}
  const named = [given.type === "file" ? "string" : given.type].flat().filter((type) => types.has(type))
  const allowed = [...new Set(named.length > 0 && given.nullable === true ? [...named, "null"] : named)]
  if (allowed.length > 0) node.type = allowed.length === 1 ? allowed[0] : allowed
  for (const [keyword, value] of Object.entries(given)) if (kept.get(keyword)?.(value)) node[keyword] = value
  if (Array.isArray(given.enum) && given.enum.length > 0) {
    node.enum = valuesFor(given.type, given.nullable === true ? [...given.enum, null] : given.enum)
  }
  if (Array.isArray(given.required)) node.required = [...new Set(given.required.filter(isText))]
  if (given.example !== undefined) node.examples ??= [given.example]
  for (const [exclusive, bound] of [
    ["exclusiveMinimum", "minimum"],
    ["exclusiveMaximum", "maximum"]
  ] as const) {
    if (given[exclusive] !== true || node[bound] === undefined) continue
    node[exclusive] = node[bound]
    delete node[bound]
  }
  if (isBinary(given)) {
    node.contentEncoding = "base64"
    delete node.format
  }
  keepPatterns(node)
  return node
}
