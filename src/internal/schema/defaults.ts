/** Fills in the defaults of raw JSON Schema. The other kinds of schema fill in their own. */
import { isObject, type JsonObject, objectOf, objectOrEmpty, typeOf } from "../base/json.ts"
import { describing, elementAt, surely } from "./applying.ts"
import { branchesOf, perNode } from "./branches.ts"
import { isContainer } from "./effort.ts"

/** Each property of a schema that has a default of its own type, with the subschema that gives it. */
const defaultsOf = perNode((node, root) =>
  Object.entries(objectOrEmpty(node.properties)).flatMap(([key, field]) => {
    const giver = surely([field], root).find((part) => "default" in part)
    return giver === undefined || branchesOf(field, typeOf(giver.default), root).length === 0
      ? []
      : [[key, giver] as const]
  })
)

/** Whether a value passes one subschema. */
export type Passes = (node: unknown, value: unknown) => boolean

/**
 * A copy of a value with its defaults, apart from those that only a condition or one of several branches gives. With `passes`,
 * each object also goes without those that would make it invalid. A default gets the defaults of its own properties too, so
 * `within` has those that are being filled in, which must not recur.
 */
export const withDefaults = (
  root: JsonObject,
  value: unknown,
  passes?: Passes,
  nodes: ReadonlyArray<unknown> = [root],
  within: ReadonlyArray<JsonObject> = []
): unknown => {
  if (!isContainer(value)) return value
  const schemas = surely(nodes, root, value)
  if (schemas.length === 0) return value
  const holds = (tried: object): boolean => passes === undefined || nodes.every((node) => passes(node, tried))
  if (!isObject(value)) {
    const nodesAt = (index: number): Array<unknown> => schemas.map((schema) => elementAt(schema, index))
    const elements = (value as Array<unknown>).map((element, index) =>
      isContainer(element) ? withDefaults(root, element, passes, nodesAt(index), within) : element
    )
    return holds(elements) ? elements : value
  }
  const fill = (key: string, inner: unknown, trail: ReadonlyArray<JsonObject>): [string, unknown] => {
    if (!isContainer(inner)) return [key, inner]
    const described = schemas.flatMap((schema) => describing(schema, key, root))
    return [key, withDefaults(root, inner, passes, described, trail)]
  }
  const entries = Object.entries(value).map(([key, inner]) => fill(key, inner, within))
  const sent = entries.length
  const filled = new Set<string>()
  for (const [key, giver] of schemas.flatMap((schema) => defaultsOf(schema, root))) {
    if (Object.hasOwn(value, key) || filled.has(key) || within.includes(giver)) continue
    filled.add(key)
    // A handler may change what it is given.
    const copy = isContainer(giver.default) ? structuredClone(giver.default) : giver.default
    entries.push(fill(key, copy, [...within, giver]))
  }
  const whole = objectOf(entries)
  if (holds(whole)) return whole
  const deep = objectOf(entries.slice(0, sent))
  let kept = holds(deep) ? deep : value
  for (const [key, inner] of entries.slice(sent)) {
    const tried = { ...kept, [key]: inner }
    if (holds(tried)) kept = tried
  }
  return kept
}
