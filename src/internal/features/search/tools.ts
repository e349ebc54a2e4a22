/** The two tools that a server lists in the place of its own. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Call } from "../../../Call.ts"
import { ToolError } from "../../../Errors.ts"
import * as Tool from "../../../Tool.ts"
import { KiB } from "../../base/bounds.ts"
import { type JsonObject, objectOrEmpty, type Sized } from "../../base/json.ts"
import type { Port } from "../../server/call/port.ts"
import { RequestPort } from "../../server/call/request.ts"
import { isListed, mayBeHidden } from "../../server/catalog/access.ts"
import type { Entry } from "../../server/catalog/entry.ts"
import type { Item } from "../../server/catalog/item.ts"
import { newestHandshake } from "../../protocol/revision.ts"
import type { Hooks, ServerCore } from "../../server/core.ts"
import { listingFor } from "../../server/methods/lists.ts"
import { definitionsWithin } from "./definitions.ts"
import { callToolName, searchToolsName } from "./spec.ts"
import { rank } from "./rank.ts"

const maxQueryLength = 500
const defaultLimit = 5
const maxLimit = 20
/** What a search for several tools may take of a model's context. A search for one has all of `maxOutputBytes`. */
const maxSharedBytes = 64 * KiB

const belongsToApp = (tool: Entry): boolean => {
  const { text } = tool.listing(newestHandshake)
  if (!text.includes('"ui')) return false
  const meta = objectOrEmpty((JSON.parse(text) as JsonObject)._meta)
  return (meta.ui ?? meta["ui/resourceUri"]) !== undefined
}

const ofApps = new WeakMap<Entry, boolean>()

/**
 * The tools of extensions, such as `read_more`, stay in the list, since results tell the model to call them by name. So do
 * those of apps, since a host learns from the list which page to show, and which tools the model must not see.
 */
export const isSearchable = ({ extensions }: ServerCore, tool: Entry): boolean =>
  !(ofApps.get(tool) ?? ofApps.set(tool, belongsToApp(tool)).get(tool)) &&
  !extensions.some(({ items }) => items?.some(({ _tag, name }) => _tag === "Tool" && name === tool.key))

export const toolsFor = ({ catalog }: ServerCore, port: Port): Array<Entry> => [
  ...(port instanceof RequestPort ? catalog.seenBy(port.context) : catalog.collections).tools.values()
]

/** What `tools/list` would give this caller, were it not for the hook `own`. */
const offeredTo = Effect.fnUntraced(function* (core: ServerCore, port: Port, own: Hooks["listing"]) {
  const offered = new Map<Entry, () => Sized | undefined>()
  const hasOtherHooks = core.extensions.some(({ listing }) => listing !== undefined && listing !== own)
  for (const tool of toolsFor(core, port)) {
    if (!isSearchable(core, tool) || (mayBeHidden(tool) && !(yield* isListed(tool)))) continue
    const listing = (): Sized | undefined => listingFor(core, tool, port, own)
    if (!hasOtherHooks || listing() !== undefined) offered.set(tool, listing)
  }
  return offered
})

export const searchTools = (core: ServerCore, ownHook: () => Hooks["listing"]): Item<unknown> =>
  Tool.make(searchToolsName, {
    title: "Search tools",
    description:
      "Finds the tools for a task. This server has more tools than it lists, so search before you conclude that " +
      `something cannot be done. Gives the definitions of the best matches, best first; run one with ${callToolName}. ` +
      "If none fits, search again in other words.",
    input: Schema.Struct({
      query: Schema.String.annotate({
        description: "A few words for the action and what it acts on, or the exact name of a tool"
      }).check(Schema.isMaxLength(maxQueryLength)),
      limit: Schema.optionalKey(
        Schema.Int.annotate({ description: `How many tools to give (default: ${defaultLimit})` }).check(
          Schema.isBetween({ minimum: 1, maximum: maxLimit })
        )
      )
    }),
    annotations: { readOnlyHint: true, idempotentHint: true, openWorldHint: false },
    paging: false,
    handler: Effect.fnUntraced(function* ({ query, limit = defaultLimit }) {
      const port = (yield* Call) as Port
      const offered = yield* offeredTo(core, port, ownHook())
      const best = rank([...offered.keys()], query).slice(0, limit)
      const listings = best.flatMap((tool) => offered.get(tool)?.() ?? [])
      return definitionsWithin(listings, Math.min(port.maxOutputBytes, limit === 1 ? Infinity : maxSharedBytes))
    })
  })

/** A well-formed call is routed to the tool that it names, so this handler gets only the others. */
export const callTool: Item<unknown> = Tool.make(callToolName, {
  title: "Call a tool",
  description: `Runs a tool that ${searchToolsName} has found, and gives its result.`,
  input: Schema.Struct({
    name: Schema.String.annotate({ description: "The name of the tool" }),
    arguments: Schema.optionalKey(
      Schema.Record(Schema.String, Schema.Unknown).annotate({
        description: "Its arguments, as its inputSchema describes them"
      })
    )
  }),
  paging: false,
  handler: () =>
    Effect.fail(
      new ToolError({
        message: `Give ${callToolName} an object with just "name", the name of another tool, and "arguments", which holds all of that tool's arguments`
      })
    )
})
