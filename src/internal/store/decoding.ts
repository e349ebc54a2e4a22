/** Reads what other nodes have written, which may be of an earlier or a later release. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as SchemaGetter from "effect/SchemaGetter"

/** The least time between two lines in the log about one kind of thing. */
const foldMillis = 1000

/** A field that is undefined where JSON has left it out, or has null. */
export const orAbsent = <A>(schema: Schema.Codec<A, unknown>): Schema.Codec<A | undefined, unknown> =>
  Schema.optional(Schema.NullOr(schema)).pipe(
    Schema.decodeTo(Schema.UndefinedOr(Schema.toType(schema)), {
      decode: SchemaGetter.transformOptional((value) => Option.some(Option.getOrUndefined(value) ?? undefined)),
      encode: SchemaGetter.passthroughSubtype()
    })
  )

/** A struct that keeps the fields which it does not name. */
export const openStruct = <const Fields extends Schema.Struct.Fields>(
  fields: Fields
): Schema.StructWithRest<Schema.Struct<Fields>, readonly [Schema.$Record<Schema.String, Schema.Unknown>]> =>
  Schema.StructWithRest(Schema.Struct(fields), [Schema.Record(Schema.String, Schema.Unknown)])

/** Gives undefined for what does not decode. The log names it as `what`, and never quotes it, since it may hold claims. */
export const decoder = <A>(
  what: string,
  schema: Schema.ConstraintDecoder<A>
): ((input: unknown) => Effect.Effect<A | undefined>) => {
  const decode = Schema.decodeUnknownOption(schema)
  let loggedAt = Number.NEGATIVE_INFINITY
  const report = Effect.clockWith((clock) => {
    const now = clock.currentTimeMillisUnsafe()
    if (Math.abs(now - loggedAt) < foldMillis) return Effect.undefined
    loggedAt = now
    return Effect.as(Effect.logWarning(`${what} does not decode, and is treated as missing`), undefined)
  })
  return (input) => Option.match(decode(input), { onSome: Effect.succeed, onNone: () => report })
}
