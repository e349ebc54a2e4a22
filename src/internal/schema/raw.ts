/** Raw JSON Schema, which is published as it was given and enforced by ajv. This module is loaded on first need. */
import { Ajv, type Options } from "ajv"
import { Ajv2019 } from "ajv/dist/2019.js"
import { Ajv2020 } from "ajv/dist/2020.js"
import * as Effect from "effect/Effect"
import { unescapeToken } from "effect/JsonPointer"
import { isObject, type JsonObject, objectOrEmpty } from "../base/json.ts"
import { compileBounded } from "./ajv.ts"
import type { Engine, Miss } from "./check.ts"
import { type Codec, isOtherKind, Mismatch, type Side } from "./codec.ts"
import { type Passes, withDefaults } from "./defaults.ts"
import { tooCostly } from "./effort.ts"
import { interpretParts } from "./interpreter/engine.ts"
import { spellNullable } from "./nullable.ts"
import { regExpOf } from "./patterns.ts"
import { prune, pruneAsJson } from "./prune.ts"
import { mapSchema, refOf, resolve } from "./publish.ts"

const options: Options = {
  strict: false,
  validateFormats: false,
  ownProperties: true,
  strictNumbers: true,
  logger: false,
  // `code` names the function in standalone code, which is never generated here.
  code: { regExp: Object.assign((pattern: string) => regExpOf(pattern), { code: "regExpOf" }) }
}

const dialects = [
  { uri: "json-schema.org/draft/2020-12/schema", Compiler: Ajv2020 },
  { uri: "json-schema.org/draft/2019-09/schema", Compiler: Ajv2019 },
  { uri: "json-schema.org/draft-07/schema", Compiler: Ajv }
]
const checkers = new Map<unknown, Pick<Ajv, "validateSchema" | "errorsText" | "errors">>()

const mismatchOf = (error: Miss | undefined): Mismatch => {
  const { missingProperty, additionalProperty, unevaluatedProperty, allowedValues } = objectOrEmpty(error?.params)
  const key = missingProperty ?? additionalProperty ?? unevaluatedProperty
  const path = (error?.instancePath ?? "")
    .split("/")
    .slice(1)
    .map((step) => (/^\d{1,9}$/.test(step) ? Number(step) : unescapeToken(step)))
  if (typeof key === "string") {
    return new Mismatch({ path: [...path, key], expected: key === missingProperty ? "Missing key" : "Unexpected key" })
  }
  const allowed = allowedValues === undefined ? "" : `: ${JSON.stringify(allowedValues)}`
  return new Mismatch({ path, expected: `${error?.message ?? "Invalid"}${allowed}` })
}

/** Finds a schema of another kind among the keywords, which JSON would drop or garble, leaving its field unchecked. */
function refuseOtherKinds(this: JsonObject, key: string, value: unknown): unknown {
  if (isOtherKind(this[key])) throw new Error(`"${key}" holds a schema of another kind, which JSON Schema cannot`)
  return value
}

/** The protocol wants an object for each property at the root, and clients refuse the whole list for a boolean. */
const withoutBooleans = (schema: JsonObject): JsonObject => {
  if (!isObject(schema.properties)) return schema
  const spell = (node: unknown): unknown => (node === true ? {} : node === false ? { not: {} } : node)
  const properties = Object.entries(schema.properties).map(([key, node]) => [key, spell(node)])
  return { ...schema, properties: Object.fromEntries(properties) }
}

/** Behind a reference that cannot be followed, the stray keys of an output could not be told from the rest. */
const refuseLostReferences = (root: JsonObject): void =>
  void mapSchema(root, (node) => {
    const ref = refOf(node)
    if (typeof ref !== "string" || resolve(root, ref) !== undefined || ref.includes("//json-schema.org/")) return node
    throw new Error(
      `its reference "${ref}" must be a pointer such as #/$defs/name, an anchor, or an $id as it is written`
    )
  })

const compiled: Engine = (schema, Compiler) => {
  const checker = checkers.get(Compiler) ?? new Compiler(options)
  checkers.set(Compiler, checker)
  if (checker.validateSchema(schema) !== true)
    throw new Error(checker.errorsText(checker.errors, { dataVar: "schema" }))
  // A compiler keeps all that it has ever compiled, so each schema gets its own.
  return compileBounded(new Compiler({ ...options, validateSchema: false }), spellNullable(schema))
}

const compilerFor = ({ $schema }: JsonObject): Parameters<Engine>[1] => {
  const dialect = typeof $schema === "string" ? dialects.find(({ uri }) => $schema.includes(uri)) : dialects[0]
  if (dialect === undefined) throw new Error("its $schema is not one of JSON Schema 2020-12, 2019-09 and draft-07")
  return dialect.Compiler
}

type Check = Codec["convert"]

/** The schema to publish, and its check, which gives a value back as it is. */
export const checkOf = (given: JsonObject, engine: Engine = compiled): { json: JsonObject; check: Check } => {
  const json = withoutBooleans(JSON.parse(JSON.stringify(given, refuseOtherKinds)) as JsonObject)
  const { $schema: _dialect, $async: _async, ...schema } = json
  const validate = engine(schema, compilerFor(json))
  const check: Check = (value) => {
    const verdict = validate(value)
    if (verdict === "valid") return Effect.succeed(value)
    return Effect.fail(verdict === "too costly" ? tooCostly() : mismatchOf(verdict))
  }
  return { json, check }
}

/** A value is checked as it was sent, so no default supplies a required key. Only if its defaults spoil it is each one tried. */
const filling = (json: JsonObject, check: Check): Check => {
  let passes: Passes | undefined
  const cautiously = (value: unknown): Effect.Effect<unknown> =>
    Effect.succeed(withDefaults(json, value, (passes ??= interpretParts(json, compilerFor(json)))))
  return (value) =>
    Effect.flatMapEager(check(value), () =>
      Effect.catchEager(check(withDefaults(json, value)), () => cautiously(value))
    )
}

export const fromJsonSchema = (given: JsonObject, side: Side, engine?: Engine): Codec => {
  const { json, check } = checkOf(given, engine)
  if (side === "output") {
    refuseLostReferences(json)
    return { json, convert: (value) => check(pruneAsJson(json, value)) }
  }
  const read = JSON.stringify(json).includes('"default":') ? filling(json, check) : check
  return { json, declared: () => json, convert: (value) => Effect.mapEager(read(value), (whole) => prune(json, whole)) }
}
