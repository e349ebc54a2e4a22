/** Matches URIs against an RFC 6570 template, and types its variables. */
import * as Effect from "effect/Effect"
import type { Simplify } from "effect/Types"
import { canonical, type JsonObject, own } from "./json.ts"
import { hasDotSegment, maxUriLength, normalize, withLowerCaseHost } from "./uri.ts"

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

export const isTemplate = (template: string): boolean => !/[{}]/.test(template.replace(expression, ""))

/**
 * The library decodes some variables and not others, and takes a list with an `=` in it for a map. So it is shown
 * control characters, which no URI has, in place of the signs that it must leave alone.
 */
const hide = (text: string, equals: boolean): string =>
  (equals ? text.replaceAll("=", "\u0002") : text).replaceAll("%", "\u0001")
const reveal = (text: string): string => text.replaceAll("\u0002", "=").replaceAll("\u0001", "%")

const splitAt = (text: string, mark: RegExp | undefined): [string, string] => {
  const at = mark?.exec(text)?.index ?? text.length
  return [text.slice(0, at), text.slice(at)]
}

const isInQuery = ({ operator }: Variable): boolean => operator === "?" || operator === "&"

const readVariable = (variable: Variable, found: unknown): string | ReadonlyArray<string> => {
  const { operator, exploded } = variable
  const delimiters = operator === "+" || operator === "#" ? undefined : isInQuery(variable) ? /#/ : /[/?#]/
  // The library splits at every comma, even inside one element of a list.
  const pieces = [found].flat().map((piece) => {
    const text = Array.isArray(piece) ? piece.join(",") : piece
    if (typeof text !== "string" || delimiters?.test(text)) throw new URIError("Not one plain value")
    return decodeURIComponent(reveal(text))
  })
  return exploded ? pieces : pieces.join(",")
}

const library = Effect.promise(async () => (await import("uri-templates")).default)

export const variablesIn = (template: string): ReadonlyArray<Variable> =>
  [...template.matchAll(expression)].flatMap(([, operator = "", specs = ""]) =>
    specs.split(",").map((spec) => ({ name: spec.replace(/[*:].*/, ""), operator, exploded: spec.endsWith("*") }))
  )

/** Makes the template's URI from the values of its variables, or nothing if one that it needs is absent. */
export const fillerFor = (template: string): Effect.Effect<(values: JsonObject) => string | undefined> =>
  Effect.map(library, (parse) => {
    const pattern = parse(template)
    const needed = variablesIn(template).filter(({ operator }) => operator === "" || operator === "+")
    return (values) => (needed.every(({ name }) => Object.hasOwn(values, name)) ? pattern.fill(values) : undefined)
  })

/** `{/a}{/b}` means the same as `{/a,b}`, and the library reads only the second. */
const joinNeighbours = (template: string): string =>
  template.replace(/\{([./;&?])[^{}]*\}(?:\{(?:\1(?<!\?)|&)[^{}]*\})+/g, (run, operator: string) =>
    run.replaceAll(`}{${operator === "?" ? "&" : operator}`, ",")
  )

