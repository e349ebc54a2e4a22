/** Looks into a schema as the document has it, for how a value is written. */
import { isObject } from "../../base/json.ts"
import type { Located } from "./place.ts"

/** A schema, and those that it refers to or combines by these keywords. */
export const partsOf = (
  schema: Located,
  keywords: ReadonlyArray<string> = ["allOf", "anyOf", "oneOf"]
): Array<Located> => {
  const parts = new Map([[schema.value, schema]])
  for (const part of parts.values()) {
    const lists = keywords.filter((keyword) => Array.isArray(part.fields[keyword]))
    const inner = lists.flatMap((keyword) => part.at(keyword).children("array"))
    if (part.at("$ref").text?.startsWith("#/")) inner.push(part.target())
    for (const each of inner) if (!parts.has(each.value)) parts.set(each.value, each)
  }
  return [...parts.values()]
}

export const propertiesOf = (schema: Located): Array<Located> =>
  partsOf(schema).flatMap((part) => (isObject(part.fields.properties) ? part.at("properties").children("object") : []))

/** The names that an object may have. Undefined if its schema names none, or says that it takes others. */
export const membersOf = (schema: Located): ReadonlySet<string> | undefined => {
  const isOpen = partsOf(schema).some(({ fields }) => fields.additionalProperties || fields.patternProperties)
  const names = isOpen ? [] : propertiesOf(schema).map(({ key }) => key)
  return names.length === 0 ? undefined : new Set(names)
}
