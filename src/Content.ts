/** The blocks that a tool's result and a prompt's messages are made of. A plain string stands for a text block. */
import { ContentTypeId, toBase64 } from "./internal/protocol/content.ts"

export type { JsonObject } from "./internal/json.ts"

/** Hints for the host on how to use a block or a resource. */
export interface Annotations {
  readonly audience?: ReadonlyArray<"user" | "assistant"> | undefined
  /** From 0, optional, to 1, essential. */
  readonly priority?: number | undefined
  /** An ISO 8601 time. */
  readonly lastModified?: string | undefined
}

/** An image that a host may show beside an item or a server. */
export interface Icon {
  readonly src: string
  readonly mimeType?: string | undefined
  readonly sizes?: ReadonlyArray<string> | undefined
  readonly theme?: "light" | "dark" | undefined
}

/** What any block may carry. */
export interface Extras {
  readonly annotations?: Annotations | undefined
  readonly _meta?: Readonly<Record<string, unknown>> | undefined
}

/** A block made by this module. The brand keeps a handler's own data from being taken for one. */
export interface Content {
  readonly [ContentTypeId]: true
  readonly type: "text" | "image" | "audio" | "resource" | "resource_link"
}

/** An image or a sound: bytes, or their base64. Base64 is a third longer, and counts towards `maxOutputBytes`. */
export interface Media extends Extras {
  readonly data: Uint8Array | string
  readonly mimeType: string
}

const block = (type: Content["type"], fields: object, { annotations, _meta }: Extras): Content =>
  Object.assign({ [ContentTypeId]: true as const, type }, fields, { annotations, _meta })

/** Text. You need this only to add annotations. */
export const text = (value: string, extras: Extras = {}): Content => block("text", { text: value }, extras)

const medium = (type: "image" | "audio", media: Media): Content => {
  if (typeof media.mimeType !== "string") throw new TypeError(`Content.${type} needs a mimeType`)
  return block(type, { data: toBase64(media.data), mimeType: media.mimeType }, media)
}

/** An image. */
export const image = (media: Media): Content => medium("image", media)

/** A sound. A client of revision 2024-11-05 gets a line of text in its place. */
export const audio = (media: Media): Content => medium("audio", media)

/** A resource, with its text or bytes embedded. */
export const resource = (
  options: Extras & { readonly uri: string; readonly mimeType?: string | undefined } & (
      | { readonly text: string }
      | { readonly blob: Uint8Array | string }
    )
): Content => {
  const body = "text" in options ? { text: options.text } : { blob: toBase64(options.blob) }
  return block("resource", { resource: { uri: options.uri, mimeType: options.mimeType, ...body } }, options)
}

/** A pointer to a resource that the client may read. Before revision 2025-06-18 it is sent as text. */
export const link = (
  options: Extras & {
    readonly uri: string
    readonly name: string
    readonly title?: string | undefined
    readonly description?: string | undefined
    readonly mimeType?: string | undefined
    readonly size?: number | undefined
  }
): Content => {
  const { uri, name, title, description, mimeType, size } = options
  return block("resource_link", { uri, name, title, description, mimeType, size }, options)
}
