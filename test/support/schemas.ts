/** Schemas that people write, each with the JSON that stands for a value, and some JSON that does not. */
import { toStandardJsonSchema } from "@valibot/to-json-schema"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import * as S from "effect/Schema"
import * as v from "valibot"
import * as z from "zod"

const epoch = "1970-01-01T00:00:00.000Z"
class Point extends S.Class<Point>("Point")({ x: S.Number }) {}
const Tree = S.Struct({ n: S.Int, kids: S.Array(S.suspend(() => Tree)) })
const ZodTree = z.object({ n: z.int(), kids: z.array(z.lazy(() => ZodTree)) })
const ValibotTree = v.object({ n: v.number(), kids: v.array(v.lazy(() => ValibotTree)) })
const tree = { n: 1, kids: [{ n: 2, kids: [] }] }
const badTree = { n: 1, kids: [{ n: "x", kids: [] }] }
const pair = [{ type: "string" }, { type: "number" }]
const five = Effect.succeed(5)

/** Each row is a name, the schema of the field `a`, its JSON, JSON that misses, and its value if that is not its JSON. */
const cases = (kind, wrap, rows) =>
  rows.map(([name, field, json, bad, value = json]) => ({
    name: `${kind} ${name}`,
    schema: wrap(field),
    json,
    bad,
    value
  }))

const raw = ($schema) => (field) => ({
  $schema,
  type: "object",
  properties: { a: field },
  required: ["a"],
  definitions: {
    tree: {
      type: "object",
      properties: { n: { type: "integer" }, kids: { type: "array", items: { $ref: "#/definitions/tree" } } }
    }
  }
})

