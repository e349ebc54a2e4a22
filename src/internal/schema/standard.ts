/** Standard Schemas: zod, valibot, ArkType and others. */
import * as Effect from "effect/Effect"
import type { StandardSchemaV1 } from "effect/StandardSchema"
import { type JsonObject, objectOrEmpty } from "../json.ts"
import { type Codec, Mismatch, type Side, type Standard } from "./codec.ts"
import { prune, pruneAsJson } from "./prune.ts"
import { mapSchema, normalise } from "./publish.ts"
import { isZod, zodValidator } from "./zod.ts"

type Result = StandardSchemaV1.Result<unknown>
type Validate = (input: unknown) => Result | Promise<Result>

/** How zod, valibot and ArkType end a message with what they were given. */
const received = /(?:(?:[,:]| but) received | \(was ).*$/is

const mismatchOf = (issue: StandardSchemaV1.Issue | undefined, input: unknown): Mismatch => {
  const path = (issue?.path ?? []).map((segment) => (typeof segment === "object" ? segment.key : segment))
  const value = path.reduce((parent, key) => (parent as JsonObject | undefined)?.[key as string], input)
  const expected = issue?.message.replace(received, "") ?? ""
  const text = typeof value === "string" || typeof value === "number" ? String(value) : ""
  const quotesValue = text.length > 3 && expected.includes(text)
  return new Mismatch({ path, expected: expected === "" || quotesValue ? "Does not match the schema" : expected })
}

const validatorOf = (schema: Standard): Validate =>
  isZod(schema)
    ? zodValidator(schema)
    : (input) => schema["~standard"].validate(input, { libraryOptions: { abortEarly: true } })

/** Lets a library describe the everyday schemas that it would refuse to. */
const describingOptions = (vendor: string, side: Side): Record<string, unknown> => {
  // An action such as `trim` or `check` has no keyword, and is enforced all the same.
  if (vendor === "valibot") return { overrideAction: ({ jsonSchema }: JsonObject) => jsonSchema }
  if (vendor !== "zod") return {}
  return {
    unrepresentable: ({ zodSchema }: JsonObject) => {
      const { type, coerce } = objectOrEmpty(objectOrEmpty(zodSchema).def)
      // JSON writes a date as text, but only `z.coerce.date()` reads one.
      return type === "date" && (side === "output" || coerce) ? { type: "string", format: "date-time" } : "throw"
    }
  }
}

/** For a library that may keep unknown keys, as ArkType does. */
const pruning = (convert: Codec["convert"], json: JsonObject, side: Side): Codec["convert"] => {
  if (side === "output") return (value) => Effect.mapEager(convert(value), (encoded) => pruneAsJson(json, encoded))
  // The keys that a schema forbids stay, for it to refuse.
  const open = mapSchema(json, (node) =>
    node.additionalProperties === false ? { ...node, propertyNames: true } : node
  )
  return (value) => convert(prune(open, value))
}

export const fromStandard = (schema: Standard, side: Side): Codec => {
  const { jsonSchema, vendor } = schema["~standard"]
  if (jsonSchema === undefined) {
    const mend = vendor === "valibot" ? "wrap it in toStandardJsonSchema" : "add its Standard JSON Schema support"
    throw new Error(`this ${vendor} schema has no "~standard".jsonSchema; ${mend}`)
  }
  const validate = validatorOf(schema)
  const settle = (result: Result, input: unknown): Effect.Effect<unknown, Mismatch> =>
    result.issues === undefined ? Effect.succeed(result.value) : Effect.fail(mismatchOf(result.issues[0], input))
  const convert: Codec["convert"] = (input) => {
    const result = validate(input)
    if (!(result instanceof Promise)) return settle(result, input)
    return Effect.flatMap(
      Effect.promise(() => result),
      (later) => settle(later, input)
    )
  }
  const described = jsonSchema[side]({ target: "draft-2020-12", libraryOptions: describingOptions(vendor, side) })
  const json = normalise(described, side)
  return { json, convert: vendor === "zod" || vendor === "valibot" ? convert : pruning(convert, described, side) }
}
