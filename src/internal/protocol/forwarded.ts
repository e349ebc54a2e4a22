/** What another server has answered, passed on as it came, but for what the client's revision lacks. */
import { isObject, type JsonObject, objectOrEmpty, toJson } from "../base/json.ts"
import { rawBlockFor } from "./content.ts"
import { type Freshness, type Result, resultOf } from "./messages.ts"
import { has, metaKeys, type Revision } from "./revision.ts"

/** A handler may return this for a call, a read or a get. No schema checks it, but the bound on results holds. */
export class ForwardedResult {
  readonly #sent: JsonObject

  /** Only a finished result can be passed on: the state or the id in any other would mean nothing to this server. */
  constructor(sent: JsonObject) {
    if ((sent.resultType ?? "complete") !== "complete") throw new Error("The other server's result is not complete")
    this.#sent = sent
  }

  /** `wrapped` says that a tool's output schema is not an object's, so that older clients know it as `{ result }`. */
  asToolResult(revision: Revision, wrapped = false): Result {
    return this.#with(toolFieldsFor(revision, this.#sent, wrapped))
  }

  asCompletion(): Result {
    return this.#with({})
  }

  asContents(): Result {
    return { ...this.#with({}), freshness: freshnessOf(this.#sent.ttlMs, this.#sent.cacheScope) }
  }

  asMessages(revision: Revision): Result {
    const { messages } = this.#sent
    return this.#with({ messages: Array.isArray(messages) ? messages.map((each) => messageFor(revision, each)) : [] })
  }

  /** What is left out is what this server writes for the client's revision, its own name among it. */
  #with(changes: JsonObject): Result {
    const _meta = { ...objectOrEmpty(this.#sent._meta), [metaKeys.server]: undefined }
    const own = { resultType: undefined, ttlMs: undefined, cacheScope: undefined }
    return resultOf({ ...this.#sent, ...changes, ...own, _meta }, this.#sent.isError === true)
  }
}

const blockFor = (revision: Revision, block: unknown): unknown =>
  isObject(block) ? rawBlockFor(revision, block) : block

const messageFor = (revision: Revision, message: unknown): unknown =>
  isObject(message) ? { ...message, content: blockFor(revision, message.content) } : message

const toolFieldsFor = (
  revision: Revision,
  { content, structuredContent: value }: JsonObject,
  wrapped: boolean
): JsonObject => {
  const blocks = Array.isArray(content) ? content.map((block) => blockFor(revision, block)) : []
  if (value === undefined || has(revision, "anyStructuredContent")) return { content: blocks }
  if (has(revision, "structuredContent")) {
    return { content: blocks, structuredContent: wrapped || !isObject(value) ? { result: value } : value }
  }
  return { content: blocks.length > 0 ? blocks : [{ type: "text", text: toJson(value) }], structuredContent: undefined }
}

const freshnessOf = (ttlMs: unknown, scope: unknown): Freshness => ({
  ttlMs: Number.isSafeInteger(ttlMs) ? Math.max(0, ttlMs as number) : 0,
  scope: scope === "public" ? "public" : "private"
})
