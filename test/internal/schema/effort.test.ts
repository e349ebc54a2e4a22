import { toStandardJsonSchema } from "@valibot/to-json-schema"
import { Ajv2020 } from "ajv/dist/2020.js"
import * as Effect from "effect/Effect"
import * as S from "effect/Schema"
import * as SchemaGetter from "effect/SchemaGetter"
import fc from "fast-check"
import * as v from "valibot"
import { describe, expect, it } from "vitest"
import * as z from "zod"
import { compile, decodeLeniently } from "../../../src/internal/schema/compile.ts"
import { Budget, spareSteps, weigh } from "../../../src/internal/schema/effort.ts"
import { prune } from "../../../src/internal/schema/prune.ts"
import { repair } from "../../../src/internal/schema/repair.ts"
import { keeping, probe } from "../../support/tools.ts"

const refusal = "Nested too deeply to check against a union"
const nest = (levels, leaf, wrap) => (levels === 0 ? leaf : wrap(nest(levels - 1, leaf, wrap)))
const range = (length) => Array.from({ length }, (_, index) => index)

/** The steps since a check began. A runaway check fails here, and not when memory runs out. */
let steps = 0
const step = (count = 1) => {
  if ((steps += count) > 3_000_000) throw new Error("Runaway")
  return true
}

/** A copy in which each read of a member is a step. */
const counting = (value) =>
  typeof value !== "object" || value === null
    ? value
    : new Proxy(
        Array.isArray(value)
          ? value.map(counting)
          : Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, counting(inner)])),
        { get: (target, key) => step() && target[key] }
      )

const codecOf = (schema, side = "input") => Effect.runPromise(compile(schema, side))

const check = async (schema, value, side = "input") => {
  const codec = await codecOf(schema, side)
  const counted = counting(value)
  steps = 0
  const converted = side === "input" ? decodeLeniently(codec, counted, 1000) : codec.convert(counted)
  const outcome = await Effect.runPromise(
    Effect.match(converted, { onSuccess: (value) => ({ value }), onFailure: ({ message }) => ({ miss: message }) })
  )
  return { ...outcome, steps }
}

/**
 * A schema of `{ e: Node }` in each kind, where a node is a number or one of `branches`. A branch has a `child`, which is a node
 * or a list of them, and after it an `op`, so that it fails only once it has descended.
 */
const kinds = {
  Effect: (branches) => {
    const self = () => S.suspend(() => node)
    const node = S.Union([
      S.Number,
      ...branches.map(({ ops, list }) => S.Struct({ child: list ? S.Array(self()) : self(), op: S.Literals(ops) }))
    ])
    return S.Struct({ e: node })
  },
  zod: (branches) => {
    const node = z.lazy(() =>
      z.union([
        z.number().refine(() => step()),
        ...branches.map(({ ops, list }) => z.object({ child: list ? z.array(node) : node, op: z.enum(ops) }))
      ])
    )
    return z.object({ e: node })
  },
  valibot: (branches) => {
    const self = v.lazy(() => step() && node)
    const node = v.union([
      v.number(),
      ...branches.map(({ ops, list }) => v.object({ child: list ? v.array(self) : self, op: v.picklist(ops) }))
    ])
    return toStandardJsonSchema(v.object({ e: node }))
  },
  "JSON Schema": (branches) => rawOf(branches, (ops) => ({ enum: ops })),
  "JSON Schema without tags": (branches) =>
    rawOf(branches, (ops) => ({ type: "string", pattern: `^[${ops.join("")}]$` })),
  "another library": (branches) =>
    keeping(kinds["JSON Schema"](branches), (value) =>
      fits(branches, value.e, step) ? { value } : { issues: [{ message: "Invalid" }] }
    )
}

const rawOf = (branches, opOf) => {
  const self = { $ref: "#/$defs/node" }
  const objects = branches.map(({ ops, list }) => ({
    type: "object",
    properties: { child: list ? { type: "array", items: self } : self, op: opOf(ops) },
    required: ["child", "op"]
  }))
  return { type: "object", properties: { e: self }, $defs: { node: { anyOf: [{ type: "number" }, ...objects] } } }
}

/** What those schemas mean. With `onVisit` it descends first, as a plain library does. */
const fits = (branches, node, onVisit?) => {
  onVisit?.()
  if (typeof node !== "object") return typeof node === "number"
  return branches.some(({ ops, list }) => {
    if (onVisit === undefined && !ops.includes(node.op)) return false
    const { child } = node
    const descend = (inner) => fits(branches, inner, onVisit)
    return (list ? Array.isArray(child) && child.every(descend) : descend(child)) && ops.includes(node.op)
  })
}

