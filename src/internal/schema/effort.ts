/** Keeps the work that ajv does in proportion to the size of a value, which a client chooses. */
import type { Ajv, ValidateFunction } from "ajv"
import { Ajv2020 } from "ajv/dist/2020.js"
import { canonical, isObject, type JsonObject, objectOrEmpty } from "../json.ts"
import { mapSchema, refOf } from "./publish.ts"

/** How often one reference may be followed for one object. In a recursive union, that can double with each level. */
const maxVisits = 128
const counted = "sluice:counted"

/** Thrown out of a check that has been given up. */
export class TooCostly extends Error {}

const isTag = ([, property]: [string, unknown]): boolean =>
  "const" in objectOrEmpty(property) || "enum" in objectOrEmpty(property)

/** With its tags checked first, the wrong branch of a union fails before it descends. */
const tagsFirst = (properties: JsonObject): JsonObject => {
  const entries = Object.entries(properties)
  return Object.fromEntries([...entries.filter(isTag), ...entries.filter((entry) => !isTag(entry))])
}

export const compileBounded = (
  compiler: Pick<Ajv, "addKeyword" | "removeKeyword" | "compile">,
  schema: JsonObject
): ValidateFunction => {
  // ajv compares each pair of elements, unless it knows that they are scalars.
  compiler.removeKeyword("uniqueItems").addKeyword({
    keyword: "uniqueItems",
    type: "array",
    errors: false,
    error: { message: "must NOT have duplicate items" },
    validate: (wanted: boolean, list: Array<unknown>) => !wanted || new Set(list.map(canonical)).size === list.length
  })
  // Keyed by the objects of a value, so the counts go when it does.
  const countVisits = (visits: WeakMap<object, number>) => (value: unknown) => {
    if (typeof value !== "object" || value === null) return true
    const count = (visits.get(value) ?? 0) + 1
    if (count > maxVisits) throw new TooCostly()
    visits.set(value, count)
    return true
  }
  const before = compiler instanceof Ajv2020 ? "$dynamicRef" : "$ref"
  compiler.addKeyword({ keyword: counted, before, errors: false, compile: () => countVisits(new WeakMap()) })
  return compiler.compile(
    mapSchema(schema, (node) => ({
      ...node,
      ...(isObject(node.properties) && { properties: tagsFirst(node.properties) }),
      ...(refOf(node) !== undefined && { [counted]: true })
    }))
  )
}
