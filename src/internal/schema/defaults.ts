/** Fills in the defaults of raw JSON Schema. The other kinds of schema fill in their own. */
import { isObject, type JsonObject, objectOf, objectOrEmpty } from "../base/json.ts"
import { describing, elementAt, surely } from "./applying.ts"
import { perNode } from "./branches.ts"
import { isContainer } from "./effort.ts"

/** Each property of a schema that has a default, with the subschema that gives it. */
const defaultsOf = perNode((node, root) =>
  Object.entries(objectOrEmpty(node.properties)).flatMap(([key, field]) => {
    const giver = surely([field], root).find((part) => "default" in part)
    return giver === undefined ? [] : [[key, giver] as const]
  })
)

/**
 * A copy of a value with its defaults, apart from those that only a condition or one of several branches gives. A default gets
 * the defaults of its own properties too, so `within` has those that are being filled in, which must not recur.
 */
export const withDefaults = (
  root: JsonObject,
  value: unknown,
  nodes: ReadonlyArray<unknown> = [root],
  within: ReadonlyArray<JsonObject> = []
): unknown => {
  if (!isContainer(value)) return value
  const schemas = surely(nodes, root, value)
  if (schemas.length === 0) return value
  if (!isObject(value)) {
    const nodesAt = (index: number): Array<unknown> => schemas.map((schema) => elementAt(schema, index))
    return (value as Array<unknown>).map((element, index) =>
      isContainer(element) ? withDefaults(root, element, nodesAt(index), within) : element
    )
  }
  const fill = (key: string, inner: unknown, trail: ReadonlyArray<JsonObject>): [string, unknown] => {
    if (!isContainer(inner)) return [key, inner]
    const described = schemas.flatMap((schema) => describing(schema, key, root))
    return [key, withDefaults(root, inner, described, trail)]
  }
  const entries = Object.entries(value).map(([key, inner]) => fill(key, inner, within))
  const filled = new Set<string>()
  for (const [key, giver] of schemas.flatMap((schema) => defaultsOf(schema, root))) {
    if (Object.hasOwn(value, key) || filled.has(key) || within.includes(giver)) continue
    filled.add(key)
    // A handler may change what it is given.
    const copy = isContainer(giver.default) ? structuredClone(giver.default) : giver.default
    entries.push(fill(key, copy, [...within, giver]))
  }
  return objectOf(entries)
}
