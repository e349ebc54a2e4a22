import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { describe, expect, it } from "vitest"
import { z } from "zod"
import * as Ask from "../../../src/Ask.ts"
import { accept, open, running, valueOf } from "../../support/peer.ts"

const fill = async (revision, schema, a?) => {
  const ask = Effect.suspend(() => Ask.form("f", { message: "", schema }))
  return (await open(revision, { items: [running(ask)] })).converse(() => accept({ a }))
}
const effect = (a) => Schema.Struct({ a })
const raw = (a) => ({ type: "object", properties: { a } })
const titled = Schema.Union([
  Schema.Literal("s").annotate({ title: "Small" }),
  Schema.Literal("l").annotate({ title: "Large" })
])
const choices = [
  { const: "s", title: "Small" },
  { const: "l", title: "Large" }
]
const sizes = Schema.Literals(["s", "l"])

describe("a form's field", () => {
  it.each([
    ["2025-11-25", effect(Schema.String.check(Schema.isMaxLength(9))), "x", { type: "string", maxLength: 9 }],
    ["2025-11-25", effect(Schema.optional(Schema.Boolean)), false, { type: "boolean" }],
    ["2025-11-25", effect(Schema.Number.annotate({ default: 1.5 })), 2, { type: "number", default: 1.5 }],
    ["2025-11-25", effect(sizes), "s", { type: "string", enum: ["s", "l"] }],
    ["2025-11-25", z.object({ a: z.literal("s") }), "s", { type: "string", enum: ["s"] }],
    ["2025-11-25", raw({ enum: ["s"] }), "s", { type: "string", enum: ["s"] }],
    ["2025-11-25", raw({ type: "string", format: "email" }), "x", { type: "string", format: "email" }],
    ["2025-11-25", raw({ type: "string", format: "uuid" }), "x", { type: "string" }],
    ["2025-11-25", effect(titled), "l", { type: "string", oneOf: choices }],
    ["2025-06-18", effect(titled), "l", { type: "string", enum: ["s", "l"], enumNames: ["Small", "Large"] }],
    ["2025-11-25", effect(Schema.Array(titled)), ["l"], { type: "array", items: { anyOf: choices } }],
    ["2025-11-25", effect(Schema.Array(sizes)), [], { type: "array", items: { type: "string", enum: ["s", "l"] } }]
  ])("is worded for %s (%#)", async (revision, schema, value, field) => {
    const reply = await fill(revision, schema, value)
    expect(reply.asked[0].params.requestedSchema.properties.a).toEqual(field)
    expect(valueOf(reply)).toEqual({ a: value })
  })

  it("is typed as text when the revision has no multiple choice", async () => {
    const reply = await fill("2025-06-18", effect(Schema.Array(sizes)), '["l"]')
    const a = { type: "string", description: 'A JSON array with any of ["s","l"]' }
    expect(reply.asked[0].params).toEqual({ message: "", requestedSchema: { ...raw(a), required: ["a"] } })
    expect(valueOf(reply)).toEqual({ a: ["l"] })
  })

  it.each([
    effect(Schema.Array(Schema.String)),
    effect(Schema.Array(Schema.Literals([1, 2]))),
    effect(Schema.NullOr(Schema.String)),
    raw({ enum: [1, "a"] })
  ])("is never sent when no form can show it (%#)", async (schema) => {
    expect(await fill("2025-11-25", schema)).toMatchObject({ error: { code: -32603 }, asked: [] })
  })
})
