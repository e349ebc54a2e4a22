/** Fills in the defaults of raw JSON Schema. The other kinds of schema fill in their own. */
import { isObject, type JsonObject, objectOf, objectOrEmpty, typeOf } from "../base/json.ts"
import { describing, elementAt, surely } from "./applying.ts"
import { branchesOf, perNode } from "./branches.ts"
import { isContainer } from "./effort.ts"
import { mapElements, mapMembers } from "./members.ts"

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
 * A value with its defaults, apart from those that only a condition or one of several branches gives. With `passes`,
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
  const holds = (tried: object): boolean =>
    passes === undefined || tried === value || nodes.every((node) => passes(node, tried))
  if (!isObject(value)) {
    const nodesAt = (index: number): Array<unknown> => schemas.map((schema) => elementAt(schema, index))
    const elements = mapElements(value as Array<unknown>, (element, index) =>
      isContainer(element) ? withDefaults(root, element, passes, nodesAt(index), within) : element
    )
    return holds(elements) ? elements : value
  }
  const fill = (key: string, inner: unknown, trail: ReadonlyArray<JsonObject>): unknown => {
    if (!isContainer(inner)) return inner
    const described = schemas.flatMap((schema) => describing(schema, key, root))
    return withDefaults(root, inner, passes, described, trail)
  }
  const deep = mapMembers(value, (inner, key) => fill(key, inner, within))
  const added = new Map<string, unknown>()
  for (const [key, giver] of schemas.flatMap((schema) => defaultsOf(schema, root))) {
    if (Object.hasOwn(value, key) || added.has(key) || within.includes(giver)) continue
    // A handler may change what it is given.
    const copy = isContainer(giver.default) ? structuredClone(giver.default) : giver.default
    added.set(key, fill(key, copy, [...within, giver]))
  }
  const whole = added.size === 0 ? deep : objectOf([...Object.entries(deep), ...added])
  if (holds(whole)) return whole
  let kept = holds(deep) ? deep : value
  for (const entry of added) {
    const tried = objectOf([...Object.entries(kept), entry])
    if (holds(tried)) kept = tried
  }
  return kept
}
