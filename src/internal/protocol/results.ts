/** What a tool's handler returns, as the result that each revision expects. */
import * as Predicate from "effect/Predicate"
import { isObject, type JsonObject, objectOrEmpty, toJson } from "../base/json.ts"
import { branchesOf } from "../schema/branches.ts"
import { blockFor, ContentTypeId, isContent } from "./content.ts"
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

const blockTypes: ReadonlySet<unknown> = new Set(["text", "image", "audio", "resource", "resource_link"])

const isBlock = (block: unknown): block is JsonObject => isObject(block) && blockTypes.has(block.type)

/** A block in the protocol's own format, as one of `Content`. */
export const asBlock = (block: unknown): unknown =>
  isBlock(block) && !isContent(block) ? { ...block, [ContentTypeId]: true } : block

/** An object with any other field is data that happens to have `content`. */
export const resultFields: ReadonlySet<string> = new Set(["content", "structuredContent", "isError", "_meta"])

/**
 * What a tool with an output schema has returned. That is its data, unless it has the fields of a result in the protocol's own
 * format, and the schema does not declare them. Encoding would drop those, and could leave a success in the place of an error.
 */
export const partsFor = (schema: JsonObject, value: unknown): Parts => {
  const data = { structuredContent: value }
  if (!isObject(value) || !(value.isError === true || Array.isArray(value.content) || "structuredContent" in value))
    return data
  const declared = branchesOf(schema, "object", schema)
    .flat()
    .flatMap(({ properties }) => Object.keys(objectOrEmpty(properties)))
  const isUndeclared = (key: string): boolean => key in value && !declared.includes(key)
  const { content, structuredContent, _meta } = value
  const blocks = content === undefined ? undefined : [content].flat().map(asBlock)
  const isError = isUndeclared("isError") && value.isError === true
  const hasOnlyResultFields = Object.keys(value).every((key) => resultFields.has(key))
  // A schema that declares no keys keeps them all, so for it a list of blocks may well be data.
  const losesBlocks = declared.length > 0 && isUndeclared("content") && blocks?.every(isBlock) === true
  if (hasOnlyResultFields && (isError || isUndeclared("structuredContent") || losesBlocks))
    return {
      content: blocks,
      structuredContent,
      isError: value.isError === true,
      _meta: isObject(_meta) ? _meta : undefined
    }
  if (!isError || declared.length === 0) return data
  return isUndeclared("content") ? { content: blocks, isError } : { ...data, isError }
}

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
