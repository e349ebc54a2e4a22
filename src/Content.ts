/** Makes the content blocks of a tool's result or a prompt's messages. A plain string stands for a text block. */
import { Mistake } from "./internal/base/mistake.ts"
import { ContentTypeId, toBase64 } from "./internal/protocol/content.ts"

export type { JsonObject } from "./internal/base/json.ts"

/** Hints for the host on how to use a block or a resource. */
export interface Annotations {
  /** Who the content is meant for. */
  readonly audience?: ReadonlyArray<"user" | "assistant"> | undefined
  /** How important the content is, from 0 (optional) to 1 (essential). */
  readonly priority?: number | undefined
  /** When the content last changed, as an ISO 8601 time. */
  readonly lastModified?: string | undefined
}

/** An image that a host may show beside an item or a server. */
export interface Icon {
  readonly src: string
  readonly mimeType?: string | undefined
  readonly sizes?: ReadonlyArray<string> | undefined
  readonly theme?: "light" | "dark" | undefined
}

/** The optional fields that every block takes. */
export interface Extras {
  /** Hints for the host on how to use the block. */
  readonly annotations?: Annotations | undefined
  /** Metadata that is sent with the block. */
  readonly _meta?: Readonly<Record<string, unknown>> | undefined
}

/** A block made by this module. It is branded, so that a handler's own data is never mistaken for a block. */
export interface Content {
  readonly [ContentTypeId]: true
  readonly type: "text" | "image" | "audio" | "resource" | "resource_link"
}

/** The data of an image or a sound. */
export interface Media extends Extras {
  /**
   * Bytes, base64 text or a `data:` URL. It is sent as base64, which is a third longer than the bytes, and that length
   * counts towards `maxOutputBytes`.
   */
  readonly data: Uint8Array | string
  /** The media type, such as `image/png`. */
  readonly mimeType: string
}

const block = (type: Content["type"], fields: object, { annotations, _meta }: Extras): Content =>
  Object.assign({ [ContentTypeId]: true as const, type }, fields, { annotations, _meta })

/**
 * Makes a text block. A plain string does the same, so you need this only to add annotations or metadata.
 *
 * @example
 * ```ts
 * import { Content } from "sluice-mcp"
 *
 * const note = Content.text("Saved as a draft", { annotations: { audience: ["user"] } })
 * ```
 */
export const text = (value: string, extras: Extras = {}): Content => block("text", { text: value }, extras)

const medium = (type: "image" | "audio", media: Media): Content => {
  if (typeof media.mimeType !== "string") throw new Mistake(`Content.${type} needs a mimeType`)
  return block(type, { data: toBase64(media.data), mimeType: media.mimeType }, media)
}

/**
 * Makes an image block.
 *
 * @example
 * ```ts
 * import { readFile } from "node:fs/promises"
 * import { Content } from "sluice-mcp"
 *
 * const chart = Content.image({ data: await readFile("chart.png"), mimeType: "image/png" })
 * ```
 */
export const image = (media: Media): Content => medium("image", media)

/**
 * Makes an audio block. A client of revision 2024-11-05 gets a line of text instead.
 *
 * @example
 * ```ts
 * import { readFile } from "node:fs/promises"
 * import { Content } from "sluice-mcp"
 *
 * const greeting = Content.audio({ data: await readFile("greeting.wav"), mimeType: "audio/wav" })
 * ```
 */
export const audio = (media: Media): Content => medium("audio", media)

/**
 * Makes a block that embeds a resource's text or bytes.
 *
 * @example
 * ```ts
 * import { Content } from "sluice-mcp"
 *
 * const todo = Content.resource({ uri: "notes://todo", mimeType: "text/plain", text: "Water the plants" })
 * ```
 */
export const resource = (
  options: Extras & {
    /** The URI of the resource. */
    readonly uri: string
    /** The media type of the contents. */
    readonly mimeType?: string | undefined
  } & (
      | {
          /** The contents as text. Give either this or `blob`. */
          readonly text: string
        }
      | {
          /** The contents as bytes or base64 text. */
          readonly blob: Uint8Array | string
        }
    )
): Content => {
  const body = "text" in options ? { text: options.text } : { blob: toBase64(options.blob) }
  return block("resource", { resource: { uri: options.uri, mimeType: options.mimeType, ...body } }, options)
}

/**
 * Makes a link to a resource that the client may read. Before revision 2025-06-18, it is sent as text.
 *
 * @example
 * ```ts
 * import { Content } from "sluice-mcp"
 *
 * const report = Content.link({ uri: "reports://latest", name: "report", mimeType: "application/pdf" })
 * ```
 */
export const link = (
  options: Extras & {
    /** The URI of the resource. */
    readonly uri: string
    /** The name of the resource. */
    readonly name: string
    /** A name to show to people. */
    readonly title?: string | undefined
    /** What the resource contains. */
    readonly description?: string | undefined
    /** The media type of the resource. */
    readonly mimeType?: string | undefined
    /** The size of the resource in bytes. */
    readonly size?: number | undefined
  }
): Content => {
  const { uri, name, title, description, mimeType, size } = options
  return block("resource_link", { uri, name, title, description, mimeType, size }, options)
}
