/** The pages of an upstream's apps. */
import { defaults, type Options } from "../../../Limits.ts"
import { MiB } from "../../base/bounds.ts"
import { type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { isPageUri } from "../apps/spec.ts"
import type { Definitions } from "./lists.ts"

/** A page of 4 MiB, and a quarter more for its escapes in JSON. */
const maxPageBytes = 5 * MiB

/** The longest result of reading a page. A mount's raised `maxOutputBytes` can lift this bound, and only an unraised one lowers it. */
export const pageBytesFor = (limits: Pick<Options, "maxOutputBytes"> | undefined): number => {
  const given = limits?.maxOutputBytes || maxPageBytes
  return given > defaults.maxOutputBytes ? Math.max(given, maxPageBytes) : given
}

/** The URIs of the pages that these tools are linked to, by the present key or by the deprecated one. */
export const pagesOf = (tools: ReadonlyArray<JsonObject>): ReadonlySet<string> =>
  new Set(
    tools
      .map(({ _meta }) => objectOrEmpty(_meta))
      .map((_meta) => objectOrEmpty(_meta.ui).resourceUri ?? _meta["ui/resourceUri"])
      .filter(isPageUri)
  )

/** Marks the definition, and then the entry, of a page that its upstream does not list. Neither does the gateway. */
export const Unlisted: unique symbol = Symbol("sluice-mcp/Unlisted")

/** A server need not list its pages, and a read must still find the upstream that has one. */
export const withPages = (definitions: Definitions, pages: ReadonlySet<string>): Definitions => {
  const listed = new Set(definitions.resources.map(({ uri }) => uri))
  const unlisted = [...pages].filter((uri) => !listed.has(uri)).map((uri) => ({ uri, [Unlisted]: true }))
  return { ...definitions, resources: [...definitions.resources, ...unlisted] }
}