const expr = [{ ops: ["a", "b"] }, { ops: ["c", "d"] }]
const chain = (levels, leaf) => ({ e: nest(levels, leaf, (child) => ({ child, op: "d" })) })
const linear = ["Effect", "zod", "valibot", "JSON Schema"]
const limited = ["JSON Schema without tags", "another library"]

describe.each(linear)("a recursive union in %s", (kind) => {
  it.each(["input", "output"])("takes a few steps for each level of an %s", async (side) => {
    const valid = await check(kinds[kind](expr), chain(100, 1), side)
    expect(valid.value).toEqual(chain(100, 1))
    expect(valid.steps).toBeLessThan(2000)
    const invalid = await check(kinds[kind](expr), chain(100, "x"), side)
    expect(invalid.miss).toMatch(/^e.{0,600}$/)
    expect(invalid.steps).toBeLessThan(2000)
  })
})

describe.each(limited)("a recursive union in %s", (kind) => {
  it("is refused at the limit, which costs one request", async () => {
    const { decode } = await probe(kinds[kind](expr))
    steps = 0
    expect(await decode(chain(60, 1))).toEqual({ miss: refusal })
    expect(await decode(chain(11, 1))).toEqual({ value: chain(11, 1) })
  })

  it("is refused in an output too", async () => {
    expect((await check(kinds[kind](expr), chain(60, 1), "output")).miss).toBe(refusal)
  })

  it("gets no more steps for a large part that is cheap", async () => {
    const small = await check(kinds[kind](expr), chain(60, 1))
    const padded = await check(kinds[kind](expr), { ...chain(60, 1), padding: range(50_000) })
    expect(padded.miss).toBe(refusal)
    expect(padded.steps).toBeLessThan(small.steps + 1000)
  })
})

it("spends exactly the spare steps", () => {
  const budget = new Budget(5)
  expect([budget.spend(spareSteps + 5), budget.spend(1)]).toEqual([true, false])
})

it.each(Object.keys(kinds))("bounds the steps by the size or refuses, for generated schemas in %s", async (kind) => {
  const branches = fc
    .array(fc.boolean(), { minLength: 1, maxLength: 4 })
    .map((lists) => lists.map((list, index) => ({ list, ops: ["ab", "cd", "ef", "gh"][index].split("") })))
  const levels = fc.array(fc.tuple(fc.nat(3), fc.nat(3)), { maxLength: 40, size: "max" })
  const property = fc.asyncProperty(branches, levels, fc.constantFrom(1, "1", "x"), async (branches, levels, leaf) => {
    const treeOf = (bottom) =>
      levels.reduce((inner, [pick, siblings]) => {
        const { list, ops } = branches[pick % branches.length]
        return { child: list ? [...range(siblings), inner] : inner, op: ops[1] }
      }, bottom)
    const value = { e: treeOf(leaf) }
    const outcome = await check(kinds[kind](branches), value)
    // Repair can bring a second check.
    const allowed = limited.includes(kind) ? 1000 * weigh(value) + 8 * spareSteps : 50 * weigh(value)
    expect(outcome.steps).toBeLessThanOrEqual(allowed)
    if (outcome.miss === refusal) expect(limited).toContain(kind)
    else if (fits(branches, value.e)) expect(outcome.value).toEqual(value)
    else if (outcome.miss === undefined) expect([leaf, outcome.value]).toEqual(["1", { e: treeOf(1) }])
  })
  await fc.assert(property, { seed: 7, numRuns: limited.includes(kind) ? 15 : 40 })
})

