/** Raw JSON Schema, which is published as it was given. This module is loaded on first need. */
import * as Effect from "effect/Effect"
import { isObject, type JsonObject } from "../base/json.ts"
import { pathOf } from "./check.ts"
import { type Codec, isOtherKind, Mismatch, type Side } from "./codec.ts"
import { type Passes, withDefaults } from "./defaults.ts"
import { tooCostly } from "./effort.ts"
import { partsValidatorOf, validatorOf } from "./interpreter/engine.ts"
import { prune, pruneAsJson } from "./prune.ts"
import { mapSchema, refOf, resolve } from "./publish.ts"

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

type Check = Codec["convert"]

/** The schema to publish, and its check, which gives a value back as it is. */
export const checkOf = (given: JsonObject): { json: JsonObject; check: Check } => {
  const json = withoutBooleans(JSON.parse(JSON.stringify(given, refuseOtherKinds)) as JsonObject)
  const validate = validatorOf(json)
  const check: Check = (value) => {
    const miss = validate(value)
    if (miss === undefined) return Effect.succeed(value)
    return Effect.fail(
      miss === "too costly" ? tooCostly() : new Mismatch({ path: pathOf(miss), expected: miss.expected })
    )
  }
  return { json, check }
}

/** A value is checked as it was sent, so no default supplies a required key. Only if its defaults spoil it is each one tried. */
const filling = (json: JsonObject, check: Check): Check => {
  let passes: Passes | undefined
  const cautiously = (value: unknown): Effect.Effect<unknown> =>
    Effect.succeed(withDefaults(json, value, (passes ??= partsValidatorOf(json))))
  return (value) =>
    Effect.flatMapEager(check(value), () => {
      const filled = withDefaults(json, value)
      return filled === value ? Effect.succeed(value) : Effect.catchEager(check(filled), () => cautiously(value))
    })
}

export const fromJsonSchema = (given: JsonObject, side: Side): Codec => {
  const { json, check } = checkOf(given)
  if (side === "output") {
    refuseLostReferences(json)
    return { json, convert: (value) => check(pruneAsJson(json, value)) }
  }
  const read = JSON.stringify(json).includes('"default":') ? filling(json, check) : check
  return { json, declared: () => json, convert: (value) => Effect.mapEager(read(value), (whole) => prune(json, whole)) }
}
