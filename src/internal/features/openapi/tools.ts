/** Makes a tool of each operation that is to be served. */
import type * as Effect from "effect/Effect"
import type { Limits } from "../../../Limits.ts"
import * as Tool from "../../../Tool.ts"
import { cut, encode, oneLine } from "../../base/json.ts"
import type { Pool } from "../../limits/pool.ts"
import { bytesOf } from "../../server/catalog/collection.ts"
import { pageBytes } from "../../server/catalog/entry.ts"
import type { Item } from "../../server/catalog/item.ts"
import type { Place } from "../../server/catalog/source.ts"
import { Deferred } from "../../schema/compile.ts"
import { maxDefinitionBytes, maxListPages } from "./bounds.ts"
import { type Definition, definitionOf } from "./definition.ts"
import { inputOf, sizeOf, withoutPatterns } from "./input.ts"
import type { Arguments, Operation } from "./operation.ts"
import { Excess, Fault, type Located } from "./place.ts"
import { listShareOf, pagesOf, shareOf, type Size } from "./room.ts"
import { namerFor, prefixed, type Route, routesOf } from "./routes.ts"
import { Schemas } from "./schemas.ts"
import { selector } from "./selection.ts"
import { send } from "./send.ts"
import { destinationsIn } from "./servers.ts"
import type { Settings } from "./settings.ts"

/** Room in a list entry for the names of its fields. */
const entryOverheadBytes = 64

const advice = "choose some with include or exclude, or turn on tool search (--tool-search)"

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

/** A tool whose schema has not yet been fitted to the list. */
interface Draft extends Size {
  readonly route: Route
  readonly name: string
  readonly definition: Definition
}

/** It adds to `notes`, which are for the log. A document is refused if it has faults and nothing to serve. */
export const toolsOf = (
  root: Located,
  settings: Settings,
  { limits, catalog }: Place,
  notes: Set<string>
): ReadonlyArray<Item<unknown>> => {
  let firstFault: Fault | undefined
  const leaveOut = (what: string, fault: Fault): void => {
    firstFault ??= fault
    notes.add(`leaves out ${oneLine(cut(what, 256))}, for a fault ${fault.message}`)
  }
  const unlessFaulty = <A>({ method, path }: Route, make: () => A): Array<A> => {
    try {
      return [make()]
    } catch (error) {
      if (!(error instanceof Fault) || error instanceof Excess) throw error
      leaveOut(`${method} ${path}`, error)
      return []
    }
  }
  const schemas = new Schemas((text) => notes.add(`has a reference to another document ${text}`))
  const routes = routesOf(root, leaveOut)
  const nameOf = namerFor(routes)
  const destinationOf = destinationsIn(root, routes, settings)
  const page = pageBytes(limits)
  let spent = 0

  const draftOf = (route: Route): Draft => {
    const [name, definition] = [
      prefixed(settings.prefix, nameOf(route)),
      definitionOf(route, destinationOf(route), schemas, settings)
    ]
    const { operation, input, ...shown } = definition
    const fixed = encode({ name, ...shown }).bytes + entryOverheadBytes
    const { own, whole } = sizeOf(input, schemas, page)
    if ((spent += fixed + own) > maxDefinitionBytes) {
      throw new Excess(`expands to over ${maxDefinitionBytes} bytes of tools; choose some with include or exclude`)
    }
    if (operation.isForeign) {
      const { origin } = new URL(operation.baseUrl)
      notes.add(`sends no configured header to ${oneLine(cut(origin, 256))}, which is not the API's own origin`)
    }
    return { route, name, definition, fixed, wanted: whole }
  }
  const drafts = routes
    .filter(selector(routes, nameOf, settings))
    .flatMap((route) => unlessFaulty(route, () => draftOf(route)))

  const lengths = [...catalog.collections.tools.values()].map(bytesOf)
  const share = settings.isListed
    ? listShareOf(drafts, page, catalog.collections.tools.bytes)
    : Math.min(page, shareOf(drafts, maxDefinitionBytes))
  const shortened: Array<string> = []
  const toolOf = ({ route, name, fixed, definition: { operation, input, ...shown } }: Draft): Item<unknown> => {
    const isMergePatch = /merge-patch\+json/i.test(operation.bodies.at(-1)?.contentType ?? "")
    const { schema, bytes, isShortened } = inputOf(input, schemas, share - fixed, isMergePatch)
    lengths.push(fixed + bytes)
    if (isShortened) shortened.push(name)
    const tool = Tool.make(name, {
      ...settings.policy,
      ...shown,
      input: new Deferred(schema, withoutPatterns) as unknown as Arguments,
      handler: handlerOf(operation, settings, limits, catalog.settings.memory)
    })
    return { ...tool, upstream: { name: settings.name ?? new URL(operation.baseUrl).host, ownName: nameOf(route) } }
  }
  const tools = drafts.flatMap((draft) => unlessFaulty(draft.route, () => toolOf(draft)))

  if (settings.isListed && pagesOf(lengths, page) > maxListPages)
    throw new Excess(`has more operations than a client would list; ${advice}`)
  if (shortened.length > 0) {
    const names =
      cut(shortened.slice(0, 3).join(", "), 256) + (shortened.length > 3 ? ` and ${shortened.length - 3} more` : "")
    notes.add(
      `shortens the schema of ${names} to fit a list; ${share < page ? advice : "raise maxMessageBytes to keep it"}`
    )
  }
  if (tools.length === 0 && firstFault !== undefined) throw firstFault
  if (tools.length === 0)
    notes.add(routes.length === 0 ? "finds no operation" : "has left out every operation, as asked")
  return tools
}
