/** Checks the names and types of options, for plain JavaScript. Unchecked, a misspelt `visible` or `auth` fails open. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import * as Stream from "effect/Stream"
import { InvalidConfig } from "../../Errors.ts"
import { isObject, type JsonObject, own, typeOf } from "./json.ts"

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
  | "function or string"
  | "Stream"
  | "other"

/** The type of each option of `O`. The compiler sees to it that none is forgotten. */
export type Types<O = JsonObject> = { readonly [Name in keyof O]-?: Type }

const hasType = (value: unknown, type: Type): boolean => {
  if (type === "boolean or object") return typeof value === "boolean" || isObject(value)
  if (type === "Effect") return Effect.isEffect(value)
  if (type === "Effect or function") return Effect.isEffect(value) || typeof value === "function"
  if (type === "function or string") return typeof value === "function" || typeof value === "string"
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

/** Words how a limit is raised. The commands that have no code of the user's have a flag for it. */
export const HowToRaise: Context.Reference<(limit: string) => string> = Context.Reference("sluice-mcp/HowToRaise", {
  defaultValue: () => (limit: string) => `Limits.raised({ ${limit} })`
})

export const warn = (message: string): Effect.Effect<void> =>
  Effect.provideService(Effect.logWarning(message), References.LogToStderr, true)

const iconTypes: Types = { src: "string", mimeType: "string", sizes: "array", theme: "string" }

export const checkIcons = (
  icons: ReadonlyArray<object> | undefined,
  field: string
): Effect.Effect<void, InvalidConfig> =>
  Effect.forEach(icons ?? [], (icon, index) => checkOptions(icon, iconTypes, `${field}[${index}]`), { discard: true })
