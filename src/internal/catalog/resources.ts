/** Checks and compiles resources and their templates, and finds the one that a URI names. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { InvalidConfig } from "../../Errors.ts"
import type { BaseOptions, Contents, Listed, Resource, Template } from "../../Resource.ts"
import { millis } from "../bounds.ts"
import type { Completers } from "../item.ts"
import type { JsonObject } from "../json.ts"
import { describe } from "../protocol/listing.ts"
import type { Freshness } from "../protocol/messages.ts"
import type { Revision } from "../protocol/revision.ts"
import { isTemplate, matcherFor } from "../uriTemplate.ts"
import { asItemStream, type Compiled, type Entry, isVisible, listingOf } from "./entry.ts"

export interface ResourceEntry extends Entry {
  readonly mimeType: string | undefined
  readonly freshness: Freshness
  /** The variables of a URI that this entry serves. */
  readonly match: (uri: string) => JsonObject | undefined
  readonly read: (variables: JsonObject) => Effect.Effect<Contents, unknown>
  readonly changes: ((variables: JsonObject) => Stream.Stream<unknown, unknown>) | undefined
}

export interface TemplateEntry extends ResourceEntry {
  readonly list: Stream.Stream<Listed, unknown> | undefined
  readonly complete: Completers<string> | undefined
}

export const describeResource = (revision: Revision, resource: Listed): JsonObject => {
  const { uri, name, mimeType, size, annotations } = resource
  return { uri, name, ...describe(revision, resource), mimeType, size, annotations }
}

const shared = Effect.fnUntraced(function* (key: string, options: BaseOptions<never>) {
  if (typeof options.name !== "string" || options.name === "") {
    return yield* new InvalidConfig({ field: `The resource ${key}`, problem: "needs a name" })
  }
  const ttlMs = Math.ceil(yield* millis(`${options.name}.cache.ttl`, options.cache?.ttl, 0))
  const freshness: Freshness = {
    ttlMs: Math.min(ttlMs, Number.MAX_SAFE_INTEGER),
    scope: options.cache?.scope === "public" ? "public" : "private"
  }
  return { key, visible: options.visible, mimeType: options.mimeType, freshness }
})

export const resourceEntry = ({
  uri,
  options
}: Resource<unknown>): Effect.Effect<Compiled<ResourceEntry>, InvalidConfig> => {
  if (!URL.canParse(uri) || /[{}]/.test(uri)) {
    const problem = "needs an absolute URI, such as notes://today; for one with variables, use Resource.template"
    return Effect.fail(new InvalidConfig({ field: `The resource ${JSON.stringify(uri)}`, problem }))
  }
  const { changes } = options
  return Effect.map(shared(uri, options), (entry) => ({
    ...entry,
    match: () => ({}),
    read: () => options.handler(),
    changes: changes && (() => changes),
    listing: listingOf((revision) => describeResource(revision, { ...options, uri }))
  }))
}

export const templateEntry: (template: Template<unknown>) => Effect.Effect<Compiled<TemplateEntry>, InvalidConfig> =
  Effect.fnUntraced(function* ({ uriTemplate, options }: Template<unknown>) {
    if (!isTemplate(uriTemplate)) {
      const problem = "is not an RFC 6570 template, such as notes://{id}"
      return yield* new InvalidConfig({ field: `The resource template ${JSON.stringify(uriTemplate)}`, problem })
    }
    const { name, mimeType, annotations, list } = options
    if (list !== undefined && !Stream.isStream(list) && !Effect.isEffect(list)) {
      return yield* new InvalidConfig({ field: `${uriTemplate}.list`, problem: "must be an Effect or a Stream" })
    }
    return {
      ...(yield* shared(uriTemplate, options)),
      match: yield* matcherFor(uriTemplate),
      read: options.handler,
      changes: options.changes,
      list: list === undefined || Stream.isStream(list) ? list : Stream.fromArrayEffect(list),
      complete: options.complete,
      listing: listingOf((revision) => ({ uriTemplate, name, ...describe(revision, options), mimeType, annotations }))
    }
  })

export interface Found {
  readonly entry: ResourceEntry
  readonly variables: JsonObject
}

/** The visible entry for a URI: a fixed resource, or else the first template to match. */
export const findResource = (
  shelves: {
    readonly resources: ReadonlyMap<string, ResourceEntry>
    readonly templates: ReadonlyMap<string, TemplateEntry>
  },
  uri: string
): Effect.Effect<Found | undefined, unknown> =>
  Effect.gen(function* () {
    const fixed = shelves.resources.get(uri)
    for (const entry of fixed === undefined ? shelves.templates.values() : [fixed, ...shelves.templates.values()]) {
      const variables = entry.match(uri)
      if (variables !== undefined && (yield* isVisible(entry))) return { entry, variables }
    }
    return undefined
  })

export const changesOf = ({ entry, variables }: Found): Stream.Stream<unknown, unknown> | undefined => {
  const { changes } = entry
  return (
    changes &&
    asItemStream(
      entry,
      Stream.suspend(() => changes(variables))
    )
  )
}