/** Matches the URIs that are spelled as the template is. */
const exactMatcher = (parse: Effect.Success<typeof library>, given: string): Matcher => {
  const template = joinNeighbours(given)
  const variables = variablesIn(template)
  // A query is matched apart from the path, since its parameters may come in any order, and with unknown ones.
  const hasQuery = variables.some(isInQuery)
  const [pathTemplate, queryTemplate] = splitAt(template, hasQuery ? /\{?\?|\{&/ : undefined)
  const hidesEquals = !pathTemplate.includes("{;")
  const pathPattern = parse(hide(pathTemplate, hidesEquals))
  const queryPattern = parse(hide(queryTemplate, false))
  const parameters = new Set([
    ...variables.filter(isInQuery).map(({ name }) => name),
    ...[...queryTemplate.matchAll(/[?&]([^{}&=]+)=/g)].map(([, name]) => name)
  ])

  const inPath = (text: string): JsonObject | undefined => {
    const hidden = hide(text, hidesEquals)
    const found = pathPattern.fromUri(hidden)
    // The library drops the values that it has no variable for, so what it found must expand to the same path.
    return found && decodeURIComponent(pathPattern.fill(found)) === hidden ? found : undefined
  }
  const inQuery = (text: string): JsonObject | undefined => {
    const withoutUnknown = text.replace(/^\?([^#]*)/, (_, query: string) => {
      const known = query.split("&").filter((pair) => parameters.has(pair.split("=", 1)[0]))
      return known.length === 0 ? "" : `?${known.join("&")}`
    })
    return queryPattern.fromUri(hide(withoutUnknown, false))
  }
  const match: Matcher = (uri) => {
    const [path, query] = splitAt(uri, hasQuery ? /[?#]/ : undefined)
    const fromPath = inPath(path)
    const fromQuery = fromPath && inQuery(query)
    if (fromQuery === undefined) return undefined
    const found = { ...fromQuery, ...fromPath }
    const isMissing = ({ name, operator }: Variable): boolean =>
      operator === "" ? (own(found, name) ?? "") === "" : operator === "+" && own(found, name) === undefined
    if (variables.some(isMissing)) return undefined
    const present = variables.filter(({ name }) => Object.hasOwn(found, name))
    return Object.fromEntries(present.map((variable) => [variable.name, readVariable(variable, found[variable.name])]))
  }

  return (uri) => {
    try {
      return uri.length > maxUriLength || /\p{Cc}/u.test(uri) ? undefined : match(uri)
    } catch {
      // A malformed escape, such as `%zz`, matches nothing.
      return undefined
    }
  }
}

const normalizeLiterals = (template: string): string => {
  const expressions = template.match(expression) ?? []
  const literals = withLowerCaseHost(normalize(template.replace(expression, "{}")))
  return literals.replaceAll("{}", () => expressions.shift()!)
}

/** Whether a variable could lead a handler out of its folder, or out of its part of an API. */
export const climbs = (variables: JsonObject | undefined): boolean =>
  variables !== undefined &&
  Object.values(variables)
    .flat()
    .some((value) => hasDotSegment(String(value)))

/** Matches whatever the variables hold. It tells which URIs to withhold, and never which to serve. */
export const looseMatcherFor = (template: string): Effect.Effect<Matcher> =>
  Effect.map(library, (parse) => exactMatcher(parse, template))

export const matcherFor = (template: string): Effect.Effect<Matcher> =>
  Effect.map(looseMatcherFor(template), (match) => (uri) => {
    const found = match(uri)
    return climbs(found) ? undefined : found
  })

/** For a URI that is equivalent to one of the template's, gives that one as the template spells it. */
export const respellerFor = (template: string): Effect.Effect<(uri: string) => string | undefined> =>
  Effect.map(library, (parse) => {
    const pattern = parse(joinNeighbours(template))
    const asWritten = exactMatcher(parse, template)
    const normalized = exactMatcher(parse, normalizeLiterals(template))
    // A variable in the place of the host keeps its case if it can.
    const read: Matcher = (usual) => normalized(usual) ?? normalized(withLowerCaseHost(usual))
    return (uri) => {
      if (/[\p{Cc}\p{Cs}]/u.test(uri)) return undefined
      const found = read(normalize(uri))
      // Resolving the dots of a variable would give the handler another value than the one that was sent.
      if (found === undefined || climbs(found) || climbs(read(normalize(uri, { keepDots: true })))) return undefined
      const respelled = pattern.fill(found)
      return canonical(asWritten(respelled)) === canonical(found) ? respelled : undefined
    }
  })

/** Fills in a template and matches the result. If that does not give the values back, it says so in words for a warning. */
export const doubtAbout = (template: string, match: Matcher): Effect.Effect<string | undefined> =>
  Effect.map(library, (parse) => {
    const names = variablesIn(template)
    const values = Object.fromEntries(
      names.map(({ name, exploded }, index) => [name, exploded ? [`${index % 10}`, "0"] : `${index % 10}`])
    )
    const uri = parse(template).fill(values)
    const found = match(uri)
    if (found !== undefined && canonical(found) === canonical(values)) return undefined
    const outcome = found === undefined ? "matches nothing" : `is read as ${JSON.stringify(found)}`
    return `cannot always be matched: ${uri}, made from ${JSON.stringify(values)}, ${outcome}. Put a fixed text between its variables`
  })
