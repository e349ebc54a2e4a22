/** What a tool's handler returns, as the result that each revision expects. */
import * as Predicate from "effect/Predicate"
import { isObject, type JsonObject, toJson } from "../base/json.ts"
import { blockFor } from "./content.ts"
import { type Result, resultOf } from "./messages.ts"
import { has, isStateless, metaKeys, type Revision } from "./revision.ts"

export const ToolResultTypeId: unique symbol = Symbol.for("sluice-mcp/Tool/Result")

export interface Parts {
  readonly content?: unknown
  readonly structuredContent?: unknown
  readonly isError?: boolean | undefined
  readonly _meta?: JsonObject | undefined
}

export const isToolResult = (value: unknown): value is Parts => Predicate.hasProperty(value, ToolResultTypeId)

/** `wrapped` says that the published output schema is not an object's. With no schema, the value decides. */
export const toolResult = (revision: Revision, parts: Parts, wrapped?: boolean): Result => {
  const { content, structuredContent: value, isError = false, _meta } = parts
  const wraps = value !== undefined && !has(revision, "anyStructuredContent") && (wrapped ?? !isObject(value))
  const structured = wraps ? { result: value } : value
  const blocks = content ?? (structured === undefined ? [] : toJson(structured))
  return resultOf(
    {
      content: [blocks].flat().map((block) => blockFor(revision, block)),
      structuredContent: has(revision, "structuredContent") ? structured : undefined,
      isError: isError || undefined,
      // The server names itself there.
      _meta: _meta && isStateless(revision) ? { ..._meta, [metaKeys.server]: undefined } : _meta
    },
    isError
  )
}
