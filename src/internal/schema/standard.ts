/** Standard Schemas: zod, valibot, ArkType and others. */
import * as Effect from "effect/Effect"
import type { StandardSchemaV1 } from "effect/StandardSchema"
import type { JsonObject } from "../json.ts"
import { type Codec, Mismatch, type Side, type Standard } from "./codec.ts"
import { normalise } from "./publish.ts"

/** Some libraries end a message with what they were given. */
const received = /[,:]?\s*(?:\(was |(?:but )?received\b).*$/is

const mismatchOf = (issue: StandardSchemaV1.Issue | undefined, input: unknown): Mismatch => {
  const path = (issue?.path ?? []).map((segment) => (typeof segment === "object" ? segment.key : segment))
  const value = path.reduce((parent, key) => (parent as JsonObject | undefined)?.[key as string], input)
  const expected = issue?.message.replace(received, "") ?? ""
  const quotesValue = typeof value === "string" && value.length > 3 && expected.includes(value)
  return new Mismatch({ path, expected: expected === "" || quotesValue ? "Does not match the schema" : expected })
}

export const fromStandard = ({ "~standard": standard }: Standard, side: Side): Codec => {
  if (standard.jsonSchema === undefined) {
    throw new Error(
      `this ${standard.vendor} schema has no "~standard".jsonSchema; add its Standard JSON Schema support`
    )
  }
  const settle = (result: StandardSchemaV1.Result<unknown>, input: unknown): Effect.Effect<unknown, Mismatch> =>
    result.issues === undefined ? Effect.succeed(result.value) : Effect.fail(mismatchOf(result.issues[0], input))
  return {
    json: normalise(standard.jsonSchema[side]({ target: "draft-2020-12" })),
    convert: (input) => {
      const result = standard.validate(input, { libraryOptions: { abortEarly: true } })
      if (!(result instanceof Promise)) return settle(result, input)
      return Effect.flatMap(
        Effect.promise(() => result),
        (later) => settle(later, input)
      )
    }
  }
}
