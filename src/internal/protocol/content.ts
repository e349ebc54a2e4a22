/** Content blocks, as each revision can take them. */
import * as Predicate from "effect/Predicate"
import { type JsonObject, objectOrEmpty } from "../json.ts"
import { has, type Revision } from "./revision.ts"

export const ContentTypeId: unique symbol = Symbol.for("sluice-mcp/Content")

export const isContent = (value: unknown): boolean => Predicate.hasProperty(value, ContentTypeId)

export const toBase64 = (data: Uint8Array | string): string =>
  typeof data === "string" ? data : Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString("base64")

type Fields = Readonly<Record<string, string | undefined>>

const linkText = ({ name, uri, description }: Fields): string =>
  `${name}: ${uri}${description === undefined ? "" : `\n${description}`}`

/** A string or a `Content` in its wire form. What the revision lacks is turned into text. */
export const blockFor = (revision: Revision, content: unknown): JsonObject => {
  if (typeof content === "string") return { type: "text", text: content }
  if (!isContent(content)) {
    const mend = "To return data, give the tool an `output` schema; for { content, isError }, use Tool.result"
    throw new TypeError(`Expected a string or a block from Content. ${mend}`)
  }
  const block = content as Fields
  const asText = (text: string): JsonObject => ({ type: "text", text, annotations: block.annotations })
  if (block.type === "audio" && !has(revision, "audio")) {
    return asText(`[Audio (${block.mimeType}), which this client cannot receive]`)
  }
  return block.type === "resource_link" && !has(revision, "resourceLinks") ? asText(linkText(block)) : block
}

/** A block for the client's model, which takes no resources in any revision. A raw block is sent as it is. */
export const sampledBlockFor = (revision: Revision, content: unknown): unknown => {
  if (typeof content !== "string" && !isContent(content)) return content
  const block = blockFor(revision, content)
  if (block.type === "resource_link") return { type: "text", text: linkText(block as Fields) }
  if (block.type !== "resource") return block
  const { uri, text = "[Binary data, which the model cannot receive]" } = objectOrEmpty(block.resource) as Fields
  return { type: "text", text: `${uri}\n${text}` }
}
