/** Content blocks, as each revision can take them. */
import * as Predicate from "effect/Predicate"
import { type JsonObject, objectOrEmpty } from "../base/json.ts"
import { Mistake } from "../base/mistake.ts"
import { encodeBase64, toUtf8 } from "../base/platform.ts"
import { has, type Revision } from "./revision.ts"

export const ContentTypeId: unique symbol = Symbol.for("sluice-mcp/Content")

export const isContent = (value: unknown): boolean => Predicate.hasProperty(value, ContentTypeId)

/** The bytes of the text of a `data:` URL that is not in base64. */
const unescape = (text: string): Uint8Array =>
  Uint8Array.from(
    text
      .split(/(%[\da-f]{2})/i)
      .flatMap((part, index) => (index % 2 ? Number.parseInt(part.slice(1), 16) : [...toUtf8(part)]))
  )

/** Plain base64, from bytes or from the forms that other programs give: a `data:` URL, wrapped lines, or base64url. */
export const toBase64 = (data: Uint8Array | string): string => {
  if (typeof data !== "string") return encodeBase64(data)
  if (data.length % 4 === 0 && !/[^A-Za-z\d+/=]/.test(data)) return data
  const [header] = /^\s*data:[^,]*,/i.exec(data) ?? []
  const text = data.slice(header?.length)
  if (header !== undefined && !/;\s*base64,$/i.test(header)) return toBase64(unescape(text))
  const plain = text.replace(/%[0-7][\da-f]/gi, decodeURIComponent).replace(/\s/g, "")
  if (!/^[\w+/-]*={0,2}$/.test(plain)) return data
  return plain
    .replaceAll("-", "+")
    .replaceAll("_", "/")
    .padEnd(4 * Math.ceil(plain.length / 4), "=")
}

type Fields = Readonly<Record<string, string | undefined>>

const linkText = ({ name, uri, description }: Fields): string =>
  `${name}: ${uri}${description === undefined ? "" : `\n${description}`}`

/** A string or a `Content` in its wire form. What the revision lacks is turned into text. */
export const blockFor = (revision: Revision, content: unknown): JsonObject => {
  if (typeof content === "string") return { type: "text", text: content }
  if (!isContent(content)) {
    const mend = "To return data, give the tool an `output` schema; for { content, isError }, use Tool.result"
    throw new Mistake(`Expected a string or a block from Content. ${mend}`)
  }
  return rawBlockFor(revision, content as JsonObject)
}

/** A block that is in the wire form of some revision, in that of this one. */
export const rawBlockFor = (revision: Revision, raw: JsonObject): JsonObject => {
  const block = raw as Fields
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
