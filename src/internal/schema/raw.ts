/** Raw JSON Schema, which is published as it was given and enforced by ajv. This module is loaded on first need. */
import { Ajv, type ErrorObject, type Options } from "ajv"
import { Ajv2019 } from "ajv/dist/2019.js"
import { Ajv2020 } from "ajv/dist/2020.js"
import * as Effect from "effect/Effect"
import { isObject, type JsonObject, objectOrEmpty, own } from "../json.ts"
import { type Codec, Mismatch, type Side } from "./codec.ts"
import { resolve } from "./publish.ts"

const options: Options = {
  strict: false,
  validateFormats: false,
  ownProperties: true,
  strictNumbers: true,
  logger: false
}

const dialects = [
  { uri: "json-schema.org/draft/2020-12/schema", Compiler: Ajv2020 },
  { uri: "json-schema.org/draft/2019-09/schema", Compiler: Ajv2019 },
  { uri: "json-schema.org/draft-07/schema", Compiler: Ajv }
]
const checkers = new Map<unknown, Pick<Ajv, "validateSchema" | "errorsText" | "errors">>()

const mismatchOf = (error: ErrorObject | undefined): Mismatch => {
  const { missingProperty, additionalProperty, unevaluatedProperty, allowedValues } = objectOrEmpty(error?.params)
  const key = missingProperty ?? additionalProperty ?? unevaluatedProperty
  const path = (error?.instancePath ?? "")
    .split("/")
    .slice(1)
    .map((step) => (/^\d{1,9}$/.test(step) ? Number(step) : step.replaceAll("~1", "/").replaceAll("~0", "~")))
  if (typeof key === "string") {
    return new Mismatch({ path: [...path, key], expected: key === missingProperty ? "Missing key" : "Unexpected key" })
  }
  const allowed = allowedValues === undefined ? "" : `: ${JSON.stringify(allowedValues)}`
  return new Mismatch({ path, expected: `${error?.message ?? "Invalid"}${allowed}` })
}

/** With any of these, `properties` is not the whole list of the keys that a schema knows. */
const widening =
  /^(?:(?:additional|pattern|unevaluated|min)Properties|(?:all|any|one)Of|if|dependen.*|propertyNames|\$.*[rR]ef)$/

/** A valid value without the keys that its schema plainly does not know. */
const dropUnknown = (node: unknown, value: unknown, root: JsonObject): unknown => {
  if (!isObject(node) || typeof value !== "object" || value === null) return value
  const target = node.properties === undefined ? resolve(root, node.$ref) : undefined
  const schema = target ?? node
  if (Array.isArray(value)) {
    return "prefixItems" in schema ? value : value.map((element) => dropUnknown(schema.items, element, root))
  }
  const properties = objectOrEmpty(schema.properties)
  if (Object.keys(properties).length === 0 || Object.keys(schema).some((keyword) => widening.test(keyword)))
    return value
  const required: ReadonlyArray<unknown> = Array.isArray(schema.required) ? schema.required : []
  return Object.fromEntries(
    Object.entries(value)
      .filter(([key]) => Object.hasOwn(properties, key) || required.includes(key))
      .map(([key, inner]) => [key, dropUnknown(own(properties, key), inner, root)])
  )
}

export const fromJsonSchema = (given: JsonObject, side: Side): Codec => {
  const json = JSON.parse(JSON.stringify(given)) as JsonObject
  const { $schema, $async: _, ...schema } = json
  const dialect = typeof $schema === "string" ? dialects.find(({ uri }) => $schema.includes(uri)) : dialects[0]
  if (dialect === undefined) throw new Error("its $schema is not one of JSON Schema 2020-12, 2019-09 and draft-07")
  const checker = checkers.get(dialect) ?? new dialect.Compiler(options)
  checkers.set(dialect, checker)
  if (checker.validateSchema(schema) !== true)
    throw new Error(checker.errorsText(checker.errors, { dataVar: "schema" }))
  // A compiler keeps all that it has ever compiled, so each schema gets its own.
  const validate = new dialect.Compiler({ ...options, validateSchema: false }).compile(schema)
  return {
    json,
    convert: (original) => {
      // What is checked is what will be sent: without `undefined`, and with dates as text.
      const value: unknown = side === "input" ? original : JSON.parse(JSON.stringify(original) ?? "null")
      return validate(value)
        ? Effect.succeed(dropUnknown(json, value, json))
        : Effect.fail(mismatchOf(validate.errors?.[0]))
    }
  }
}
