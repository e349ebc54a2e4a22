/** Checks and compiles resources and their templates, and finds the one that a URI names. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { InvalidConfig } from "../../../Errors.ts"
import type { BaseOptions, Contents, Listed, Resource, Template } from "../../../Resource.ts"
import { millis } from "../../base/bounds.ts"
import type { JsonObject } from "../../base/json.ts"
import { normalize, withPlainDelimiters, withLowerCaseHost } from "../../base/uri.ts"
import { doubtAbout, isTemplate, matcherFor, respellerFor } from "../../base/uriTemplate.ts"
import type { Freshness } from "../../protocol/messages.ts"
import type { Revision } from "../../protocol/revision.ts"
import { isVisible, mayBeHidden } from "./access.ts"
import { asItemStream, type Compiled, type Decision, describe, type Entry, listingOf } from "./entry.ts"
import type { Completers } from "./item.ts"

export interface ResourceEntry extends Entry {
  readonly mimeType: string | undefined
  readonly _meta: JsonObject | undefined
  readonly freshness: Freshness
  /** The variables of a URI that this entry serves. */
  readonly match: (uri: string) => JsonObject | undefined
  readonly read: (variables: JsonObject) => Effect.Effect<Contents, unknown>
  readonly changes: ((variables: JsonObject) => Stream.Stream<unknown, unknown>) | undefined
}

export interface FixedEntry extends ResourceEntry {
  /** Its URI in normal form, and that with its host in lower case too. */
  readonly normalized: string
  readonly caseless: string
  /** The normal form with no escaped delimiters. */
  readonly plain: string
}

export interface TemplateEntry extends ResourceEntry {
  readonly respell: (uri: string) => string | undefined
  readonly list: Stream.Stream<Listed, unknown> | undefined
  readonly complete: Completers<string> | undefined
  /** Such a template is in no list, and serves only the URIs that no other entry does. */
  readonly lastResort?: true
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
  return { key, visible: options.visible, mimeType: options.mimeType, _meta: options._meta, freshness }
})

export const resourceEntry = ({
  uri,
  options,
  foreign
}: Resource<unknown>): Effect.Effect<Compiled<FixedEntry>, InvalidConfig> => {
  if (!foreign && (!URL.canParse(uri) || /[{}]/.test(uri))) {
    const problem = "needs an absolute URI, such as notes://today; for one with variables, use Resource.template"
    return Effect.fail(new InvalidConfig({ field: `The resource ${JSON.stringify(uri)}`, problem }))
  }
  const { changes } = options
  return Effect.map(shared(uri, options), (entry) => ({
    ...entry,
    normalized: normalize(uri),
    caseless: withLowerCaseHost(normalize(uri)),
    plain: withPlainDelimiters(normalize(uri)),
    match: () => ({}),
    read: () => options.handler(),
    changes: changes && (() => changes),
    listing: listingOf((revision) => describeResource(revision, { ...options, uri }))
  }))
}

const nothing = (): undefined => undefined

