/** Has a Standard Schema describe itself as JSON Schema. */
import type { JsonObject } from "../base/json.ts"
import type { Side, Standard } from "./codec.ts"
import { promisingLess, type Rigour } from "./promises.ts"
import { normalise } from "./publish.ts"
import { valibotChecks, valibotResults } from "./valibotJson.ts"
import { zodAdvice, zodOptions, zodRigour } from "./zodJson.ts"

export interface Description {
  /** What the library checks, in its own words. */
  readonly described: JsonObject
  /** The same with notes of where it converts values. */
  readonly declared: () => JsonObject
  /** `described` with no references but those that recur. */
  readonly checks: JsonObject
  /** What is published. */
  readonly json: JsonObject
  /** Whether the result is published as an object, though a transformation could make it anything. */
  readonly presumesObject: boolean
}

const otherRigour: Rigour = { formats: ["uuid"], countsCharacters: false }

const adviceFor = (schema: Standard, vendor: string): string => {
  if (vendor === "zod") return zodAdvice(schema)
  return vendor === "valibot" ? "wrap it in toStandardJsonSchema" : "add its Standard JSON Schema support"
}

export const describe = (schema: Standard, side: Side): Description => {
  const { jsonSchema, vendor } = schema["~standard"]
  if (jsonSchema === undefined)
    throw new Error(`this ${vendor} schema has no "~standard".jsonSchema; ${adviceFor(schema, vendor)}`)
  const using = (libraryOptions: Record<string, unknown>): JsonObject =>
    jsonSchema[side]({ target: "draft-2020-12", libraryOptions })
  const described = using(vendor === "zod" ? zodOptions(side) : vendor === "valibot" ? valibotChecks : {})
  const checks = normalise(described, side)
  const declared = (): JsonObject => (vendor === "zod" ? using(zodOptions(side, true)) : described)
  if (side === "input") return { described, declared, checks, json: checks, presumesObject: false }

  const results = vendor === "valibot" ? using(valibotResults) : described
  const json = normalise(promisingLess(results, vendor === "zod" ? zodRigour(schema) : otherRigour), side)
  // A root that is not known to be an object is sent as `{ result }`, which a reshaped object should not be.
  const presumesObject = checks.type === "object" && json.type === undefined
  return {
    described,
    declared,
    checks,
    json: presumesObject ? { ...json, type: "object", properties: {} } : json,
    presumesObject
  }
}
