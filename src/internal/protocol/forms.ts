/** The schema of a form, which the protocol restricts to a flat object of text, numbers, booleans and choices. */
import { type JsonObject, objectOrEmpty } from "../base/json.ts"
import { Mistake } from "../base/mistake.ts"
import { makeBoundsInclusive } from "../schema/keywords.ts"
import { has, type Revision } from "./revision.ts"

const formats = new Set<unknown>(["email", "uri", "date", "date-time"])

/** The values of a union of string constants, with their titles if each has one. */
const choicesIn = (members: unknown): ReadonlyArray<{ const: unknown; title: unknown }> | undefined => {
  if (!Array.isArray(members)) return undefined
  const choices = members.map(objectOrEmpty).flatMap((member) => {
    const values: ReadonlyArray<unknown> = Array.isArray(member.enum) ? member.enum : [member.const]
    return values.map((value) => ({ const: value, title: (values.length === 1 && member.title) || value }))
  })
  return choices.every((choice) => typeof choice.const === "string") ? choices : undefined
}

const isChoice = ({ enum: values }: JsonObject): boolean =>
  Array.isArray(values) && values.every((value) => typeof value === "string")

const shapeFor = (revision: Revision, name: string, field: JsonObject): JsonObject => {
  const { anyOf, oneOf, format, ...rest } = field
  const choices = choicesIn(oneOf ?? anyOf)
  if (choices !== undefined) {
    return has(revision, "richForms")
      ? { ...rest, type: "string", oneOf: choices }
      : { ...rest, type: "string", enum: choices.map((c) => c.const), enumNames: choices.map((c) => c.title) }
  }
  if (typeof field.const === "string") return { ...rest, type: "string", enum: [field.const] }
  if (field.type === "string") return { ...rest, format: formats.has(format) ? format : undefined }
  if (field.type === "number" || field.type === "integer" || field.type === "boolean") return rest
  if (field.type === undefined && isChoice(field)) return { ...rest, type: "string" }

  const items = objectOrEmpty(field.items)
  const titled = choicesIn(items.anyOf ?? items.oneOf)
  if (field.type !== "array" || (titled === undefined && !isChoice(items))) {
    throw new Mistake(`The form field "${name}" must be a string, a number, a boolean, a choice or a list of choices`)
  }
  const listed = { ...rest, items: titled === undefined ? { type: "string", enum: items.enum } : { anyOf: titled } }
  if (has(revision, "richForms")) return listed
  // Before multiple choice existed, the user types the list, and repair reads it.
  const values = JSON.stringify(titled?.map((choice) => choice.const) ?? items.enum)
  const description = [field.description, `A JSON array with any of ${values}`].filter(Boolean).join(". ")
  return { type: "string", title: field.title, description }
}

/** The keywords that the specification lists for each kind of field, beside `type`, `title`, `description` and `default`. */
const keywordsFor = (field: JsonObject): ReadonlyArray<string> => {
  if (field.type === "array") return ["items", "minItems", "maxItems"]
  if (field.type === "boolean") return []
  if (field.type !== "string") return ["minimum", "maximum"]
  if (field.oneOf !== undefined) return ["oneOf"]
  return field.enum === undefined ? ["minLength", "maxLength", "format"] : ["enum", "enumNames"]
}

/** Any other rule is left out, and the answer is still checked against it. */
const fieldFor = (revision: Revision, name: string, given: JsonObject): JsonObject => {
  const field = { ...shapeFor(revision, name, given) }
  makeBoundsInclusive(field)
  const hasDefault = field.type === "boolean" || has(revision, "richForms")
  const listed = ["type", "title", "description", ...(hasDefault ? ["default"] : []), ...keywordsFor(field)]
  return Object.fromEntries(Object.entries(field).filter(([keyword]) => listed.includes(keyword)))
}

export const formSchemaFor = (revision: Revision, { properties, required }: JsonObject): JsonObject => ({
  type: "object",
  properties: Object.fromEntries(
    Object.entries(objectOrEmpty(properties)).map(([name, field]) => [
      name,
      fieldFor(revision, name, objectOrEmpty(field))
    ])
  ),
  required
})