export const templateEntry: (template: Template<unknown>) => Effect.Effect<Compiled<TemplateEntry>, InvalidConfig> =
  Effect.fnUntraced(function* ({ uriTemplate, options, foreign }: Template<unknown>) {
    if (!foreign && !isTemplate(uriTemplate)) {
      const problem = "is not an RFC 6570 template, such as notes://{id}"
      return yield* new InvalidConfig({ field: `The resource template ${JSON.stringify(uriTemplate)}`, problem })
    }
    const { name, mimeType, annotations, list } = options
    if (list !== undefined && !Stream.isStream(list) && !Effect.isEffect(list)) {
      return yield* new InvalidConfig({
        field: `${uriTemplate}.list`,
        problem: "must be an Effect, a Stream or a function"
      })
    }
    // The other server reads the variables of a foreign template, which brings its own way to tell its URIs.
    const match = foreign ? nothing : yield* matcherFor(uriTemplate)
    const doubt = foreign ? undefined : yield* doubtAbout(uriTemplate, match)
    if (doubt !== undefined) yield* Effect.logWarning(`The resource template ${JSON.stringify(uriTemplate)} ${doubt}`)
    return {
      ...(yield* shared(uriTemplate, options)),
      match,
      respell: foreign ? nothing : yield* respellerFor(uriTemplate),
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
  readonly decision: Decision
  /** Whether `visible` or `access` had a say, so that another caller may find something else. */
  readonly isPersonal: boolean
}

interface Resources {
  readonly resources: Pick<ReadonlyMap<string, FixedEntry>, "get"> & { values(): Iterable<FixedEntry> }
  readonly templates: { values(): Iterable<TemplateEntry> }
}

const first = <A, B>(candidates: Iterable<A>, attempt: (candidate: A) => B | undefined): B | undefined => {
  for (const candidate of candidates) {
    const found = attempt(candidate)
    if (found !== undefined) return found
  }
  return undefined
}

/**
 * A URI as the resource or template that serves it spells it. This comes before middleware, which may judge a read by its
 * URI. A match of the host in another case is the last resort, since `notes://README` and `notes://readme` may differ.
 */
export const registeredSpelling = ({ resources, templates }: Resources, uri: string): string => {
  if (resources.get(uri) !== undefined) return uri
  const normalized = normalize(uri)
  const caseless = withLowerCaseHost(normalized)
  return (
    first(resources.values(), (entry) => (entry.normalized === normalized ? entry.key : undefined)) ??
    first(templates.values(), (entry) => (entry.lastResort ? undefined : entry.match(uri) && uri)) ??
    first(resources.values(), (entry) => (entry.caseless === caseless ? entry.key : undefined)) ??
    first(templates.values(), (entry) => entry.respell(uri)) ??
    uri
  )
}

/** The entries that could serve a URI in its registered spelling, in the order in which they are tried. */
export const candidatesFor = ({ resources, templates }: Resources, uri: string): Array<ResourceEntry> => {
  const fixed = resources.get(uri)
  const inOrder = [...templates.values()].sort((a, b) => Number(a.lastResort ?? 0) - Number(b.lastResort ?? 0))
  return fixed === undefined ? inOrder : [fixed, ...inOrder]
}

const strictestOf = (decisions: ReadonlyArray<Effect.Effect<Decision, unknown>>): Effect.Effect<Decision, unknown> =>
  Effect.map(
    Effect.all(decisions),
    (given) => (["deny", "confirm"] as const).find((each) => given.includes(each)) ?? "allow"
  )

/**
 * What `access` says of a URI that a template serves or lists. A rule may have `a@b` or `a%40b`, which reach the same thing, so it
 * is asked about each usual spelling, whichever the client has used.
 */
export const decisionOnUri = (template: TemplateEntry, uri: string): Effect.Effect<Decision, unknown> => {
  const { guard, lastResort, key } = template
  if (guard === undefined) return Effect.succeed("allow")
  const origin = lastResort
    ? {}
    : { template: key, variables: template.upstream === undefined ? template.match(uri) : undefined }
  const normalized = normalize(uri)
  const spellings = new Set([normalized, withPlainDelimiters(normalized), template.respell(uri) ?? normalized])
  return strictestOf([...spellings].map((spelling) => guard.onResource(spelling, origin)))
}

/** A URI may be taken for a listed one that it differs from only in its escapes or its query, so that one's item is asked too. */
export const decisionOnRead = (
  collections: Resources,
  entry: ResourceEntry,
  uri: string
): Effect.Effect<Decision, unknown> => {
  if (!("respell" in entry)) return entry.guard!.decision
  const spellings = (entry.upstream === undefined ? [uri] : [uri, uri.replace(/[?#].*/s, "")]).map((each) =>
    normalize(each)
  )
  const plain = spellings.map(withPlainDelimiters)
  const alike = [
    entry,
    ...(entry.upstream === undefined ? [] : spellings.map((each) => firstMatch(collections, each))),
    first(collections.resources.values(), (fixed) => (plain.includes(fixed.plain) ? fixed : undefined))
  ]
  const others = [...new Set(alike)].flatMap((each) =>
    each?.guard && !("lastResort" in each) ? [each.guard.decision] : []
  )
  return strictestOf([decisionOnUri(entry as TemplateEntry, uri), ...others])
}

/**
 * The entry for a URI in its registered spelling: a fixed resource, or else the first template to match. One that is not
 * visible gives way to the next. One that `access` denies does not, since the next may serve the same thing.
 */
export const findResource = (
  collections: Resources,
  uri: string,
  onHidden?: (entry: ResourceEntry) => void
): Effect.Effect<Found | undefined, unknown> =>
  Effect.gen(function* () {
    let isPersonal = false
    for (const entry of candidatesFor(collections, uri)) {
      const variables = entry.match(uri)
      if (variables === undefined) continue
      isPersonal ||= mayBeHidden(entry)
      const isShown = yield* isVisible(entry)
      const decision = isShown && entry.guard ? yield* decisionOnRead(collections, entry, uri) : "allow"
      if (isShown && decision !== "deny") return { entry, variables, decision, isPersonal }
      onHidden?.(entry)
      if (isShown) break
    }
    return undefined
  })

/** The first entry that could serve a URI, whoever asks. */
export const firstMatch = (collections: Resources, uri: string): ResourceEntry | undefined => {
  const spelling = registeredSpelling(collections, uri)
  return candidatesFor(collections, spelling).find((entry) => entry.match(spelling) !== undefined)
}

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
