/** Which branches of a union could take a value. What depends on the schema alone is worked out once. */
import { isObject, type JsonObject, objectOrEmpty, typeOf } from "../base/json.ts"
import { resolve } from "./publish.ts"

/** A field that has one possible value. */
export interface Tag {
  readonly key: string
  readonly value: unknown
  readonly isRequired: boolean
}

/** Remembers what `derive` makes of each subschema, for as long as both it and its root live. */
export const perNode = <A>(
  derive: (node: JsonObject, root: JsonObject) => A
): ((node: JsonObject, root: JsonObject) => A) => {
  const roots = new WeakMap<JsonObject, WeakMap<JsonObject, A>>()
  return (node, root) => {
    let known = roots.get(root)
    if (known === undefined) roots.set(root, (known = new WeakMap<JsonObject, A>()))
    let derived = known.get(node)
    if (derived === undefined) known.set(node, (derived = derive(node, root)))
    return derived
  }
}

export const jsonTypes: ReadonlyArray<string> = ["null", "boolean", "number", "string", "array", "object"]

export const valuesOf = (schema: JsonObject): unknown => ("const" in schema ? [schema.const] : schema.enum)

/** OpenAPI's way to allow null. Beside a `type`, a list of values must still name null, as OpenAPI 3.0.3 has it. */
export const isNullable = (schema: JsonObject): boolean =>
  schema.nullable === true && (schema.type === undefined || valuesOf(schema) === undefined)

/** Whether a branch allows some value of this JSON type. */
export const takes = (branch: JsonObject, type: string): boolean => {
  if (branch.type !== undefined)
    return [branch.type].flat().some((name) => (name === "integer" ? "number" : name) === type)
  const values = valuesOf(branch)
  return !Array.isArray(values) || values.some((value) => typeOf(value) === type)
}

/** One way to pass a schema: the subschemas whose own keywords must all hold. */
export type Branch = ReadonlyArray<JsonObject>

const maxHops = 8

/**
 * The ways in which a value of one JSON type may pass a node, through references, `allOf` and unions. Unions that apply
 * together multiply, so one that would split more than `maxSplit` branches is left out, as if it took every value.
 */
export const branchesOf = (node: unknown, type: string, root: JsonObject, maxSplit = 16, hops = 0): Array<Branch> => {
  const schema = objectOrEmpty(node)
  if (type === "null" && isNullable(schema)) return [[]]
  if (!takes(schema, type)) return []
  if (hops > maxHops) return [[schema]]
  const go = (member: unknown): Array<Branch> => branchesOf(member, type, root, maxSplit, hops)
  const target = resolve(root, schema.$ref)
  const parts = [
    ...(target === undefined ? [] : [branchesOf(target, type, root, maxSplit, hops + 1)]),
    ...(Array.isArray(schema.allOf) ? schema.allOf.map(go) : []),
    ...[schema.anyOf, schema.oneOf].filter(Array.isArray).map((members) => members.flatMap(go))
  ]
  return parts.reduce(
    (all, part) =>
      part.length > 1 && all.length > maxSplit ? all : all.flatMap((one) => part.map((other) => [...one, ...other])),
    [[schema]]
  )
}

export const tagsOf = (branch: JsonObject): Array<Tag> =>
  Object.entries(objectOrEmpty(branch.properties)).flatMap(([key, property]) => {
    const values = valuesOf(objectOrEmpty(property))
    if (!Array.isArray(values) || values.length !== 1) return []
    return [{ key, value: values[0] as unknown, isRequired: [branch.required].flat().includes(key) }]
  })

const hasFixedValues = ([, property]: [string, unknown]): number =>
  Number(isObject(property) && ("const" in property || "enum" in property))

/** Properties in the order in which to check them. With its tags first, the wrong branch of a union fails before it descends. */
export const tagsFirst = (properties: JsonObject): Array<[string, unknown]> =>
  Object.entries(properties).sort((a, b) => hasFixedValues(b) - hasFixedValues(a))

const selects = (tags: ReadonlyArray<Tag>, object: JsonObject): boolean =>
  tags.every(({ key, value, isRequired }) => (Object.hasOwn(object, key) ? object[key] === value : !isRequired))

/** Gives the branches whose tags, if they have any, an object has. One tag is looked up, so that few are compared. */
export const selector = <B>(
  branches: ReadonlyArray<B>,
  tagsIn: (branch: B, at: number) => ReadonlyArray<Tag>
): ((object: JsonObject) => Array<B>) => {
  const all = branches.map((branch, at) => ({ branch, tags: tagsIn(branch, at) }))
  const tags = all.flatMap((one) => one.tags)
  const valuesUnder = (key: string): Set<unknown> =>
    new Set(tags.flatMap((tag) => (tag.key === key ? [tag.value] : [])))
  const [key] = [...new Set(tags.map((tag) => tag.key))].sort((a, b) => valuesUnder(b).size - valuesUnder(a).size)
  if (key === undefined) return () => [...branches]
  const allowing = (value: unknown): typeof all =>
    all.filter((one) => one.tags.every((tag) => tag.key !== key || tag.value === value))
  const byValue = new Map([...valuesUnder(key)].map((value) => [value, allowing(value)]))
  const untagged = allowing(undefined)
  const optional = all.filter((one) => one.tags.every((tag) => tag.key !== key || !tag.isRequired))
  return (object) =>
    (Object.hasOwn(object, key) ? (byValue.get(object[key]) ?? untagged) : optional)
      .filter((one) => selects(one.tags, object))
      .map((one) => one.branch)
}
