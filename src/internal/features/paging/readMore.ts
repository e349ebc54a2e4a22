/** The tool that gives the later pages. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Call } from "../../../Call.ts"
import { InsufficientScope, ToolError } from "../../../Errors.ts"
import type { Port } from "../../server/call/port.ts"
import { RequestPort } from "../../server/call/request.ts"
import { isListed } from "../../server/catalog/access.ts"
import type { ToolItem } from "../../server/catalog/item.ts"
import type { Texts } from "../../store/cluster.ts"
import { reject } from "../../dispatch/failure.ts"
import type { ServerCore } from "../../server/core.ts"
import { lacksScopes } from "../../server/methods/tools.ts"
import { cursorKey, encodePage, onwards, readMoreName, startWithin } from "./page.ts"
import { cursorAt, decodeRecord, holderOf, parseCursor, type TextRecord } from "./record.ts"
import { ToolResultTypeId } from "../../protocol/results.ts"

/** One answer for every cursor that gives no page, so that nobody learns of another's. */
const unknownCursor = (): ToolError =>
  new ToolError({
    message:
      "This cursor is not known, or has expired. Copy it exactly from the last page; or, if that is safe to repeat, call the tool that gave it again"
  })

/** A caller who can no longer call the tool cannot read on in its result. */
const checkAccess = Effect.fnUntraced(function* ({ catalog }: ServerCore, record: TextRecord, port: Port) {
  const { tools } = port instanceof RequestPort ? catalog.seenBy(port.context) : catalog.collections
  const tool = tools.get(record.tool)
  if (tool === undefined ? record.guarded : !(yield* isListed(tool))) {
    port.verdict = "denied"
    return yield* unknownCursor()
  }
  const scopes = tool?.options.scopes
  if (scopes !== undefined && (!(port instanceof RequestPort) || lacksScopes(scopes, port.context.sender)))
    return yield* new InsufficientScope({ scopes })
})

const readPage = Effect.fnUntraced(function* (core: ServerCore, texts: Texts, cursor: string) {
  const port = (yield* Call) as Port
  const { account, owner } = holderOf(port)
  const place = parseCursor(cursor)
  if (place === undefined) return yield* unknownCursor()
  const { id, start } = place
  const stored = yield* Effect.catch(texts.record(id, account), reject)
  const record = stored === undefined ? undefined : yield* decodeRecord(stored)
  if (record?.owner !== owner || cursorAt(id, record, start) !== cursor) return yield* unknownCursor()
  yield* checkAccess(core, record, port)

  const pageBytes = Math.min(record.pageBytes, port.maxOutputBytes)
  // This is more than a page has room for, so a character that is broken at the end of it is never sent.
  const text = yield* Effect.catch(texts.read(id, start, pageBytes, account), reject)
  if (text === "") return yield* unknownCursor()
  if (start + pageBytes >= record.bytes && encodePage({ text }).bytes <= pageBytes) return text
  const page = startWithin(text, pageBytes - encodePage({ ...onwards(id, record, record.bytes), text: "" }).bytes)
  const next = onwards(id, record, start + page.bytes)
  return { content: [page.text, next.notice], _meta: { [cursorKey]: next.cursor }, [ToolResultTypeId]: true }
})

/** Made without `Tool.make`, which imports this feature. */
export const readMore = (core: ServerCore, texts: Texts): ToolItem => ({
  _tag: "Tool",
  name: readMoreName,
  options: {
    title: "Read more",
    description: "Gives the next page of a long result. Call it with the cursor that follows the page before.",
    input: Schema.Struct({ cursor: Schema.String.annotate({ description: "The cursor, exactly as it was given" }) }),
    annotations: { readOnlyHint: true, idempotentHint: true, openWorldHint: false },
    handler: ({ cursor }) => readPage(core, texts, cursor as string)
  }
})
