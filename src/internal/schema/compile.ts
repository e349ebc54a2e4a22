/** Turns any of the three kinds of schema into a codec, and decodes arguments with one. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { arrayOrEmpty } from "../base/arrays.ts"
import { digitsOf } from "../base/digits.ts"
import * as Eager from "../base/eager.ts"
import { isObject, type JsonObject, objectOrEmpty } from "../base/json.ts"
import {
  type AnySchema,
  type Codec,
  isOtherKind,
  Mismatch,
  type Side,
  type Standard,
  Unusable,
  unusable
} from "./codec.ts"
import { fromEffect } from "./effect.ts"
import { lostKey } from "./losses.ts"
import { mapElements, mapMembers } from "./members.ts"
import { mapSchema } from "./publish.ts"
import { type Blanks, repair } from "./repair.ts"
import { finderOf, type Refused, Undeclared } from "./slips.ts"
import { fromStandard } from "./standard.ts"

const loadRaw = Effect.promise(() => import("./raw.ts"))

/** The value with a number for each integer that is carried as its digits. */
const rounded = (value: unknown): unknown => {
  if (Array.isArray(value)) return mapElements(value, rounded)
  if (isObject(value)) return mapMembers(value, rounded)
  const digits = typeof value === "string" ? digitsOf(value) : undefined
  return digits === undefined ? value : Number(digits)
}

/** Raw JSON Schema of an input that is known to be valid, and is prepared when it first checks a value. */
export class Deferred implements Codec {
  readonly json: JsonObject
  readonly keepsDigits = true
  readonly #enforced: (json: JsonObject) => JsonObject
  #check: Codec["convert"] | undefined

  /** `enforced` gives the part of the schema that is checked. */
  constructor(json: JsonObject, enforced: (json: JsonObject) => JsonObject) {
    this.json = json
    this.#enforced = enforced
  }

  /** A pattern for keys is not run, so any key may match it. A part that says nothing has been cut to fit a list. */
  readonly declared = (): JsonObject =>
    mapSchema(this.json, ({ patternProperties, ...node }) => {
      const isCut = arrayOrEmpty(node.allOf).some((part) => Object.keys(objectOrEmpty(part)).length === 0)
      return patternProperties === undefined && !isCut ? node : { ...node, additionalProperties: true }
    })

  /** Gives the value as it is, with the keys that the schema does not name, and without its defaults. */
  readonly convert: Codec["convert"] = (value) =>
    this.#check === undefined
      ? Effect.flatMap(loadRaw, ({ checkOf }) => {
          this.#check ??= checkOf(this.#enforced(this.json)).check
          return this.convert(value)
        })
      : Effect.mapEager(this.#check(rounded(value)), () => value)
}

/** `hot` is false for a schema that may be used only once. */
export const compile = (schema: AnySchema, side: Side, hot = true): Effect.Effect<Codec, Unusable> => {
  if (schema instanceof Deferred) return Effect.succeed(schema)
  const attempt = (build: () => Codec): Effect.Effect<Codec, Unusable> => Effect.try({ try: build, catch: unusable })
  if (Schema.isSchema(schema)) return attempt(() => fromEffect(schema, side, hot))
  if (Predicate.hasProperty(schema, "~standard")) return attempt(() => fromStandard(schema as Standard, side))
  if (!isObject(schema)) return Effect.fail(unusable("it is not an Effect Schema, a Standard Schema or JSON Schema"))
  // `{ name: Schema.String }` would otherwise pass for a JSON Schema that allows anything.
  if (Object.values(schema).some(isOtherKind)) {
    return Effect.fail(unusable("it is a record of fields; wrap it in Schema.Struct or z.object"))
  }
  return Effect.flatMap(loadRaw, ({ fromJsonSchema }) => attempt(() => fromJsonSchema(schema, side)))
}

const anyObject: Codec = {
  json: { type: "object", properties: {} },
  convert: (value) =>
    isObject(value) ? Effect.succeed(value) : Effect.fail(new Mismatch({ path: [], expected: "Expected object" }))
}

const describesObject = ({ json }: Codec): boolean => json.type === "object"

const notAnObject = ({ json }: { readonly json: JsonObject }): Unusable =>
  new Unusable({
    message:
      "anyOf" in json || "oneOf" in json
        ? "is a union at its root, which hosts refuse; put it under a key of an object"
        : 'must describe an object, with "type": "object" at its root; put it under a key'
  })

/** The codec of named arguments. No schema means any object. */
export const compileArguments = (schema: AnySchema | undefined, hot = true): Effect.Effect<Codec, Unusable> =>
  schema === undefined
    ? Effect.succeed(anyObject)
    : Effect.filterOrFail(compile(schema, "input", hot), describesObject, notAnObject)

/** A check reports one miss, so each field whose unpublished rule refuses `""` takes a repair of its own. */
const maxRepairs = 16

const isBlankAt = (value: unknown, { path }: Mismatch): boolean =>
  path.reduce((parent, key) => (Predicate.hasProperty(parent, key) ? parent[key] : undefined), value) === ""

const decodeOnce = (codec: Codec, given: unknown, refused: Refused): Effect.Effect<unknown, Mismatch> => {
  const finder = finderOf(codec)
  if (finder === undefined) return codec.convert(given)
  const value = refused === "all" ? given : finder.withoutHostKeys(given)
  const slip = finder.find(value, refused)
  if (slip === undefined) return codec.convert(value)
  if (slip === "may lose keys") {
    const { root } = finder
    return Effect.flatMapEager(codec.convert(value), (decoded) => {
      const lost = lostKey(root, value, decoded)
      return lost === undefined ? Effect.succeed(decoded) : Effect.fail(lost)
    })
  }
  // A schema words its own refusals better, but does not list the keys that it has.
  return slip instanceof Undeclared ? Effect.fail(slip) : Effect.andThen(codec.convert(value), Effect.fail(slip))
}

/** Decodes a value with no repair, and with no undeclared key. */
export const decodeStrictly = (codec: Codec, value: unknown): Effect.Effect<unknown, Mismatch> =>
  decodeOnce(codec, value, "all")

export interface Leniency {
  readonly blanks: Blanks
  readonly refused: Refused
}

/** A host builds a form from its schema, so its keys are seldom misspelt; and a refusal ends a call that has begun its work. */
const forForms: Leniency = { blanks: "any", refused: "alike" }

/** Decodes a value; and if that fails, once more after `repair`. Clean input never pays for the mending. */
export const decodeLeniently = (
  codec: Codec,
  value: unknown,
  maxDepth: number,
  leniency: Leniency = forForms,
  repairs = 0
): Effect.Effect<unknown, Mismatch> => {
  const decoded = decodeOnce(codec, value, leniency.refused)
  if (Eager.isSuccess(decoded)) return decoded
  return Effect.catchEager(decoded, (mismatch) => {
    if (repairs === maxRepairs || (repairs > 0 && !isBlankAt(value, mismatch))) return Effect.fail(mismatch)
    // The envelope and its params are two levels.
    const mended = repair(codec.json, value, maxDepth - 2, leniency.blanks, mismatch.path, codec.keepsDigits)
    return mended === value ? Effect.fail(mismatch) : decodeLeniently(codec, mended, maxDepth, leniency, repairs + 1)
  })
}