export const samples = [
  ...cases("Effect", (a) => S.Struct({ a }), [
    ["number", S.Number, 1.5, "NaN"],
    ["range", S.Number.check(S.isBetween({ minimum: 1, maximum: 5 })), 5, 6],
    ["brand", S.String.check(S.isMinLength(4)).pipe(S.brand("Id")), "abcd", "abc"],
    ["length", S.String.check(S.isBetweenLength(4, 5)), "abcd", "abc"],
    ["group of checks", S.String.check(S.isMinLength(4).and(S.isMaxLength(5))), "abcd", "abc"],
    ["pattern", S.String.check(S.isPattern(/^[a-z]+$/)), "abc", "ABC"],
    ["class", Point, { x: 1 }, {}, new Point({ x: 1 })],
    ["recursion", Tree, tree, badTree],
    ["record", S.Record(S.String, S.Number), { k: 1 }, { k: true }],
    ["tuple", S.Tuple([S.String, S.Number]), ["a", 1], ["a", 1, 1]],
    ["empty tuple", S.Tuple([]), [], [1]],
    ["tuple with a rest", S.TupleWithRest(S.Tuple([S.String]), [S.Number]), ["a", 1], ["a", "b"]],
    ["non-empty array", S.NonEmptyArray(S.String), ["a"], []],
    ["enum", S.Enum({ Up: "up", Down: "down" }), "up", "Up"],
    ["literals", S.Literals([1, 2]), 2, 3],
    [
      "union",
      S.Union([S.TaggedStruct("A", { x: S.Number }), S.TaggedStruct("B", {})]),
      { _tag: "A", x: 1 },
      { _tag: "A" }
    ],
    ["NullOr", S.NullOr(S.Number), null, true],
    ["optional", S.optional(S.Number), 1, true],
    ["optionalKey", S.optionalKey(S.Number), 1, true],
    ["default", S.Number.pipe(S.withDecodingDefault(five)), 1, true],
    ["date", S.Date, epoch, 0, new Date(0)],
    ["date as a number", S.DateFromMillis, 0, epoch, new Date(0)],
    ["bigint", S.BigInt, "5", "five", 5n],
    ["Option", S.Option(S.Number), { _tag: "Some", value: 1 }, { _tag: "Some" }, Option.some(1)],
    ["OptionFromNullOr", S.OptionFromNullOr(S.Number), null, true, Option.none()],
    ["Redacted", S.Redacted(S.String), "key", 1, Redacted.make("key")],
    ["transformation", S.FiniteFromString, "1", 1, 1],
    ["map", S.ReadonlyMap(S.String, S.Number), [["k", 1]], [["k"]], new Map([["k", 1]])],
    ["encodeKeys", S.Struct({ aB: S.Number }).pipe(S.encodeKeys({ aB: "a_b" })), { a_b: 1 }, { aB: 1 }, { aB: 1 }],
    ["empty struct", S.Struct({}), {}, []]
  ]),
  ...cases("zod", (a) => z.object({ a }), [
    ["range", z.int().min(1).max(5), 5, 6],
    ["named", z.object({ x: z.number() }).meta({ id: "Named" }), { x: 1 }, {}],
    ["recursion", ZodTree, tree, badTree],
    ["record", z.record(z.string(), z.number()), { k: 1 }, { k: true }],
    ["tuple", z.tuple([z.string(), z.number()]), ["a", 1], ["a", 1, 1]],
    ["tuple with a rest", z.tuple([z.string()], z.number()), ["a", 1], ["a", "b"]],
    ["enum", z.enum(["up", "down"]), "up", "Up"],
    [
      "union",
      z.discriminatedUnion("t", [z.object({ t: z.literal("a") }), z.object({ t: z.literal("b") })]),
      { t: "b" },
      { t: "c" }
    ],
    ["nullable", z.number().nullable(), null, true],
    ["date", z.coerce.date(), epoch, {}, new Date(0)],
    ["pattern with a needless escape", z.string().regex(new RegExp("^a\\-b$")), "a-b", 1],
    ["asynchronous check", z.string().refine(async (text) => text !== ""), "a", 1]
  ]),
  ...cases("valibot", (a) => toStandardJsonSchema(v.object({ a })), [
    ["range", v.pipe(v.number(), v.maxValue(5)), 5, 6],
    ["recursion", ValibotTree, tree, badTree],
    ["tuple", v.strictTuple([v.string(), v.number()]), ["a", 1], ["a", 1, 1]],
    ["picklist", v.picklist(["up", "down"]), "up", "Up"],
    ["actions without a keyword", v.pipe(v.string(), v.trim(), v.check(Boolean), v.maxLength(2)), "ab", "abc"]
  ]),
  ...cases("JSON Schema", raw(undefined), [
    ["tuple", { type: "array", prefixItems: pair }, ["a", 1], [1, 1]],
    ["recursion", { $ref: "#/definitions/tree" }, tree, badTree],
    ["not", { not: { type: "string" } }, 1, "a"]
  ]),
  ...cases("2020-12", raw("https://json-schema.org/draft/2020-12/schema"), [
    ["tuple", { prefixItems: pair }, ["a", 1], [1, 1]]
  ]),
  ...cases("2019-09", raw("https://json-schema.org/draft/2019-09/schema"), [
    ["dependentRequired", { dependentRequired: { x: ["y"] } }, { x: 1, y: 1 }, { x: 1 }]
  ]),
  ...cases("draft-07", raw("http://json-schema.org/draft-07/schema#"), [
    ["tuple", { type: "array", items: pair, additionalItems: false }, ["a", 1], ["a", 1, 1]]
  ])
]

const list = { type: "array", items: { anyOf: [{ type: "number" }, { $ref: "#" }] } }

/** Outputs that are not objects. */
export const bareOutputs = [
  { name: "string", schema: S.String, value: "a" },
  { name: "zero", schema: S.Number, value: 0 },
  { name: "null", schema: S.NullOr(S.Struct({})), value: null },
  { name: "object in a union", schema: S.NullOr(S.Struct({ x: S.Number })), value: { x: 1 } },
  { name: "array with definitions", schema: S.Array(Tree), value: [tree] },
  { name: "zod array", schema: z.array(ZodTree), value: [tree] },
  { name: "array that refers to its root", schema: list, value: [1, [2]] },
  { name: "array with an id", schema: { $id: "urn:example:list", ...list }, value: [1, [2]] }
]
