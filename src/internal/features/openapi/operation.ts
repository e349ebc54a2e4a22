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
  /** A `querystring` is the whole query. */
  readonly in: "path" | "query" | "querystring" | "header" | "cookie"
  /** What is sent if the call leaves it out. */
  readonly fallback?: unknown
  /** The names that an exploded object may add to the query or the cookies. Absent if its schema takes any name. */
  readonly members?: ReadonlySet<string> | undefined
}

/** Whether a field takes only files, or other values too. In one that has no type, a string is a file. */
export type Upload = "only" | "or other" | "untyped"

/** One field of a form or of a multipart body. */
export interface Field extends Serialization {
  /** Whether the document has chosen its style. */
  readonly isStyled: boolean
  readonly upload: Upload | undefined
}

/** What the argument `body` is sent as. */
export interface Body {
  /** Present if it is only for a value that holds files, or that is a list. */
  readonly onlyFor?: "files" | "a list"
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
  /** The first that suits the value is used. */
  readonly bodies: ReadonlyArray<Body>
  /** The media types of its successful responses. */
  readonly produces: ReadonlyArray<string>
  /** The headers that its responses declare. */
  readonly responseHeaders: ReadonlyArray<string>
}

/** A call's checked arguments. */
export type Arguments = JsonObject

export const onlyReads = (method: string): boolean => ["GET", "HEAD", "OPTIONS", "QUERY"].includes(method)

/** These say where a request goes and where it ends, so no argument sets one, whatever the document declares. */
export const isReservedHeader = (name: string): boolean =>
  /^(?:host|connection|keep-alive|upgrade|expect|te|trailer|transfer-encoding|content-(?:length|type)|cookie|proxy-.*)$/i.test(
    name
  )
