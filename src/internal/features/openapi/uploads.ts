/** Which fields of a multipart body are files, and how a model is asked for one. */
import type { JsonObject } from "../../base/json.ts"
import { isBinary } from "./keywords.ts"
import type { Field, Upload } from "./operation.ts"
import { membersOf, partsOf, propertiesOf } from "./parts.ts"
import type { Located } from "./place.ts"
import { isReadOnly, type Schemas } from "./schemas.ts"

const namedFile: JsonObject = {
  type: "object",
  description: "A file. Give its content as either text or base64.",
  properties: {
    text: { type: "string" },
    base64: { type: "string" },
    name: { type: "string", description: "The file's name, such as report.pdf" },
    type: { type: "string", description: "Its media type, such as application/pdf" }
  },
  additionalProperties: false
}

export const fileSchema: JsonObject = { anyOf: [namedFile, { type: "string", contentEncoding: "base64" }] }

const typesOf = ({ fields }: Located): Array<unknown> => [fields.type ?? []].flat()

/** The schemas of a field's value, and of its elements. */
const leavesOf = (property: Located): Array<Located> =>
  partsOf(property).flatMap((part) => [part, ...(part.fields.items === undefined ? [] : partsOf(part.at("items")))])

const saysWhatItIs = (leaf: Located): boolean =>
  typesOf(leaf).some((type) => type !== "null" && type !== "array") ||
  ["enum", "const", "properties", "additionalProperties", "format"].some((keyword) => keyword in leaf.fields) ||
  leaf.at("$ref").text?.startsWith("#/") === false

/** `contentType` is that of the field's encoding. */
export const uploadOf = (property: Located, contentType: string | undefined): Upload | undefined => {
  const leaves = leavesOf(property)
  const holdsBytes = ({ fields }: Located): boolean =>
    isBinary(fields) ||
    (fields.type === "string" && !fields.format && isBinary({ contentMediaType: contentType, ...fields }))
  const others = leaves.filter((leaf) => !holdsBytes(leaf) && saysWhatItIs(leaf))
  if (leaves.some(holdsBytes)) return others.length === 0 ? "only" : "or other"
  // From OpenAPI 3.1, which is JSON Schema, bytes have no type.
  const isUntyped = others.length === 0 && !/^text\/|json|xml/.test(contentType ?? "")
  return isUntyped && /^3\.[1-9]/.test(String(property.root.fields.openapi)) ? "untyped" : undefined
}

const fieldSchema = (property: Located, upload: Upload | undefined, schemas: Schemas): JsonObject => {
  if (upload === undefined) return schemas.convert(property)
  const parts = partsOf(property)
  const description = parts.map((part) => part.at("description").text).find(Boolean)
  const file = upload === "only" ? fileSchema : namedFile
  const [isList, isSingle] = [
    parts.some((part) => typesOf(part).includes("array")),
    parts.some(({ fields }) => isBinary(fields))
  ]
  const isNullable = parts.some((part) => part.fields.nullable === true || typesOf(part).includes("null"))
  const choices = [
    ...(isSingle || !isList ? [file] : []),
    ...(isList ? [{ type: "array", items: file }] : []),
    ...(upload !== "only" ? [schemas.convert(property)] : isNullable ? [{ type: "null" }] : [])
  ]
  return { ...(choices.length === 1 ? choices[0] : { anyOf: choices }), ...(description && { description }) }
}

/** The parts of the schema are joined into one object, since a field that they share is a file only here. */
export const multipartSchema = (schema: Located, fields: ReadonlyMap<string, Field>, schemas: Schemas): JsonObject => {
  const sent = propertiesOf(schema).filter((property) => !isReadOnly(property))
  const choices = new Map<string, Array<JsonObject>>()
  for (const property of sent) {
    const { key } = property
    choices.set(key, [...(choices.get(key) ?? []), fieldSchema(property, fields.get(key)?.upload, schemas)])
  }
  const demanded = new Set(partsOf(schema, ["allOf"]).flatMap(({ fields: { required } }) => required))
  const required = [...choices.keys()].filter((key) => demanded.has(key))
  return {
    type: "object",
    properties: Object.fromEntries([...choices].map(([key, all]) => [key, all.length === 1 ? all[0] : { anyOf: all }])),
    ...(required.length > 0 && { required }),
    ...(membersOf(schema) === undefined && { additionalProperties: true })
  }
}