describe("a recursive Effect Schema", () => {
  const unionOf = (wrap) => {
    const self = S.suspend(() => node)
    const node = S.Union([S.Number, ...expr.map(({ ops }) => wrap(S.Struct({ child: self, op: S.Literals(ops) })))])
    return S.Struct({ e: node })
  }
  const after = (decode) => (struct) =>
    S.Unknown.pipe(S.decodeTo(struct, { decode, encode: SchemaGetter.passthrough() }))

  it("remembers what an asynchronous transformation gave", async () => {
    const schema = unionOf(after(SchemaGetter.transformEffect((value) => Effect.promise(async () => value))))
    const { value, steps } = await check(schema, chain(60, 1))
    expect(value).toEqual(chain(60, 1))
    expect(steps).toBeLessThan(2000)
    expect((await check(schema, chain(60, "x"))).steps).toBeLessThan(2000)
  })

  it("is refused if its transformations copy without end", async () => {
    const schema = unionOf(after(SchemaGetter.transform((value) => step() && JSON.parse(JSON.stringify(value)))))
    const { miss, steps } = await check(schema, chain(60, 1))
    expect(miss).toBe(refusal)
    expect(steps).toBeLessThan(2 * spareSteps)
  })

  it("does not check the contents of an Option again at each level", async () => {
    const list = S.Struct({
      next: S.Option(S.suspend(() => list)),
      rows: S.Array(S.Number.check(S.makeFilter(() => step())))
    })
    const last = { next: { _tag: "None" }, rows: range(5000) }
    const outcome = await check(
      list,
      nest(50, last, (value) => ({ next: { _tag: "Some", value }, rows: [] }))
    )
    expect(outcome.miss).toBeUndefined()
    expect(outcome.steps).toBeLessThan(10 * 5000)
  })
})

describe("a recursive Standard Schema", () => {
  it("gives the handler plain data", async () => {
    const codec = await codecOf(kinds["another library"](expr))
    const { e } = await Effect.runPromise(codec.convert(chain(3, 1)))
    expect(Object.getOwnPropertyDescriptor(e, "child")).toMatchObject({ value: chain(2, 1).e, writable: true })
  })

  it("passes few of zod's issues up, and all of them for the author's own parse", async () => {
    let most = 0
    const tree = z.object({
      get child() {
        return tree.optional()
      },
      names: z.array(z.string().min(1)).optional()
    })
    const root = z.object({ tree }).check(({ issues }) => void (most = issues.length))
    const value = { tree: nest(10, { names: Array(100).fill("") }, (child) => ({ child })) }
    expect((await check(root, value)).miss).toMatch(/names\[0\]: Too small/)
    expect(most).toBe(1)
    expect(root.safeParse(value).error.issues).toHaveLength(100)
  })

  it("does not double zod's issues at each intersection", async () => {
    const both = z.lazy(() => z.intersection(z.object({ n: both.optional() }), z.object({ n: both.optional() })))
    const value = nest(16, 1, (n) => ({ n }))
    const root = z.object({ n: both }).refine(() => true, { when: ({ issues }) => step(issues.length) })
    const { miss, steps } = await check(root, value)
    expect(miss).toMatch(/expected object$/)
    expect(steps).toBeLessThan(200)
  })
})

describe("a union with 100 tagged branches", () => {
  const branches = range(100).map((t) => ({ type: "object", properties: { t: { const: t }, n: { type: "number" } } }))
  const listOf = (keyword) => ({ type: "object", properties: { a: { type: "array", items: { [keyword]: branches } } } })
  const members = (length, member) => ({ a: range(length).map(() => ({ ...member })) })

  it.each([
    ["pruned", (schema, value) => prune(schema, value), { t: 99, n: "1" }],
    ["repaired", (schema, value) => repair(schema, value, 128), { t: 99, n: 1, stray: 1 }]
  ])("is %s without a look at each branch for each member", (_, run, expected) => {
    const schema = counting(listOf("anyOf"))
    const value = counting(members(1000, { t: 99, n: "1", stray: 1 }))
    steps = 0
    const result = run(schema, value)
    expect(steps).toBeLessThan(80 * 1000)
    expect(result).toEqual(members(1000, expected))
  })

  it.each(["anyOf", "oneOf"])("tries only the branches of %s that a tag leaves", async (keyword) => {
    const { convert } = await codecOf(listOf(keyword))
    const value = counting(members(1000, { t: 99 }))
    steps = 0
    expect(Effect.runSync(convert(value))).toBe(value)
    expect(steps).toBeLessThan(20_000)
  })
})

