/** The URL of a call. Arguments go only into its path and query, each within its own place. */
import { isAbsent, isObject, own, quote } from "../../base/json.ts"
import type { Arguments, Operation, Parameter } from "./operation.ts"
import {
  assignment,
  documentOf,
  expand,
  isJsonType,
  pairsOf,
  percentEncode,
  refusal,
  spreads
} from "./requestStyles.ts"

/** How many times a chain of proxies is taken to decode a path. */
const decodings = 4

/** Whether a server that decodes before it routes, or drops `;parameters`, could read a step up or no step at all. */
const leavesSegment = (segment: string): boolean => {
  let text = segment
  for (let round = 0; round < decodings; round++) {
    text = text.replace(/%[0-7][\da-f]/gi, decodeURIComponent)
  }
  return /^[/\\]*$/.test(text) || /(?:^|[/\\])\.\.?[\s\0]*(?:$|[/\\;?#])/.test(text)
}

const fillSegment = (segment: string, { parameters }: Operation, args: Arguments): string => {
  let last: Parameter | undefined
  const filled = segment.replace(/\{([^{}]+)\}/g, (_, name: string) => {
    last = parameters.find((parameter) => parameter.in === "path" && parameter.name === name)
    const value = last && own(args, last.argument)
    if (last === undefined || isAbsent(value)) throw refusal(last?.argument ?? name, "is missing")
    const text = expand(name, value, last)
    if (text === "") throw refusal(last.argument, "is part of the path, and cannot be empty")
    return text
  })
  if (last !== undefined && leavesSegment(filled)) {
    throw refusal(last.argument, 'is part of the path, and cannot be empty or have "." or ".." as a segment')
  }
  return filled
}

/** Many servers read `a[b]` and `A` as the parameter `a`. */
const rootOf = (name: string): string => (/[^[\]]+/.exec(name)?.[0] ?? "").trim().toLowerCase()

/** The `name=value` of each query parameter or cookie. One that the options have `fixed` is not taken from an argument. */
export const assignmentsIn = (
  place: "query" | "cookie",
  operation: Operation,
  args: Arguments,
  fixed: ReadonlyArray<string>
): Array<string> => {
  const parameters = operation.parameters.filter((parameter) => parameter.in === place)
  const senders = new Map<string, Parameter>()
  return parameters.flatMap((parameter) => {
    const value = own(args, parameter.argument)
    if (isAbsent(value) || fixed.includes(parameter.name)) return []
    const pairs = pairsOf(parameter.name, value, parameter)
    if (spreads(value, parameter)) {
      const others = parameters.filter((other) => other !== parameter).map(({ name }) => name)
      const taken = new Set(["", ...fixed, ...(parameter.members ? [] : others)].map(rootOf))
      const stray = pairs.find(([name]) => taken.has(rootOf(name)) || parameter.members?.has(name) === false)
      if (stray !== undefined) throw refusal(parameter.argument, `cannot have the property ${quote(stray[0])}`)
    }
    for (const [name] of pairs) {
      const other = senders.get(name) ?? parameter
      if (other !== parameter)
        throw refusal(parameter.argument, `and ${quote(other.argument)} would both be sent as ${quote(name)}`)
      senders.set(name, parameter)
    }
    return pairs.map(assignment)
  })
}

/** A pair of the query in an operation's path. One with a variable that no path parameter fills is left out. */
const fillPair = (pair: string, { parameters }: Operation, args: Arguments): string => {
  const filled = pair.replace(/\{([^{}]+)\}/g, (whole, name: string) => {
    const parameter = parameters.find((each) => each.in === "path" && each.name === name)
    const value = parameter && own(args, parameter.argument)
    return parameter === undefined || isAbsent(value) ? whole : expand(name, value, parameter)
  })
  return filled.includes("{") ? "" : filled
}

/** The parameter of OpenAPI 3.2 that is the whole query: a form, or one document. */
const wholeQueryOf = ({ parameters }: Operation, args: Arguments, fixed: ReadonlyArray<string>): Array<string> => {
  const parameter = parameters.find((each) => each.in === "querystring")
  const value = parameter && own(args, parameter.argument)
  if (parameter === undefined || isAbsent(value)) return []
  const { contentType = "" } = parameter
  if (!isObject(value) || isJsonType(contentType)) return [percentEncode(documentOf(value, contentType))]
  return pairsOf("", value, { style: "form", explode: true })
    .filter(([name]) => !fixed.map(rootOf).includes(rootOf(name)))
    .map(assignment)
}

export const urlOf = (operation: Operation, args: Arguments): URL => {
  const url = new URL(operation.baseUrl)
  // Some documents tell operations apart by a query or a fragment in the path.
  const [, path = "", query = ""] = /^\/?([^?#]*)(?:\?([^#]*))?/.exec(operation.path) ?? []
  const segments = path.split("/").map((segment) => fillSegment(segment, operation, args))
  url.pathname = [url.pathname.replace(/\/$/, ""), ...segments].join("/")
  const fixed = [url.search.slice(1), ...query.split("&").map((pair) => fillPair(pair, operation, args))].filter(
    Boolean
  )
  const names = [...new URLSearchParams(fixed.join("&")).keys()]
  url.search = [
    ...fixed,
    ...assignmentsIn("query", operation, args, names),
    ...wholeQueryOf(operation, args, names)
  ].join("&")
  url.hash = ""
  return url
}
