/** Standard Schemas: zod, valibot, ArkType and others. */
import * as Effect from "effect/Effect"
import type { StandardSchemaV1 } from "effect/StandardSchema"
import { isObject, type JsonObject, objectOrEmpty } from "../base/json.ts"
import { takes } from "./branches.ts"
import { type Codec, Mismatch, type Side, type Standard } from "./codec.ts"
import { describe } from "./describe.ts"
import { tooCostly } from "./effort.ts"
import { prune, pruneAsJson } from "./prune.ts"
import { mapSchema, refOf, subschemasOf } from "./publish.ts"
import { remembering } from "./valibot.ts"
import { Watch } from "./watch.ts"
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

const validatorOf = (schema: Standard, recurs: boolean): Validate => {
  if (isZod(schema)) return zodValidator(schema, recurs)
  const validate: Validate = (input) => schema["~standard"].validate(input, { libraryOptions: { abortEarly: true } })
  return recurs && schema["~standard"].vendor === "valibot" ? (input) => remembering(() => validate(input)) : validate
}

/** Whether a published schema recurs, which is all that it keeps references for. */
const isRecursive = (json: JsonObject): boolean => subschemasOf(json).some((node) => refOf(node) !== undefined)

/** How many branches a schema has in all, or 0 if no two of them could descend into the same value. */
const rivalBranches = (described: JsonObject): number => {
  const groups = subschemasOf(described)
    .flatMap((node) => [node.anyOf, node.oneOf, node.allOf])
    .filter((members): members is Array<unknown> => Array.isArray(members))
  const compete = (members: ReadonlyArray<unknown>): boolean =>
    ["object", "array"].some((type) => members.filter((member) => takes(objectOrEmpty(member), type)).length > 1)
  return groups.some(compete) ? groups.flat().length : 0
}

/** Gives up a check that reads the parts of its value much more often than once for each branch. */
const watching =
  (convert: Codec["convert"], branches: number): Codec["convert"] =>
  (value) =>
    Effect.suspend(() => {
      const watch = new Watch(value, 16 + 2 * branches)
      return Effect.flatMap(Effect.exit(Effect.suspend(() => convert(watch.value))), (exit) => {
        watch.end()
        return watch.isSpent ? Effect.fail(tooCostly()) : exit
      })
    })

/** For a library that may keep unknown keys, as ArkType does. */
const pruning = (convert: Codec["convert"], json: JsonObject, side: Side): Codec["convert"] => {
  if (side === "output") return (value) => Effect.mapEager(convert(value), (encoded) => pruneAsJson(json, encoded))
  // The keys that a schema forbids stay, for it to refuse.
  const open = mapSchema(json, (node) =>
    node.additionalProperties === false ? { ...node, propertyNames: true } : node
  )
  return (value) => convert(prune(open, value))
}

const orNotAnObject =
  (convert: Codec["convert"]): Codec["convert"] =>
  (value) =>
    Effect.filterOrFail(convert(value), isObject, () => new Mismatch({ path: [], expected: "Expected object" }))

export const fromStandard = (schema: Standard, side: Side): Codec => {
  const { vendor } = schema["~standard"]
  const { described, declared, checks, json, presumesObject } = describe(schema, side)
  const recurs = isRecursive(checks)
  const branches = recurs ? rivalBranches(described) : 0
  const validate = validatorOf(schema, recurs)
  const settle = (result: Result, input: unknown): Effect.Effect<unknown, Mismatch> =>
    result.issues === undefined ? Effect.succeed(result.value) : Effect.fail(mismatchOf(result.issues[0], input))
  const check: Codec["convert"] = (input) => {
    const result = validate(input)
    if (!(result instanceof Promise)) return settle(result, input)
    return Effect.flatMap(
      Effect.promise(() => result),
      (later) => settle(later, input)
    )
  }
  const bounded = branches > 0 ? watching(check, branches) : check
  const convert = presumesObject ? orNotAnObject(bounded) : bounded
  return {
    json,
    declared,
    convert: vendor === "zod" || vendor === "valibot" ? convert : pruning(convert, described, side)
  }
}
