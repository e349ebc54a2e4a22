/** Checks the names and types of options, for plain JavaScript. Unchecked, a misspelt `visible` or `auth` fails open. */
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import * as Stream from "effect/Stream"
import { InvalidConfig } from "../../Errors.ts"
import { isObject, type JsonObject, objectOrEmpty, own, typeOf } from "./json.ts"

/** `"other"` is for an option that is checked where it is used. */
type Type =
  | "string"
  | "number"
  | "boolean"
  | "function"
  | "object"
  | "array"
  | "boolean or object"
  | "Effect"
  | "Effect or function"
  | "Stream"
  | "other"

/** The type of each option of `O`. The compiler sees to it that none is forgotten. */
export type Types<O = JsonObject> = { readonly [Name in keyof O]-?: Type }

const hasType = (value: unknown, type: Type): boolean => {
  if (type === "boolean or object") return typeof value === "boolean" || isObject(value)
  if (type === "Effect") return Effect.isEffect(value)
  if (type === "Effect or function") return Effect.isEffect(value) || typeof value === "function"
  if (type === "Stream") return Stream.isStream(value)
  return type === "other" || typeOf(value) === type
}

/** `owner` is what takes the options, if that is not the server. */
export const objectionToOptions = (options: unknown, types: Types, owner?: string): InvalidConfig | undefined => {
  if (!isObject(options))
    return new InvalidConfig({ field: owner ?? "A server", problem: "needs an object of options" })
  for (const [name, value] of Object.entries(options)) {
    const field = owner === undefined ? name : `${owner}.${name}`
    const type = own(types, name) as Type | undefined
    if (type === undefined)
      return new InvalidConfig({ field, problem: `is not one of ${Object.keys(types).join(", ")}` })
    if (value !== undefined && !hasType(value, type)) {
      return new InvalidConfig({ field, problem: `must be of type ${type}, not ${typeOf(value)}` })
    }
  }
  return undefined
}

export const checkOptions = (options: unknown, types: Types, owner?: string): Effect.Effect<void, InvalidConfig> =>
  objectionToOptions(options, types, owner) ?? Effect.void

const pairsIn = (name: string): Array<string> => {
  const padded = ` ${name.toLowerCase()} `
  return Array.from({ length: padded.length - 1 }, (_, at) => padded.slice(at, at + 2))
}

/** The name that shares most of its pairs of letters with a misspelt one. */
const nearest = (given: string, names: ReadonlyArray<string>): string | undefined => {
  const pairs = new Set(pairsIn(given))
  const likeness = (name: string): number =>
    pairsIn(name).filter((pair) => pairs.has(pair)).length / (name.length + given.length)
  return names.filter((name) => likeness(name) > 0.1).toSorted((a, b) => likeness(b) - likeness(a))[0]
}

export const warn = (message: string): Effect.Effect<void> =>
  Effect.provideService(Effect.logWarning(message), References.LogToStderr, true)

/** Warns that `given` is none of `names`. */
export const warnOfUnknown = (field: string, given: string, names: ReadonlyArray<string>): Effect.Effect<void> => {
  const near = nearest(given, names)
  const advice = near === undefined ? `; the known ones are ${names.join(", ")}` : `; did you mean ${near}?`
  return warn(`${field} is not known${advice}`)
}

/** For the options inside an option. Programs with a mistake there have always run, so it earns only a warning. */
export const warnOfOptions = (options: unknown, types: Types, owner: string): Effect.Effect<void> =>
  Effect.forEach(
    Object.entries(objectOrEmpty(options)).filter(([, value]) => value !== undefined),
    ([name, value]) => {
      const type = own(types, name) as Type | undefined
      if (type === undefined) return warnOfUnknown(`${owner}.${name}`, name, Object.keys(types))
      return hasType(value, type) ? Effect.void : warn(`${owner}.${name} must be of type ${type}, not ${typeOf(value)}`)
    },
    { discard: true }
  )

const iconTypes: Types = { src: "string", mimeType: "string", sizes: "array", theme: "string" }

export const warnOfIcons = (icons: ReadonlyArray<object> | undefined, field: string): Effect.Effect<void> =>
  Effect.forEach(icons ?? [], (icon, index) => warnOfOptions(icon, iconTypes, `${field}[${index}]`), { discard: true })
