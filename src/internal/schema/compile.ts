/** Turns any of the three kinds of schema into a codec. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { isObject, type JsonObject } from "../base/json.ts"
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
import { repair } from "./repair.ts"
import { fromStandard } from "./standard.ts"

/** Asked each time, since workerd allows it while a module loads and refuses it afterwards. */
const canMakeCode = (): boolean => {
  try {
    // oxlint-disable-next-line typescript/no-implied-eval
    return typeof new Function("") === "function"
  } catch {
    return false
  }
}

const loadInterpreter = Effect.promise(() => Promise.all([import("./raw.ts"), import("./interpreter/engine.ts")]))

/**
 * Raw JSON Schema of an input that is known to be valid, and is prepared when it first checks a value. It is interpreted,
 * since ajv's code nests once for each property, and overflows the stack where there are thousands.
 */
export class Deferred implements Codec {
  readonly json: JsonObject
  readonly #enforced: (json: JsonObject) => JsonObject
  #codec: Codec | undefined

  /** `enforced` gives the part of the schema that is checked. */
  constructor(json: JsonObject, enforced: (json: JsonObject) => JsonObject) {
    this.json = json
    this.#enforced = enforced
  }

  /** Gives the value whole, with the keys that the schema does not name. */
  readonly convert: Codec["convert"] = (value) =>
    this.#codec === undefined
      ? Effect.flatMap(loadInterpreter, ([{ fromJsonSchema }, { interpreted }]) => {
          this.#codec ??= fromJsonSchema(this.#enforced(this.json), "input", interpreted)
          return this.convert(value)
        })
      : Effect.mapEager(this.#codec.convert(value), () => value)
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
  return Effect.flatMap(
    Effect.promise(() =>
      Promise.all([import("./raw.ts"), canMakeCode() ? undefined : import("./interpreter/engine.ts")])
    ),
    ([{ fromJsonSchema }, interpreter]) => attempt(() => fromJsonSchema(schema, side, interpreter?.interpreted))
  )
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

/** Decodes a value; and if that fails, once more after `repair`. Clean input never pays for the mending. */
export const decodeLeniently = (
  codec: Codec,
  value: unknown,
  maxDepth: number,
  decoded: Effect.Effect<unknown, Mismatch> = codec.convert(value),
  repairs = 0
): Effect.Effect<unknown, Mismatch> =>
  Effect.catchEager(decoded, (mismatch) => {
    if (repairs === maxRepairs || (repairs > 0 && !isBlankAt(value, mismatch))) return Effect.fail(mismatch)
    // The envelope and its params are two levels.
    const mended = repair(codec.json, value, maxDepth - 2, mismatch.path)
    return mended === value ? Effect.fail(mismatch) : decodeLeniently(codec, mended, maxDepth, undefined, repairs + 1)
  })
