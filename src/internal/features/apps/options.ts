/** The options of a page, and of a link to one. */
import * as Effect from "effect/Effect"
import { InvalidConfig } from "../../../Errors.ts"
import type { BaseOptions } from "../../../Resource.ts"
import { type JsonObject, objectOrEmpty, quote } from "../../base/json.ts"
import { checkOptions, type Types } from "../../base/options.ts"
import type { Awaitable } from "../../server/call/plainCall.ts"
import type { Visible } from "../../server/catalog/item.ts"
import { isPageUri } from "./spec.ts"

/** The origins that a page may reach, such as `https://*.example.com`. By default it reaches none. */
export interface Csp {
  /** The origins that `fetch` and WebSockets may connect to. */
  readonly connectDomains?: ReadonlyArray<string> | undefined
  /** The origins that scripts, styles, images, fonts and media may load from. */
  readonly resourceDomains?: ReadonlyArray<string> | undefined
  /** The origins that frames inside the page may load from. */
  readonly frameDomains?: ReadonlyArray<string> | undefined
  /** The origins that the page's `<base>` may name. */
  readonly baseUriDomains?: ReadonlyArray<string> | undefined
}

/** What a page asks of the browser, such as `{ camera: {} }`. A host may refuse. */
export type Permissions = {
  readonly [Name in "camera" | "microphone" | "geolocation" | "clipboardWrite"]?: Record<string, never> | undefined
}

/** The options of `App.make`. */
export interface Options<R = never, RV = never> extends Omit<
  BaseOptions<never>,
  "mimeType" | "annotations" | "limits" | "replay" | "visible"
> {
  /** A whole HTML document. An effect or a function runs once, when the page is registered. */
  readonly html: string | Effect.Effect<string, unknown, R> | (() => Awaitable<string>)
  /** The most UTF-8 bytes that `html` may have: 4 MiB by default. */
  readonly maxBytes?: number | undefined
  /** The origins that the page may reach. By default it reaches none. */
  readonly csp?: Csp | undefined
  /** The browser permissions that the page asks for. A host may refuse them. */
  readonly permissions?: Permissions | undefined
  /** An origin of its own for the page. Each host has its own rules for the value. */
  readonly domain?: string | undefined
  /** Whether the host should draw a border and a background. */
  readonly prefersBorder?: boolean | undefined
  /**
   * Decides for each request whether the caller can see the page. A hidden page is left out of lists, and reads treat
   * it as unknown.
   */
  readonly visible?: Visible<RV> | undefined
}

const types: Types<Options> = {
  name: "string",
  html: "other",
  maxBytes: "number",
  csp: "object",
  permissions: "object",
  domain: "string",
  prefersBorder: "boolean",
  title: "string",
  description: "string",
  icons: "array",
  cache: "object",
  _meta: "object",
  visible: "Effect or function"
}
const cspTypes: Types<Csp> = {
  connectDomains: "array",
  resourceDomains: "array",
  frameDomains: "array",
  baseUriDomains: "array"
}
const permissionTypes: Types<Permissions> = {
  camera: "object",
  microphone: "object",
  geolocation: "object",
  clipboardWrite: "object"
}

/** A host writes each into a header, where a space, a quote, a comma or a semicolon would begin something else. */
const isOrigin = (value: unknown): boolean => typeof value === "string" && /^[^\s;,'"]+$/.test(value)

export const checkPage: (uri: string, options: Options<unknown, unknown>) => Effect.Effect<void, InvalidConfig> =
  Effect.fnUntraced(function* (uri: string, options: Options<unknown, unknown>) {
    if (!isPageUri(uri)) {
      const problem = "takes a URI that begins with ui://, and then its options"
      return yield* new InvalidConfig({ field: typeof uri === "string" ? `The page ${quote(uri)}` : "A page", problem })
    }
    yield* checkOptions(options, types, uri)
    yield* checkOptions(options.permissions ?? {}, permissionTypes, `${uri}.permissions`)
    yield* checkOptions(options.csp ?? {}, cspTypes, `${uri}.csp`)
    for (const [name, origins = []] of Object.entries(objectOrEmpty(options.csp))) {
      if ((origins as ReadonlyArray<unknown>).every(isOrigin)) continue
      const problem = "must hold one origin in each string, such as https://example.com"
      return yield* new InvalidConfig({ field: `${uri}.csp.${name}`, problem })
    }
  })

export const checkLink = (link: JsonObject, field: string): Effect.Effect<void, InvalidConfig> =>
  Effect.andThen(checkOptions(link, { page: "object", visibility: "array" }, field), () => {
    const visibility = (link.visibility ?? ["model"]) as ReadonlyArray<unknown>
    return visibility.length > 0 && visibility.every((who) => who === "model" || who === "app")
      ? Effect.void
      : new InvalidConfig({ field: `${field}.visibility`, problem: 'must hold "model", "app" or both' })
  })
