/** The limits that an item has of its own, and the largest that a server makes room for when it starts. */
import * as Effect from "effect/Effect"
import { InvalidConfig } from "../../../Errors.ts"
import { defaults, type Limits } from "../../../Limits.ts"
import { aboveCeiling, count, frameOverheadBytes, longestFrameBytes, Raised } from "../../base/bounds.ts"
import { isObject, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { type Item, withCompanions } from "./item.ts"

const fields = ["maxInputBytes", "maxOutputBytes"] as const

/** An item's checked limits. What it leaves out is the server's. */
export type ItemLimits = Pick<Limits, (typeof fields)[number]>

/** A source has them as a field, and any other item among its options. It may not have been checked yet, so it can be anything. */
const limitsGivenTo = (item: JsonObject): unknown => item.limits ?? objectOrEmpty(item.options).limits

const fieldOf = (item: JsonObject, field: string): string =>
  `${String(item.uri ?? item.uriTemplate ?? item.name)}.limits.${field}`

const check = Effect.fnUntraced(function* (item: JsonObject, given: JsonObject, server: Limits) {
  const invalid = (field: string, problem: string): InvalidConfig =>
    new InvalidConfig({ field: fieldOf(item, field), problem })
  const unknown = Object.keys(given).find((key) => !fields.some((field) => field === key))
  if (unknown !== undefined) return yield* invalid(unknown, `is not one of ${fields.join(", ")}`)
  const limits = { maxInputBytes: 0, maxOutputBytes: 0 }
  for (const field of fields) {
    const bytes = (limits[field] = yield* count(fieldOf(item, field), given[field], server[field]))
    const ceiling = Math.max(defaults[field], server[field])
    const most = longestFrameBytes - frameOverheadBytes
    if (bytes > ceiling && !(Raised in given)) return yield* invalid(field, aboveCeiling(ceiling))
    if (bytes > most) return yield* invalid(field, `must be at most ${most}`)
  }
  // A read has no arguments, so it is no reason to take longer frames.
  const reads = item._tag === "Resource" || item._tag === "ResourceTemplate"
  return reads ? { ...limits, maxInputBytes: server.maxInputBytes } : limits
})

/** The largest limits that a server can carry: those of the items that it starts with, or what fits its own frame. */
export const largestOf = (
  items: ReadonlyArray<Item<unknown>>,
  server: Limits
): Effect.Effect<ItemLimits, InvalidConfig> =>
  Effect.gen(function* () {
    const fitting = server.maxMessageBytes - frameOverheadBytes
    const largest = { maxInputBytes: fitting, maxOutputBytes: fitting }
    for (const item of withCompanions(items).map(objectOrEmpty)) {
      if (typeof item.room === "number") largest.maxOutputBytes = Math.max(largest.maxOutputBytes, item.room)
      const given = limitsGivenTo(item)
      if (!isObject(given)) continue
      const limits = yield* check(item, given, server)
      for (const field of fields) largest[field] = Math.max(largest[field], limits[field])
    }
    return largest
  })

/** The limits of an item that is being registered, if it has any. */
export const limitsOf = (
  registered: Item<unknown>,
  { limits: server, largest }: { readonly limits: Limits; readonly largest: ItemLimits }
): Effect.Effect<ItemLimits | undefined, InvalidConfig> => {
  const item = objectOrEmpty(registered)
  const given = limitsGivenTo(item)
  if (!isObject(given)) return Effect.undefined
  return Effect.tap(check(item, given, server), (limits) => {
    const over = fields.find((field) => limits[field] > largest[field])
    if (over === undefined) return Effect.void
    const problem =
      `is above ${largest[over]}, the most that the server made room for when it started; put an item with such ` +
      `limits in the server's items, or give the server Limits.raised({ maxMessageBytes: ${limits[over] + frameOverheadBytes} })`
    return Effect.fail(new InvalidConfig({ field: fieldOf(item, over), problem }))
  })
}
