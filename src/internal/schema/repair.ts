/**
 * Mends the slips that models and hosts make in arguments: a number, boolean, array or object sent as its JSON text,
 * and `null` for an optional field. It reads the published schema, so it serves every kind of schema alike.
 */
import { isDeeperThan, isObject, type JsonObject, objectOrEmpty, own, typeOf } from "../json.ts"
import { resolve } from "./publish.ts"

/** The plain schemas that a node stands for, through references and unions. */
const branchesOf = (node: unknown, root: JsonObject, hops = 0): Array<JsonObject> => {
  const schema = objectOrEmpty(node)
  if (hops > 8 || schema.type !== undefined) return [schema]
  const { $ref, anyOf, oneOf, allOf } = schema
  const target = resolve(root, $ref) ?? (Array.isArray(allOf) && allOf.length === 1 ? allOf[0] : undefined)
  const members: unknown = target === undefined ? (anyOf ?? oneOf) : [target]
  return Array.isArray(members) ? members.flatMap((member) => branchesOf(member, root, hops + 1)) : [schema]
}

export const takes = (branch: JsonObject, type: string): boolean => {
  if (branch.type !== undefined)
    return [branch.type].flat().some((name) => (name === "integer" ? "number" : name) === type)
  const values = "const" in branch ? [branch.const] : branch.enum
  return !Array.isArray(values) || values.some((value) => typeOf(value) === type)
}

/** Whether a subschema of `root` allows some value of this JSON type. */
const allows = (node: unknown, type: string, root: JsonObject): boolean =>
  branchesOf(node, root).some((branch) => takes(branch, type))

/** Whether an object's tag fields, if the branch has any, select it. */
export const selects = (branch: JsonObject, value: JsonObject): boolean =>
  Object.entries(objectOrEmpty(branch.properties)).every(([key, property]) => {
    const tag = objectOrEmpty(property)
    const values = "const" in tag ? [tag.const] : tag.enum
    if (!Array.isArray(values) || values.length !== 1) return true
    return Object.hasOwn(value, key) ? value[key] === values[0] : ![branch.required].flat().includes(key)
  })

/** The value that a text spells, unless reading it would lose digits or pass the depth limit. */
const spelled = (text: string, depth: number): unknown => {
  try {
    const value: unknown = JSON.parse(text)
    const lossy = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER
    return lossy || isDeeperThan(value, depth) ? text : value
  } catch {
    return text
  }
}

/** A mended copy, or `value` itself if there is nothing that has just one reading. `depth` is the nesting left. */
export const repair = (root: JsonObject, value: unknown, depth: number, node: unknown = root): unknown => {
  if (typeof value === "string") {
    if (allows(node, "string", root)) return value
    const parsed = spelled(value, depth)
    return typeof parsed !== "string" && allows(node, typeOf(parsed), root) ? repair(root, parsed, depth, node) : value
  }
  if (typeof value !== "object" || value === null) return value

  let branches = branchesOf(node, root).filter((branch) => takes(branch, typeOf(value)))
  if (branches.length > 1 && isObject(value)) branches = branches.filter((branch) => selects(branch, value))
  const [schema] = branches
  if (schema === undefined || branches.length > 1) return value
  const mend = (inner: unknown, innerNode: unknown): unknown =>
    isObject(innerNode) ? repair(root, inner, depth - 1, innerNode) : inner

  if (Array.isArray(value)) {
    const prefix: ReadonlyArray<unknown> = [schema.prefixItems, schema.items].find(Array.isArray) ?? []
    const elements = value.map((element, index) => mend(element, prefix[index] ?? schema.items))
    return elements.every((element, index) => element === value[index]) ? value : elements
  }
  const required: ReadonlyArray<unknown> = Array.isArray(schema.required) ? schema.required : []
  const original = Object.entries(value)
  const entries = original.flatMap(([key, inner]): Array<[string, unknown]> => {
    const property = own(objectOrEmpty(schema.properties), key)
    if (property === undefined)
      return [[key, "patternProperties" in schema ? inner : mend(inner, schema.additionalProperties)]]
    const meansAbsent = inner === null && !required.includes(key) && !allows(property, "null", root)
    return meansAbsent ? [] : [[key, mend(inner, property)]]
  })
  const same = entries.length === original.length && entries.every(([, inner], index) => inner === original[index]![1])
  return same ? value : Object.fromEntries(entries)
}
