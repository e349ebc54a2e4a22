/** Changes the members of a peer's value at the least cost in memory. */
import { type JsonObject, objectOf } from "../base/json.ts"

/** What a change gives for a key that is to be left out. */
export const dropped: unique symbol = Symbol("dropped")

/** The list itself, unless an element changes. */
export const mapElements = (
  list: ReadonlyArray<unknown>,
  change: (element: unknown, index: number) => unknown
): ReadonlyArray<unknown> => {
  let copy: Array<unknown> | undefined
  for (let index = 0; index < list.length; index++) {
    const element = list[index]
    const changed = change(element, index)
    if (!Object.is(changed, element)) (copy ??= list.slice())[index] = changed
  }
  return copy ?? list
}

/** The object itself, unless a member changes. A copy is no larger than what `JSON.parse` makes, whatever its keys. */
export const mapMembers = (object: JsonObject, change: (member: unknown, key: string) => unknown): JsonObject => {
  let entries: Array<[string, unknown]> | undefined
  const keys = Object.keys(object)
  for (let index = 0; index < keys.length; index++) {
    const member = object[keys[index]!]
    const changed = change(member, keys[index]!)
    if (!Object.is(changed, member)) (entries ??= Object.entries(object))[index]![1] = changed
  }
  return entries === undefined ? object : objectOf(entries.filter(([, member]) => member !== dropped))
}
