/** zod's own parsers. Its standard `validate` takes no options, and so collects an issue for every bad field. */
import * as Predicate from "effect/Predicate"
import type { StandardSchemaV1 } from "effect/StandardSchema"
import { canonical, type JsonObject } from "../base/json.ts"

type Result = StandardSchemaV1.Result<unknown>
type ZodResult = { success: true; data: unknown } | { success: false; error: StandardSchemaV1.FailureResult }

interface Zod {
  safeParse(input: unknown, options: object): ZodResult
  safeParseAsync(input: unknown, options: object): Promise<ZodResult>
}

export const isZod = (schema: StandardSchemaV1): schema is StandardSchemaV1 & Zod =>
  schema["~standard"].vendor === "zod" && Predicate.hasProperty(schema, "safeParseAsync")

/** The working side of a schema or a check. */
interface Internals {
  readonly def: JsonObject
  run: (payload: Payload, context: JsonObject) => Payload | Promise<Payload>
}

interface Payload {
  issues: Array<{ readonly path?: ReadonlyArray<unknown>; readonly continue?: boolean }>
}

/** Every schema and check that a schema is made of. */
const partsOf = (part: unknown, seen = new Set<unknown>()): Array<Internals> => {
  if (typeof part !== "object" || part === null || seen.has(part)) return []
  seen.add(part)
  if (!("_zod" in part)) return Object.values(part).flatMap((inner) => partsOf(inner, seen))
  const internals = part._zod as Internals
  return [internals, ...partsOf(internals.def, seen)]
}

const runsUserCode = new Set<unknown>(["custom", "transform", "pipe", "promise", "lazy"])

/** Whether a part runs its author's code, which may be asynchronous. */
const mayAwait = ({ def }: Internals): boolean => runsUserCode.has(def.check ?? def.type)

/** Whether a schema is known to give a value back as it is. Its author's code is not run to find out. */
export const passesUnchanged = (schema: unknown, value: unknown): boolean => {
  if (!Predicate.hasProperty(schema, "safeParse") || partsOf(schema).some(mayAwait)) return false
  const result = (schema as Zod).safeParse(value, {})
  return result.success && canonical(result.data) === canonical(value)
}

/** Marks the parses that are ours. For any other, a schema behaves as its author left it. */
const firstIssueOnly = "sluice-mcp/firstIssueOnly"
const containers = new Set<unknown>(["object", "array", "tuple", "record"])
const thinned = new WeakSet<Internals>()

/** Of the issues from further down, keeps the first of each severity. zod decides by those whether to go on. */
const thin = (payload: Payload): Payload => {
  if (payload.issues.length < 2) return payload
  const severities = new Set<unknown>()
  payload.issues = payload.issues.filter((issue) => {
    if ((issue.path?.length ?? 0) < 2) return true
    return !severities.has(issue.continue) && severities.add(issue.continue)
  })
  return payload
}

/**
 * zod goes on after a failed check such as `min`, and copies every issue at each level above it. An intersection even doubles
 * them. No option stops that, so the containers of a recursive schema are made to pass on only a few.
 */
const thinIssues = (part: Internals): void => {
  if (!containers.has(part.def.type) || thinned.has(part)) return
  thinned.add(part)
  const { run } = part
  part.run = (payload, context) => {
    const result = run.call(part, payload, context)
    if (context[firstIssueOnly] !== true) return result
    return result instanceof Promise ? result.then(thin) : thin(result)
  }
}

const fromZod = (result: ZodResult): Result => (result.success ? { value: result.data } : result.error)

/** The quick parser cannot just be tried first: it starts an asynchronous check, and leaves its rejection unhandled. */
export const zodValidator = (schema: Zod, recurs: boolean): ((input: unknown) => Result | Promise<Result>) => {
  const parts = partsOf(schema)
  if (recurs) parts.forEach(thinIssues)
  const options = recurs ? { abortEarly: true, [firstIssueOnly]: true } : { abortEarly: true }
  return parts.some(mayAwait)
    ? (input) => schema.safeParseAsync(input, options).then(fromZod)
    : (input) => fromZod(schema.safeParse(input, options))
}
