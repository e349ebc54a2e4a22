/**
 * An upstream's definitions, as they are listed here. They are changed only where a client would refuse them, since the
 * official clients refuse a whole list for one bad member.
 */
import { isObject, type JsonObject, objectOrEmpty, own, typeOf } from "../../base/json.ts"
import { type Mirror, mirrorsIn } from "../../protocol/headers.ts"
import { has, type Revision } from "../../protocol/revision.ts"
import { mapSchema, wrap } from "../../schema/publish.ts"

const fieldTypes: JsonObject = {
  title: "string",
  description: "string",
  mimeType: "string",
  size: "number",
  icons: "array",
  arguments: "array",
  annotations: "object",
  execution: "object",
  outputSchema: "object",
  _meta: "object"
}

/** Leaves out the optional fields that have the wrong type, such as a `description` of null. */
export const tidied = (definition: JsonObject): JsonObject =>
  Object.fromEntries(
    Object.entries(definition).filter(([field, value]) => (own(fieldTypes, field) ?? typeOf(value)) === typeOf(value))
  )

const asObjectSchema = (schema: JsonObject): JsonObject => {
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

/** A client drops a tool whose `x-mcp-header` is misplaced, so such a tool is listed with none. */
export const inputOf = (tool: JsonObject): { readonly schema: JsonObject; readonly mirrors: ReadonlyArray<Mirror> } => {
  const schema = asObjectSchema(objectOrEmpty(tool.inputSchema))
  const mirrors = mirrorsIn(schema)
  if (typeof mirrors !== "string") return { schema, mirrors }
  return { schema: mapSchema(schema, ({ "x-mcp-header": _header, ...node }) => node), mirrors: [] }
}

export const outputSchemaFor = (revision: Revision, schema: unknown): JsonObject | undefined => {
  if (!isObject(schema) || !has(revision, "structuredContent")) return undefined
  if (has(revision, "anyStructuredContent")) return schema
  return schema.type === "object" ? asObjectSchema(schema) : wrap(schema)
}
