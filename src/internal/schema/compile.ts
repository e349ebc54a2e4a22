/** Turns any of the three kinds of schema into a codec. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { isObject, type JsonObject } from "../json.ts"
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

/** `hot` is false for a schema that may be used only once. */
export const compile = (schema: AnySchema, side: Side, hot = true): Effect.Effect<Codec, Unusable> => {
  const attempt = (build: () => Codec): Effect.Effect<Codec, Unusable> => Effect.try({ try: build, catch: unusable })
  if (Schema.isSchema(schema)) return attempt(() => fromEffect(schema, side, hot))
  if (Predicate.hasProperty(schema, "~standard")) return attempt(() => fromStandard(schema as Standard, side))
  if (!isObject(schema)) return Effect.fail(unusable("it is not an Effect Schema, a Standard Schema or JSON Schema"))
  // `{ name: Schema.String }` would otherwise pass for a JSON Schema that allows anything.
  if (Object.values(schema).some(isOtherKind)) {
    return Effect.fail(unusable("it is a record of fields; wrap it in Schema.Struct or z.object"))
  }
  return Effect.flatMap(
    Effect.promise(() => import("./raw.ts")),
    ({ fromJsonSchema }) => attempt(() => fromJsonSchema(schema, side))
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

/** Decodes a value; and if that fails, once more after `repair`. Clean input never pays for the mending. */
export const decodeLeniently = (codec: Codec, value: unknown, maxDepth: number): Effect.Effect<unknown, Mismatch> =>
  Effect.catchEager(codec.convert(value), (mismatch) => {
    // The envelope and its params are two levels.
    const mended = repair(codec.json, value, maxDepth - 2)
    return mended === value ? Effect.fail(mismatch) : codec.convert(mended)
  })
