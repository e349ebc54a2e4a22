import { Ajv } from "ajv"
import { Ajv2019 } from "ajv/dist/2019.js"
import { Ajv2020 } from "ajv/dist/2020.js"
import { describe, expect, it } from "vitest"
import { samples } from "../../support/schemas.ts"
import { probe } from "../../support/tools.ts"

/** Compiling checks the schema against its dialect. */
const validatorOf = (schema) => {
  const Compiler = /draft-07/.test(schema.$schema) ? Ajv : /2019/.test(schema.$schema) ? Ajv2019 : Ajv2020
  return new Compiler({ strict: false, validateFormats: false }).compile(schema)
}

describe("what is published agrees with what is enforced", () => {
  it.each(samples)("$name", async ({ schema, json, bad, value }) => {
    const { published, decode } = await probe(schema, { strict: true })
    const validate = validatorOf(published)
    expect([validate({ a: json }), validate({ a: bad })]).toEqual([true, false])
    expect(await decode({ a: json })).toEqual({ value: { a: value } })
    expect(await decode({ a: bad })).toEqual({ miss: expect.stringMatching(/^a[.:[]/) })
  })
})
