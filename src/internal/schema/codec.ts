/** What every kind of schema comes down to: the JSON Schema to publish, and the check that enforces it. */
import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "effect/StandardSchema"
import { cut, type JsonObject, oneLine } from "../base/json.ts"
import { messageOf } from "../base/mistake.ts"

/** A Standard Schema that can also describe itself as JSON Schema, as those of zod and ArkType can. */
export type Standard = StandardSchemaV1 & StandardJSONSchemaV1

/** An Effect Schema, a Standard Schema or raw JSON Schema. */
export type AnySchema = Schema.Constraint | Standard | JsonObject

/** Whether a value is an Effect Schema or a Standard Schema. What `z.toJSONSchema` gives is plain JSON besides. */
export const isOtherKind = (value: unknown): boolean =>
  Schema.isSchema(value) || (Predicate.hasProperty(value, "~standard") && !("$schema" in value))

/** The value that decoding gives a handler. */
export type Decoded<S> = S extends Schema.Constraint
  ? S["Type"]
  : S extends StandardSchemaV1
    ? StandardSchemaV1.InferOutput<S>
    : JsonObject

/** The value that a handler gives for encoding. */
export type Encodable<S> = S extends Schema.Constraint
  ? S["Type"]
  : S extends StandardSchemaV1
    ? StandardSchemaV1.InferInput<S>
    : S extends undefined
      ? never
      : Schema.Json

/** What decoding needs from the application. */
export type DecodingServices<S> = S extends Schema.Constraint ? S["DecodingServices"] : never

/** What encoding needs from the application. */
export type EncodingServices<S> = S extends Schema.Constraint ? S["EncodingServices"] : never

/** An input is decoded from JSON, and an output is encoded to it. */
export type Side = "input" | "output"

export interface Codec {
  readonly json: JsonObject
  /**
   * What an input declares, in the JSON Schema that tells an object that allows other keys from one that only drops them. The
   * published one does not. An input that takes any object has none.
   */
  readonly declared?: (() => JsonObject) | undefined
  /** Whether it takes an integer that a number would round, in the form of `base/digits.ts`. */
  readonly keepsDigits?: boolean | undefined
  readonly convert: (value: unknown) => Effect.Effect<unknown, Mismatch>
}

const showPath = (path: ReadonlyArray<PropertyKey>): string =>
  path
    .map((key, at) => (typeof key === "number" ? `[${key}]` : `${at === 0 ? "" : "."}${cut(String(key), 64)}`))
    .join("")

/** Where a value first misses its schema, and what was expected there. It never holds the value. */
export class Mismatch extends Data.TaggedError("Mismatch")<{
  readonly path: ReadonlyArray<PropertyKey>
  readonly expected: string
}> {
  override get message(): string {
    const expected = cut(this.expected, 512)
    return oneLine(this.path.length === 0 ? expected : `${cut(showPath(this.path), 256)}: ${expected}`)
  }
}

/** Why a schema cannot be used. */
export class Unusable extends Data.TaggedError("Unusable")<{ readonly message: string }> {}

export const unusable = (cause: unknown): Unusable => new Unusable({ message: `cannot be used: ${messageOf(cause)}` })
