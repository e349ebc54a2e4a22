/** One operation of an API, in the terms of OpenAPI 3, with its references resolved. */
import type { JsonObject } from "../../base/json.ts"

export type Style =
  | "simple"
  | "label"
  | "matrix"
  | "form"
  | "spaceDelimited"
  | "pipeDelimited"
  | "tabDelimited"
  | "deepObject"

/** How a value is written, with every default filled in. */
export interface Serialization {
  readonly style: Style
  readonly explode: boolean
  /** Present if the value is written as a document of this type, and not in a style. */
  readonly contentType?: string | undefined
}

export interface Parameter extends Serialization {
  /** Its name in the request. */
  readonly name: string
  /** Its name among the tool's arguments, which differs if two parameters share a name. */
  readonly argument: string
  readonly in: "path" | "query" | "header" | "cookie"
  /** The names that an exploded object may add to the query or the cookies. Absent if its schema takes any name. */
  readonly members?: ReadonlySet<string> | undefined
}

/** One field of a form or of a multipart body. A binary one is given in base64. */
export interface Field extends Serialization {
  readonly binary: boolean
}

/** What the argument `body` is sent as. A binary body is given in base64. */
export interface Body {
  readonly kind: "json" | "form" | "multipart" | "text" | "binary"
  readonly contentType: string
  /** A field that is not named here takes the defaults. */
  readonly fields: ReadonlyMap<string, Field>
}

export interface Operation {
  /** In upper case. */
  readonly method: string
  readonly baseUrl: string
  /** Whether `baseUrl` has another origin than the one that the configured headers are for. */
  readonly isForeign: boolean
  /** Such as `/pets/{id}`. */
  readonly path: string
  readonly parameters: ReadonlyArray<Parameter>
  readonly body: Body | undefined
  /** The media types of its successful responses. */
  readonly produces: ReadonlyArray<string>
}

/** A call's checked arguments. */
export type Arguments = JsonObject

export const onlyReads = (method: string): boolean => method === "GET" || method === "HEAD" || method === "OPTIONS"

/** These say where a request goes and where it ends, so no argument sets one, whatever the document declares. */
export const isReservedHeader = (name: string): boolean =>
  /^(?:host|connection|keep-alive|upgrade|expect|te|trailer|transfer-encoding|content-(?:length|type)|cookie|proxy-.*)$/i.test(
    name
  )
