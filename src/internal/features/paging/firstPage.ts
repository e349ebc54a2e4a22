/** Turns a long result into its first page, and keeps the text for `read_more`. */
import * as Effect from "effect/Effect"
import { encode, isObject, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { byteLength } from "../../base/platform.ts"
import type { Port } from "../../server/call/port.ts"
import { mayBeHidden } from "../../server/catalog/access.ts"
import type { ToolEntry } from "../../server/catalog/tools.ts"
import type { Texts } from "../../store/cluster.ts"
import type { Result } from "../../protocol/messages.ts"
import { newest } from "../../protocol/revision.ts"
import { sourcesIn } from "../../protocol/source.ts"
import type { Run, ServerCore } from "../../server/core.ts"
import { encodePage, type Extras, onwards, type Page, startWithin } from "./page.ts"
import { encodeRecord, holderOf, randomId, type TextRecord } from "./record.ts"

export interface PagedCall {
  readonly core: ServerCore
  readonly texts: Texts
  readonly tool: ToolEntry
  readonly port: Port
  readonly pageBytes: number
}

const notKept = "The tool did run, but the rest of its text could not be kept. To get the rest, ask for less"
const unstructured = "The tool succeeded, but its result is too long to send as structured content."

/** A block that is meant for the user alone must not become part of what the model reads. */
const isPaged = (block: unknown): block is JsonObject & { readonly text: string } => {
  if (!isObject(block) || block.type !== "text" || typeof block.text !== "string") return false
  const { audience } = objectOrEmpty(block.annotations)
  return !Array.isArray(audience) || audience.includes("assistant")
}

interface Parts {
  readonly text: string
  readonly extras: Extras
  readonly isStructured: boolean
  readonly isError: boolean
}

/** The result is read back from its JSON, which is the same whatever kind of handler gave it. Structured content stays text. */
const takeApart = ({ members, meta = "", isError }: Result): Parts & { readonly paged: ReadonlyArray<JsonObject> } => {
  const sources = sourcesIn(members)
  const structured = sources.get("structuredContent")
  const content = JSON.parse(sources.get("content")!) as Array<unknown>
  const paged = content.filter(isPaged)
  const extras: Extras = {
    block: paged.length === 1 ? { ...paged[0], text: "" } : undefined,
    blocks: content.filter((block) => !isPaged(block)),
    _meta: JSON.parse(`{${meta}}`) as JsonObject
  }
  const text = paged.length === 0 && structured !== undefined ? structured : paged.map((each) => each.text).join("\n")
  return { paged, text, extras, isStructured: structured !== undefined, isError }
}

/** Clients refuse a result that lacks the structured content which the list promises, unless it is an error. */
const promisesStructure = (tool: ToolEntry): boolean =>
  (JSON.parse(tool.listing(newest).text) as JsonObject).outputSchema !== undefined

/** Gives the result as it is if paging is not needed, or cannot make it fit. */
export const firstPage = (call: PagedCall, result: Result): Run => {
  const { paged, ...parts } = takeApart(result)
  const textFits = (): boolean =>
    encode({ content: paged, isError: result.isError || undefined }).bytes <= call.pageBytes
  const page = result.bytes <= call.port.maxOutputBytes && textFits() ? undefined : pageOf(call, parts)
  return marked(page ?? Effect.succeed(result), result.isError)
}

/** Undefined if paging cannot make it fit. */
export const firstPageOfText = (call: PagedCall, text: string): Run | undefined => {
  const page = pageOf(call, { text, extras: {}, isStructured: false, isError: false })
  return page && marked(page, false)
}

const marked = (page: Run, isError: boolean): Run => Effect.map(page, (result) => ({ ...result, isPartial: !isError }))

const pageOf = (call: PagedCall, result: Parts): Run | undefined => {
  const { texts, tool, port, pageBytes } = call
  const { text, extras, isStructured } = result

  /** Other blocks and `_meta` count against the tool's bound alone, so that a screenshot can be longer than a page. */
  const roomIn = (page: Omit<Page, "text">): number => {
    const empty = { ...page, text: "" }
    const inPage = pageBytes - encodePage(empty, { block: extras.block }).bytes
    return Math.min(inPage, port.maxOutputBytes - encodePage(empty, extras).bytes)
  }
  const fitsIn = (room: number): boolean => text.length <= room && startWithin(text, room).text.length === text.length

  const promised = promisesStructure(tool)
  const isError = result.isError || promised
  const preface = !result.isError && (promised || isStructured) ? [unstructured] : []
  const whole = { notice: preface[0], isError }
  if (fitsIn(roomIn(whole))) return Effect.succeed(encodePage({ ...whole, text }, extras))

  const id = randomId()
  const holder = holderOf(port)
  const record: TextRecord = {
    owner: holder.owner,
    tool: tool.key,
    guarded: mayBeHidden(tool) || tool.options.scopes !== undefined,
    pageBytes,
    bytes: byteLength(text),
    secret: randomId()
  }
  const endingAt = (end: number): Omit<Page, "text"> => {
    const { notice, cursor } = onwards(id, record, end)
    return { notice: [...preface, notice].join(" "), cursor, isError }
  }
  // No notice is longer than that of the last byte.
  const start = startWithin(text, roomIn(endingAt(record.bytes)))
  if (start.bytes === 0) return undefined
  const kept = texts.keep(
    { id, caller: port.caller, ...holder, record: encodeRecord(record), bytes: record.bytes },
    text
  )
  return onceKept(call, kept, { ...endingAt(start.bytes), text: start.text }, extras)
}

/** The tool has run, so its caller gets the first page even if there can be no second. */
const onceKept = ({ core, tool }: PagedCall, kept: ReturnType<Texts["keep"]>, page: Page, extras: Extras): Run =>
  Effect.match(kept, {
    onSuccess: () => encodePage(page, extras),
    onFailure: (error) => {
      core.monitor.refused(error, { subject: `the pages of ${tool.key}` })
      return encodePage({ text: page.text, notice: notKept, isError: true }, extras)
    }
  })
