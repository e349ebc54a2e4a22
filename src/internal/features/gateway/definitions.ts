/**
 * An upstream's definitions, as they are listed here. They are changed only where a client would refuse them, since the
 * official clients refuse a whole list for one bad member.
 */
import { isObject, type JsonObject, objectOrEmpty, own, typeOf } from "../../base/json.ts"
import { has, type Revision } from "../../protocol/revision.ts"
import { validatorOf } from "../../schema/interpreter/engine.ts"
import { wrap } from "../../schema/publish.ts"

type Test = (value: unknown) => boolean

const is =
  (type: string): Test =>
  (value) =>
    typeOf(value) === type

const listOf =
  (test: Test): Test =>
  (value) =>
    Array.isArray(value) && value.every(test)

const oneOf =
  (...values: ReadonlyArray<unknown>): Test =>
  (value) =>
    values.includes(value)

const isText = is("string")

/** By name, at any depth: what a field must be if it is there. */
const fields: Readonly<Record<string, Test>> = {
  title: isText,
  description: isText,
  mimeType: isText,
  websiteUrl: isText,
  size: is("number"),
  icons: listOf((icon) => isText(objectOrEmpty(icon).src)),
  sizes: listOf(isText),
  theme: oneOf("light", "dark"),
  arguments: listOf((argument) => isText(objectOrEmpty(argument).name)),
  required: is("boolean"),
  annotations: isObject,
  readOnlyHint: is("boolean"),
  destructiveHint: is("boolean"),
  idempotentHint: is("boolean"),
  openWorldHint: is("boolean"),
  audience: listOf(oneOf("user", "assistant")),
  priority: (value) => typeof value === "number" && value >= 0 && value <= 1,
  lastModified: (value) =>
    typeof value === "string" && /^\d{4}-\d\d-\d\dT\d\d:\d\d(?::[\d.]+)?(?:Z|[+-]\d\d:\d\d)$/.test(value),
  execution: isObject,
  taskSupport: oneOf("forbidden", "optional", "required"),
  outputSchema: isObject,
  _meta: isObject
}

const holdsFields = new Set(["icons", "arguments", "annotations", "execution"])

/** Leaves out the optional fields that are not as the protocol has them, such as a `description` of null. */
export const tidied = (definition: JsonObject): JsonObject =>
  Object.fromEntries(
    Object.entries(definition).flatMap(([field, value]) => {
      if ((own(fields, field) as Test | undefined)?.(value) === false) return []
      if (!holdsFields.has(field)) return [[field, value]]
      return [[field, Array.isArray(value) ? value.map(tidied) : tidied(value as JsonObject)]]
    })
  )

/** Why a client could not compile a schema, as SDK 1.x does with each `outputSchema` of a list. */
export const faultIn = (schema: unknown): string | undefined => {
  try {
    if (isObject(schema)) validatorOf(schema)
    return undefined
  } catch (error) {
    return (error as Error).message
  }
}

export const asObjectSchema = (schema: JsonObject): JsonObject => {
  const { properties, required } = schema
  const spelledOut = Object.entries(objectOrEmpty(properties)).map(([name, property]) => [
    name,
    isObject(property) ? property : property === false ? { not: {} } : {}
  ])
  return {
    ...schema,
    type: "object",
    properties: isObject(properties) ? Object.fromEntries(spelledOut) : undefined,
    required: Array.isArray(required) ? required.filter((name) => typeof name === "string") : undefined
  }
}

export const outputSchemaFor = (revision: Revision, schema: unknown): JsonObject | undefined => {
  if (!isObject(schema) || !has(revision, "structuredContent")) return undefined
  if (has(revision, "anyStructuredContent")) return schema
  return schema.type === "object" ? asObjectSchema(schema) : wrap(schema)
}
