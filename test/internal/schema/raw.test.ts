import { describe, expect, it } from "vitest"
import { probe, setupError, tool } from "../../support/tools.ts"

const user = { type: "object", properties: { id: { type: "number" } }, required: ["id"] }
const ref = { $ref: "#/components/user" }
const raw = (a) => ({
  type: "object",
  properties: { a },
  required: ["a"],
  components: { user, maybe: { nullable: true, allOf: [ref] } }
})

describe("raw JSON Schema", () => {
  it.each([
    [{ multipleOf: 0.01 }, [19.99, 0.07, -1.15, 0, 1e21, 1234567890.12], [19.995, 1e-9, 19.990000001]],
    [{ multipleOf: 0.1 }, [0.3, 0.1 * 7], [0.35]],
    [{ multipleOf: 1e-8 }, [3e-8, 1.00000001], [1.5e-8]],
    [{ multipleOf: 3 }, [9, -3], [10, 1e20, 5e-324]],
    [{ pattern: "^[\\w-.]+$" }, ["a-b.c"], ["a b"]],
    [{ pattern: "^\\d\\-\\_\\:{x}$" }, ["1-_:{x}"], ["1"]],
    [{ pattern: "^\\p{L}.$" }, ["é😀"], ["p{L}x"]],
    [{ patternProperties: { "^[\\w-.]+$": { type: "number" } } }, [{ "a-b": 1 }], [{ "a-b": true }]],
    [{ nullable: true, allOf: [ref] }, [null, { id: 1 }], [{}, 1]],
    [{ nullable: true, type: "object", allOf: [ref] }, [null, { id: 1 }], [{}]],
    [{ nullable: true, ...ref }, [null, { id: 1 }], [{}]],
    [{ nullable: true, oneOf: [ref, { type: "boolean" }] }, [null, true], [1]],
    [{ nullable: true, enum: ["x"] }, [null, "x"], ["y"]],
    [{ nullable: true, type: "string", enum: ["x"] }, ["x"], [null]],
    [{ nullable: true }, [null, 1], []],
    [{ nullable: false, allOf: [ref] }, [{ id: 1 }], [null]],
    [{ $ref: "#/components/maybe" }, [null, { id: 1 }], [{}]],
    [{ $ref: "#/components/maybe/allOf/0" }, [{ id: 1 }], [null]],
    [{ properties: { nullable: { type: "boolean" } } }, [{ nullable: true }], [{ nullable: 1 }]]
  ])("enforces %j, and publishes it as given", async (field, good, bad) => {
    const { decode, published } = await probe(raw(field), { strict: true })
    expect(published).toEqual(raw(field))
    for (const a of good) expect(await decode({ a })).toEqual({ value: { a } })
    for (const a of bad) expect(await decode({ a }), JSON.stringify(a)).toHaveProperty("miss")
  })

  it("names the step that a number misses", async () => {
    const { decode } = await probe(raw({ multipleOf: 0.01 }))
    expect(await decode({ a: 19.995 })).toEqual({ miss: "a: must be multiple of 0.01" })
  })

  it("repairs, prunes and reports inside a nullable field, and keeps its null", async () => {
    const { decode } = await probe({ ...raw({}), properties: { a: { type: "number" }, b: { nullable: true, ...ref } } })
    expect(await decode({ a: "1", b: null })).toEqual({ value: { a: 1, b: null } })
    expect(await decode({ a: 1, b: { id: "2", stray: 3 } })).toEqual({ value: { a: 1, b: { id: 2 } } })
    expect(await decode({ a: 1, b: {} })).toEqual({ miss: "b.id: Missing key" })
  })

  it.each(["\\Aa\\Z", "^[[:alpha:]]+$", "^[\\w-.]\\p{L}$", "("])("refuses the pattern %s at start", async (pattern) => {
    const { message } = await setupError({ items: [tool("t", { input: raw({ pattern }) })] })
    expect(message).toContain("Invalid regular expression")
  })
})
