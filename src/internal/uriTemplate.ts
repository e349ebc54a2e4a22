/** Matches URIs against an RFC 6570 template, and types its variables. */
import * as Effect from "effect/Effect"
import type { Simplify } from "effect/Types"
import { type JsonObject, own } from "./json.ts"

type Expressions<T> = T extends `${string}{${infer Expression}}${infer Rest}` ? Expression | Expressions<Rest> : never
type Split<T> = T extends `${infer First},${infer Rest}` ? First | Split<Rest> : T
type Needed<E> = E extends `${"?" | "&" | ";" | "#" | "/" | "."}${string}`
  ? never
  : Split<E extends `+${infer S}` ? S : E>
type Omissible<E> = E extends `${"?" | "&" | ";" | "#" | "/" | "."}${infer Specs}` ? Split<Specs> : never
type NameOf<Spec> = Spec extends `${infer Name}*` ? Name : Spec extends `${infer Name}:${string}` ? Name : Spec
type ValueOf<Spec> = Spec extends `${string}*` ? ReadonlyArray<string> : string

/** The variables of a template. One whose expression brings its own prefix, as `{?page}` does, may be absent. */
export type Variables<T extends string> = string extends T
  ? Readonly<Record<string, string | ReadonlyArray<string> | undefined>>
  : Simplify<
      { readonly [Spec in Needed<Expressions<T>> as NameOf<Spec> & string]: ValueOf<Spec> } & {
        readonly [Spec in Omissible<Expressions<T>> as NameOf<Spec> & string]?: ValueOf<Spec>
      }
    >

interface Variable {
  readonly name: string
  readonly operator: string
  readonly exploded: boolean
}

/** The variables of a URI that matches. */
type Matcher = (uri: string) => JsonObject | undefined

const expression = /\{([+#./;?&]?)([\w.]+(?:\*|:\d+)?(?:,[\w.]+(?:\*|:\d+)?)*)\}/g
/** Longer than any URI that a host or a proxy would carry. */
const maxUriLength = 8192

export const isTemplate = (template: string): boolean => !/[{}]/.test(template.replace(expression, ""))

/** The library decodes some variables and not others. With each `%` hidden from it, all are decoded once, here. */
const hidePercents = (text: string): string => text.replaceAll("%", "%25")

const readVariable = ({ operator, exploded }: Variable, found: unknown): string | ReadonlyArray<string> => {
  const reserved = operator === "+" || operator === "#"
  const pieces = [found].flat(2).map((piece) => {
    if (typeof piece !== "string") throw new URIError("Not a plain value")
    if (reserved) return decodeURIComponent(decodeURIComponent(piece))
    if ((operator === "?" || operator === "&" ? /#/ : /[/?#]/).test(piece)) throw new URIError("Spans a delimiter")
    return decodeURIComponent(piece)
  })
  return exploded ? pieces : pieces.join(",")
}

export const matcherFor = (template: string): Effect.Effect<Matcher> =>
  Effect.promise(async () => {
    const parsed = (await import("uri-templates")).default(hidePercents(template))
    const variables = [...template.matchAll(expression)].flatMap(([, operator = "", specs = ""]) =>
      specs.split(",").map((spec) => ({ name: spec.replace(/[*:].*/, ""), operator, exploded: spec.endsWith("*") }))
    )
    const inQuery = variables.filter(({ operator }) => operator === "?" || operator === "&").map(({ name }) => name)
    const fixed = [...template.matchAll(/[?&]([^{}&=]+)=/g)].map(([, name]) => name)
    // The library would let an unknown parameter through, or add it to a path variable of the same name.
    const withoutUnknownParameters = (uri: string): string =>
      uri.replace(/\?([^#]*)/, (_, query: string) => {
        const known = query.split("&").filter((pair) => [...inQuery, ...fixed].includes(pair.split("=", 1)[0]))
        return known.length === 0 ? "" : `?${known.join("&")}`
      })

    return (uri) => {
      if (uri.length > maxUriLength) return undefined
      try {
        const found = parsed.fromUri(hidePercents(inQuery.length > 0 ? withoutUnknownParameters(uri) : uri))
        if (found === undefined) return undefined
        const isMissing = ({ name, operator }: Variable): boolean =>
          operator === "" ? (own(found, name) ?? "") === "" : operator === "+" && own(found, name) === undefined
        if (variables.some(isMissing)) return undefined
        const present = variables.filter(({ name }) => Object.hasOwn(found, name))
        return Object.fromEntries(
          present.map((variable) => [variable.name, readVariable(variable, found[variable.name])])
        )
      } catch {
        // A malformed escape, such as `%zz`, matches nothing.
        return undefined
      }
    }
  })
