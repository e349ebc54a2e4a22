/** Makes a tool of each operation that is to be served. */
import type * as Effect from "effect/Effect"
import type { Limits } from "../../Limits.ts"
import * as Tool from "../../Tool.ts"
import { cut, encode, oneLine } from "../base/json.ts"
import { pageBytes } from "../catalog/entry.ts"
import { filterOf } from "../catalog/filter.ts"
import type { Item } from "../catalog/item.ts"
import { Deferred } from "../schema/compile.ts"
import { maxDefinitionBytes } from "./bounds.ts"
import { definitionOf } from "./definition.ts"
import { inputOf, withoutPatterns } from "./input.ts"
import { type Arguments, onlyReads, type Operation } from "./operation.ts"
import { Excess, Fault, type Located } from "./place.ts"
import { namerFor, type Route, routesOf } from "./routes.ts"
import { Schemas } from "./schemas.ts"
import { send } from "./send.ts"
import type { Settings } from "./settings.ts"

/** Room in a list entry for the names of its fields. */
const entryOverheadBytes = 64

/** Apart from `toolsOf`, so that a handler does not keep the document alive. */
const handlerOf =
  (operation: Operation, { headers, policy, leastResponseBytes = 0 }: Settings, limits: Limits) =>
  (args: Arguments): Effect.Effect<Tool.Blocks, unknown, unknown> =>
    send(operation, args, {
      headers,
      timeout: policy.timeout || undefined,
      maxBytes: Math.max(policy.limits?.maxOutputBytes || limits.maxOutputBytes, leastResponseBytes)
    })

const selector = ({ include, exclude, readOnly }: Settings): ((route: Route, name: string) => boolean) => {
  const { allows, excludes } = filterOf(include, exclude)
  return ({ id, method }, name) => {
    const names = [name, id ?? name]
    return (!readOnly || onlyReads(method)) && names.some(allows) && !names.some(excludes)
  }
}

/** `notes` are for the log. A document is refused if it has faults and nothing to serve. */
export const toolsOf = (
  root: Located,
  settings: Settings,
  limits: Limits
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
  const isSelected = selector(settings)
  let spent = 0

  const toolOf = (route: Route, name: string): Item<unknown> => {
    const { operation, input, ...shown } = definitionOf(route, root, schemas, settings)
    const bytes = encode({ name, ...shown }).bytes + entryOverheadBytes
    const fitted = inputOf(input, schemas, pageBytes(limits) - bytes)
    spent += bytes + fitted.spent
    if (spent > maxDefinitionBytes) {
      throw new Excess(`expands to over ${maxDefinitionBytes} bytes of tools; choose some with include or exclude`)
    }
    if (fitted.isShortened) notes.add(`shortens the schema of ${name} to fit a list; raise maxMessageBytes to keep it`)
    const handler = handlerOf(operation, settings, limits)
    return Tool.make(name, {
      ...settings.policy,
      ...shown,
      input: new Deferred(fitted.schema, withoutPatterns) as unknown as Arguments,
      handler
    })
  }

  for (const route of routes) {
    try {
      const name = nameOf(route)
      if (isSelected(route, name)) tools.push(toolOf(route, name))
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
