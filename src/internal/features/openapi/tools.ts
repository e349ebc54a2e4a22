/** Makes a tool of each operation that is to be served. */
import type * as Effect from "effect/Effect"
import type { Limits } from "../../../Limits.ts"
import * as Tool from "../../../Tool.ts"
import { cut, encode, oneLine } from "../../base/json.ts"
import type { Pool } from "../../limits/pool.ts"
import { pageBytes } from "../../server/catalog/entry.ts"
import { filterOf, isMethodPattern, unmatched, unmatchedError } from "../../server/catalog/filter.ts"
import type { Item } from "../../server/catalog/item.ts"
import { Deferred } from "../../schema/compile.ts"
import { maxDefinitionBytes } from "./bounds.ts"
import { definitionOf } from "./definition.ts"
import { inputOf, withoutPatterns } from "./input.ts"
import { type Arguments, onlyReads, type Operation } from "./operation.ts"
import { Excess, Fault, type Located } from "./place.ts"
import { methods, namerFor, type Route, routesOf } from "./routes.ts"
import { Schemas } from "./schemas.ts"
import { send } from "./send.ts"
import { destinationsIn } from "./servers.ts"
import type { Settings } from "./settings.ts"

/** Room in a list entry for the names of its fields. */
const entryOverheadBytes = 64

/** Apart from `toolsOf`, so that a handler does not keep the document alive. */
const handlerOf =
  (operation: Operation, { headers, keys, policy, leastResponseBytes = 0 }: Settings, limits: Limits, memory: Pool) =>
  (args: Arguments): Effect.Effect<Tool.Blocks, unknown, unknown> =>
    send(operation, args, {
      headers,
      keys,
      memory,
      timeout: policy.timeout || undefined,
      maxBytes: Math.max(policy.limits?.maxOutputBytes || limits.maxOutputBytes, leastResponseBytes)
    })

/** Throws if a pattern of `exclude` matches none of `routes`, or names no method that there is. */
const selector = (
  routes: ReadonlyArray<Route>,
  nameOf: (route: Route) => string,
  { include, exclude = [], excludeField, readOnly }: Settings
): ((route: Route) => boolean) => {
  const namesOf = (route: Route): Array<string> => [nameOf(route), ...(route.id === undefined ? [] : [route.id])]
  const ofMethods = exclude.filter(isMethodPattern)
  const hasMethod = (patterns: ReadonlyArray<string>, method: string): boolean =>
    filterOf(undefined, patterns).excludes(`method:${method}`)
  const slips = [
    ...(routes.length === 0 || exclude.length === 0 ? [] : unmatched(exclude, routes.flatMap(namesOf))),
    ...ofMethods.filter((pattern) => ![...methods].some((method) => hasMethod([pattern], method)))
  ]
  if (slips.length > 0) throw unmatchedError(excludeField, slips)
  const { allows, excludes } = filterOf(include, exclude)
  return (route) => {
    const names = namesOf(route)
    const isLeftOut = (readOnly && !onlyReads(route.method)) || hasMethod(ofMethods, route.method)
    return !isLeftOut && names.some(allows) && !names.some(excludes)
  }
}

/** `notes` are for the log. A document is refused if it has faults and nothing to serve. */
export const toolsOf = (
  root: Located,
  settings: Settings,
  limits: Limits,
  memory: Pool
): { readonly tools: ReadonlyArray<Item<unknown>>; readonly notes: ReadonlySet<string> } => {
  const tools: Array<Item<unknown>> = []
  const notes = new Set<string>()
  let firstFault: Fault | undefined
  const leaveOut = (what: string, fault: Fault): void => {
    firstFault ??= fault
    notes.add(`leaves out ${oneLine(cut(what, 256))}, for a fault ${fault.message}`)
  }
  const schemas = new Schemas((text) => notes.add(`has a reference to another document ${text}`))
  const routes = routesOf(root, leaveOut)
  const nameOf = namerFor(routes)
  const isSelected = selector(routes, nameOf, settings)
  const destinationOf = destinationsIn(root, routes, settings)
  let spent = 0

  const toolOf = (route: Route, name: string): Item<unknown> => {
    const { operation, input, ...shown } = definitionOf(route, destinationOf(route), schemas, settings)
    const bytes = encode({ name, ...shown }).bytes + entryOverheadBytes
    const fitted = inputOf(input, schemas, pageBytes(limits) - bytes)
    spent += bytes + fitted.spent
    if (spent > maxDefinitionBytes) {
      throw new Excess(`expands to over ${maxDefinitionBytes} bytes of tools; choose some with include or exclude`)
    }
    if (fitted.isShortened) notes.add(`shortens the schema of ${name} to fit a list; raise maxMessageBytes to keep it`)
    if (operation.isForeign) {
      const { origin } = new URL(operation.baseUrl)
      notes.add(`sends no configured header to ${oneLine(cut(origin, 256))}, which is not the API's own origin`)
    }
    const handler = handlerOf(operation, settings, limits, memory)
    return Tool.make(name, {
      ...settings.policy,
      ...shown,
      input: new Deferred(fitted.schema, withoutPatterns) as unknown as Arguments,
      handler
    })
  }

  for (const route of routes) {
    try {
      if (isSelected(route)) tools.push(toolOf(route, nameOf(route)))
    } catch (error) {
      if (!(error instanceof Fault) || error instanceof Excess) throw error
      leaveOut(`${route.method} ${route.path}`, error)
    }
  }
  if (tools.length === 0 && firstFault !== undefined) throw firstFault
  if (tools.length === 0)
    notes.add(routes.length === 0 ? "finds no operation" : "has left out every operation, as asked")
  return { tools, notes }
}