describe("raw JSON Schema", () => {
  const self = { $ref: "#/$defs/node" }
  const recursive = (node) => ({ type: "object", properties: { a: self }, $defs: { node } })

  it("reads each element a few times for `contains`", async () => {
    const schema = recursive({ type: "array", contains: self })
    expect((await check(schema, { a: range(2000) })).steps).toBeLessThan(10 * 2000)
    expect((await check(schema, { a: range(5) })).miss).toBe("a: must contain at least 1 valid item(s)")
  })

  it("reads a tree once for `uniqueItems` at each level", async () => {
    const tree = (leaves) => ({ a: nest(100, leaves, (inner) => [inner, 1]) })
    const schema = recursive({ uniqueItems: true, items: self })
    const { miss, steps } = await check(schema, tree(range(1000)))
    expect(miss).toBeUndefined()
    expect(steps).toBeLessThan(20 * 1200)
    expect((await check(schema, tree([[[1]], [["1"]], [[1]]]))).miss).toMatch(/duplicate items$/)
  })

  it("names a key as it was sent", async () => {
    const schema = {
      type: "object",
      additionalProperties: { items: { anyOf: [{ type: "string" }, { type: "number" }] } }
    }
    expect((await check(schema, { "a/~b": [null] })).miss).toBe("a/~b[0]: must be string")
  })

  const down = { properties: { a: self } }
  it.each([
    ["allOf", recursive({ allOf: [down, down] })],
    ["oneOf", recursive({ oneOf: [down, { allOf: [down, false] }] })],
    ["if", recursive({ if: down, else: down, ...down })],
    ["not", recursive({ not: { not: down }, ...down })],
    ["unevaluatedProperties", recursive({ anyOf: [down, down], unevaluatedProperties: false })],
    ["$dynamicRef", { $dynamicAnchor: "n", allOf: range(2).map(() => ({ properties: { a: { $dynamicRef: "#n" } } })) }],
    [
      "an unknown keyword",
      { $ref: "#/x/n", x: { n: { allOf: range(2).map(() => ({ properties: { a: { $ref: "#/x/n" } } })) } } }
    ]
  ])("refuses what doubles through %s", async (_, schema) => {
    const { miss, steps } = await check(
      schema,
      nest(60, {}, (a) => ({ a }))
    )
    expect(miss).toBe(refusal)
    expect(steps).toBeLessThan(8 * spareSteps)
  })

  /** In a loop, ajv takes the keys that it evaluated in one member for evaluated in the next, unless it calls a function for each. */
  const withLoopsApart = (schema) => {
    const apart = []
    const copy = JSON.parse(JSON.stringify(schema), (key, inner) =>
      ["contains", "additionalProperties", "unevaluatedProperties"].includes(key)
        ? { $ref: `#/$defs/${apart.push(inner) - 1}` }
        : inner
    )
    return { ...copy, $defs: { ...copy.$defs, ...Object.fromEntries(apart.entries()) } }
  }

  it("judges as ajv does by itself", async () => {
    const scalar = fc.constantFrom(0, 1, "1", "#0", null, true)
    const key = fc.constantFrom("t", "u", "constructor")
    const { value, schema } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        scalar,
        fc.array(tie("value"), { maxLength: 3 }),
        fc.dictionary(fc.constantFrom("t", "u"), tie("value"), { noNullPrototype: true })
      ),
      schema: fc.oneof(
        { maxDepth: 3 },
        fc.tuple(key, scalar).map(([name, tag]) => ({ properties: { [name]: { const: tag } } })),
        fc.constantFrom({ uniqueItems: true }, { type: "object" }, { items: self }, { $ref: "#/$defs/tagged" }),
        fc.record(
          { anyOf: fc.array(tie("schema"), { minLength: 2, maxLength: 3 }), unevaluatedProperties: tie("schema") },
          { requiredKeys: ["anyOf"] }
        ),
        fc.record({ oneOf: fc.array(tie("schema"), { minLength: 2, maxLength: 3 }) }),
        fc.record({ contains: tie("schema"), maxContains: fc.constant(1) }, { requiredKeys: ["contains"] }),
        fc.record({ additionalProperties: tie("schema") })
      )
    }))
    const values = fc.sample(value, { seed: 7, numRuns: 150 })
    for (const node of fc.sample(schema, { seed: 7, numRuns: 80 })) {
      const whole = { properties: { a: self }, $defs: { node, tagged: { properties: { t: { const: 1 } } } } }
      const options = { strict: false, ownProperties: true, validateSchema: false, inlineRefs: false }
      const reference = new Ajv2020(options).compile(withLoopsApart(whole))
      const { convert } = await codecOf(whole)
      const differing = values.filter((a) => Effect.runSync(Effect.isSuccess(convert({ a }))) !== reference({ a }))
      expect(differing, JSON.stringify(node)).toEqual([])
    }
  })
})
