/** Content blocks, as each revision can take them. */
import * as Predicate from "effect/Predicate"
import type { JsonObject } from "../json.ts"
import { has, type Revision } from "./revision.ts"

export const ContentTypeId: unique symbol = Symbol.for("sluice-mcp/Content")

export const isContent = (value: unknown): boolean => Predicate.hasProperty(value, ContentTypeId)

export const toBase64 = (data: Uint8Array | string): string =>
  typeof data === "string" ? data : Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString("base64")

/** A string or a `Content` in its wire form. What the revision lacks is turned into text. */
export const blockFor = (revision: Revision, content: unknown): JsonObject => {
  if (typeof content === "string") return { type: "text", text: content }
  if (!isContent(content)) {
    throw new TypeError("Expected a string or a block from Content. To return data, give the tool an `output` schema.")
  }
  const block = content as Readonly<Record<string, string | undefined>>
  const asText = (text: string): JsonObject => ({ type: "text", text, annotations: block.annotations })
  if (block.type === "audio" && !has(revision, "audio")) {
    return asText(`[Audio (${block.mimeType}), which this client cannot receive]`)
  }
  if (block.type === "resource_link" && !has(revision, "resourceLinks")) {
    return asText(`${block.name}: ${block.uri}${block.description === undefined ? "" : `\n${block.description}`}`)
  }
  return block
}
