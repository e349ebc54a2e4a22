/** zod's own parsers. Its standard `validate` takes no options, and so collects an issue for every bad field. */
import * as Predicate from "effect/Predicate"
import type { StandardSchemaV1 } from "effect/StandardSchema"
import { objectOrEmpty } from "../json.ts"

type Result = StandardSchemaV1.Result<unknown>
type ZodResult = { success: true; data: unknown } | { success: false; error: StandardSchemaV1.FailureResult }

interface Zod {
  safeParse(input: unknown, options: object): ZodResult
  safeParseAsync(input: unknown, options: object): Promise<ZodResult>
}

export const isZod = (schema: StandardSchemaV1): schema is StandardSchemaV1 & Zod =>
  schema["~standard"].vendor === "zod" && Predicate.hasProperty(schema, "safeParseAsync")

const runsUserCode = new Set<unknown>(["custom", "transform", "pipe", "promise", "lazy"])

/** Whether any part of a schema runs its author's code, which may be asynchronous. */
const mayAwait = (part: unknown, seen = new Set<unknown>()): boolean => {
  if (typeof part !== "object" || part === null || seen.has(part)) return false
  seen.add(part)
  if (!("_zod" in part)) return Object.values(part).some((inner) => mayAwait(inner, seen))
  const definition = objectOrEmpty(objectOrEmpty(part._zod).def)
  return runsUserCode.has(definition.check ?? definition.type) || mayAwait(definition, seen)
}

const abortEarly = { abortEarly: true }
const fromZod = (result: ZodResult): Result => (result.success ? { value: result.data } : result.error)

/** The quick parser cannot just be tried first: it starts an asynchronous check, and leaves its rejection unhandled. */
export const zodValidator = (schema: Zod): ((input: unknown) => Result | Promise<Result>) =>
  mayAwait(schema)
    ? (input) => schema.safeParseAsync(input, abortEarly).then(fromZod)
    : (input) => fromZod(schema.safeParse(input, abortEarly))
