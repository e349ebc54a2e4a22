/** Makes an entry of each of an upstream's definitions. */
import * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import { InvalidConfig, type SetupError } from "../../../Errors.ts"
import * as Limits from "../../../Limits.ts"
import * as Prompt from "../../../Prompt.ts"
import * as Resource from "../../../Resource.ts"
import * as Tool from "../../../Tool.ts"
import { cut, isObject, type JsonObject, objectOrEmpty, quote } from "../../base/json.ts"
import { withSuffix } from "../../base/names.ts"
import { hasDotSegment, normalize } from "../../base/uri.ts"
import { climbs, isTemplate, looseMatcherFor } from "../../base/uriTemplate.ts"
import { hostHasApps } from "../apps/host.ts"
import { type Collection, type Collections, emptyCollections } from "../../server/catalog/collection.ts"
import { duplicate } from "../../server/catalog/compile.ts"
import { type Entry, listingOf } from "../../server/catalog/entry.ts"
import type { Item } from "../../server/catalog/item.ts"
import type { PromptEntry } from "../../server/catalog/prompts.ts"
import type { TemplateEntry } from "../../server/catalog/resources.ts"
import type { Place } from "../../server/catalog/source.ts"
import type { ToolEntry } from "../../server/catalog/tools.ts"
import type { ListKind } from "../../client/session.ts"
import { isAppOnly, isPageUri } from "../apps/spec.ts"
import type { ForwardedResult } from "../../protocol/forwarded.ts"
import { mirrorsIn } from "../../protocol/headers.ts"
import { readMoreName } from "../paging/page.ts"
import { respell } from "../skills/uris.ts"
import { type OwnNames, untagged } from "./aliases.ts"
import { connectorName } from "./concerns.ts"
import { asObjectSchema, faultIn, outputSchemaFor, tidied } from "./definitions.ts"
import type { Listed } from "./exclusions.ts"
import { type Definitions, noDefinitions } from "./lists.ts"
import { pageBytesFor, pagesOf, Unlisted, withPages } from "./pages.ts"
import type { Settings } from "./settings.ts"

/** The APIs of models refuse a tool with a longer name. */
const maxNameLengths = { tools: 64, others: 128 }

/**
 * Gives the served name of each of `names`. One that has to be changed never takes the place of another: it gets a
 * suffix.
 */
const namerFor = (prefix: string, names: ReadonlyArray<string>, maxNameLength: number): ((name: string) => string) => {
  if (prefix === "") return (name) => name
  const plain = (name: string): string => prefix + name.replace(/[^\w.-]/gu, "_")
  const uses = new Map<string, number>()
  for (const name of new Set(names)) uses.set(plain(name), (uses.get(plain(name)) ?? 0) + 1)
  return (name) => {
    const served = plain(name)
    if (served.length <= maxNameLength && (served === prefix + name || uses.get(served) === 1)) return served
    return withSuffix(served, name, maxNameLength)
  }
}

/** What the items need of their mount. */
export interface Upstream {
  readonly settings: Settings
  readonly narrow: Entry["narrow"]
  readonly cursorTag: string
  /** Forwards the current request, with these params in the place of the client's. */
  forward(names: JsonObject): Effect.Effect<ForwardedResult, unknown>
  changes(uri: string): Stream.Stream<unknown, unknown>
}

/** The entries for the lists of one instance. It never changes, so instances with equal lists share one. */
export interface Shelf extends Collections, OwnNames {
  /** What made it. A mount that replaces another makes its own entries. */
  readonly maker: object
  readonly definitions: Definitions
  /** Those of them that are not as they were pinned. */
  readonly unaccepted: ReadonlySet<JsonObject>
  /** The entries that stand for those. Nobody sees them, and they keep any other from taking their names. */
  readonly placeholders: ReadonlySet<Entry>
  readonly listed: Listed
  /** By the text of what each was made from, so that a list which is fetched again changes only what differs. */
  readonly made: ReadonlyMap<string, Entry>
  /** Whether a URI is of a template that is left out, or has a dot segment in a variable. No template may then read it. */
  readonly withholds: (uri: string) => boolean
  /** Why the definitions that cannot be served are left out. */
  readonly objections: ReadonlyArray<SetupError>
}

type Matcher = (uri: string) => boolean

const keyFields = { tools: "name", prompts: "name", resources: "uri", resourceTemplates: "uriTemplate" } as const

const kinds = Object.keys(keyFields) as Array<ListKind>

const spellingsOf = (uri: string): ReadonlyArray<string> => [...new Set([uri, normalize(uri), respell(uri) ?? uri])]

/** The catalog takes a forwarded result from any handler, though the public types do not say so. */
const asHandled = (result: Effect.Effect<ForwardedResult, unknown>): Effect.Effect<never, unknown> =>
  result as Effect.Effect<never, unknown>

/** Tells the URIs of a template, or those of them whose variables pass a test. */
const matcherOf = (
  template: string,
  test = (variables: JsonObject | undefined): boolean => variables !== undefined
): Effect.Effect<Matcher> =>
  isTemplate(template)
    ? looseMatcherFor(template).pipe(
        Effect.map((match) => (uri: string) => test(match(uri))),
        Effect.catchDefect(() => Effect.succeed(() => false))
      )
    : Effect.succeed(() => false)

export class Items {
  readonly #upstream: Upstream
  /** The options that apply to what is not a tool. */
  readonly #common: Pick<Settings["policy"], "visible" | "limits" | "replay">
  readonly #pageLimits: Settings["policy"]["limits"]
  readonly #place: Place
  #order: number

  /** `room` is the longest result that the server has made room for. The entries follow `order` in lists. */
  constructor(upstream: Upstream, place: Place, room: number, order: number) {
    const { visible, limits, replay } = upstream.settings.policy
    this.#upstream = upstream
    this.#place = place
    this.#order = order
    this.#common = { visible, limits, replay }
    this.#pageLimits = Limits.raised({ maxOutputBytes: Math.min(room, pageBytesFor(limits)) })
  }

  /** The template for the URIs that are in none of the upstream's lists. */
  get lastResort(): Effect.Effect<TemplateEntry, SetupError> {
    const { allows } = this.#upstream.settings.filter
    const matches: Matcher = (uri) => !hasDotSegment(uri) && allows(uri)
    const item = this.#template(`unlisted:${crypto.randomUUID()}`, {}, matches, { lastResort: true })
    return this.#compile({ ...item, upstream: { name: this.#upstream.settings.name } }, undefined) as Effect.Effect<
      TemplateEntry,
      SetupError
    >
  }

  /** A shelf with one tool of the gateway's own, which `handler` runs. */
  connector(account: string, handler: Effect.Effect<string, unknown>): Effect.Effect<Shelf, SetupError> {
    const { name, policy } = this.#upstream.settings
    const tool = Tool.make(connectorName(account), {
      description: `Connects the user's ${account} account. The tools of ${name} are listed only after that, so call this when the user wants one of them.`,
      annotations: { destructiveHint: false, idempotentHint: true },
      visible: policy.visible,
      scopes: policy.scopes,
      replay: policy.replay,
      handler: () => handler
    })
    return Effect.gen({ self: this }, function* () {
      const shelf = yield* this.shelfOf(noDefinitions, [], new Set())
      shelf.tools.put((yield* this.#compile({ ...tool, upstream: { name } }, undefined)) as ToolEntry)
      return shelf
    })
  }

  /** It takes what it can from the `earlier` shelves. A definition with no name or URI cannot be asked for, and is left out. */
  shelfOf(
    given: Definitions,
    others: ReadonlyArray<Shelf | undefined>,
    unaccepted: ReadonlySet<JsonObject>
  ): Effect.Effect<Shelf> {
    const earlier = others.filter((shelf): shelf is Shelf => shelf?.maker === this)
    const same = earlier.find(
      (shelf) =>
        kinds.every((kind) => shelf.definitions[kind] === given[kind]) &&
        shelf.unaccepted.size === unaccepted.size &&
        [...unaccepted].every((each) => shelf.unaccepted.has(each))
    )
    if (same !== undefined) return Effect.succeed(same)
    const { prefix, filter, excludesServed } = this.#upstream.settings
    const allowsName = (name: unknown): boolean =>
      typeof name === "string" && filter.allows(name) && !excludesServed(prefix + name)
    // A tool that is included brings its page.
    const pages = pagesOf(given.tools.filter((tool) => allowsName(tool.name) && !unaccepted.has(tool)))
    const definitions = withPages(given, pages)
    return Effect.gen({ self: this }, function* () {
      const collections = emptyCollections()
      const made = new Map<string, Entry>()
      const placeholders = new Set<Entry>()
      const objections: Array<SetupError> = []
      const withheld: Array<Matcher> = []
      const ownTools = new Map<string, ToolEntry | undefined>()
      const listed = { names: [...pagesOf(given.tools)], templates: [] as Array<string> }
      for (const kind of kinds) {
        const name = kind === "resourceTemplates" ? "templates" : kind
        const isNamed = keyFields[kind] === "name"
        const keyed = definitions[kind].flatMap((definition) => {
          const key = definition[keyFields[kind]]
          return typeof key === "string" && key !== "" ? [[key, definition] as const] : []
        })
        const rename = namerFor(
          isNamed ? prefix : "",
          keyed.map(([key]) => key),
          kind === "tools" ? maxNameLengths.tools : maxNameLengths.others
        )
        const entries = new Map<string, Entry>()
        for (const [key, definition] of keyed) {
          const served = rename(key)
          const aliases = isNamed ? [prefix + key, served].filter(excludesServed) : []
          listed.names.push(key, ...aliases)
          if (kind === "tools" && !ownTools.has(key)) ownTools.set(key, undefined)
          if (name === "templates") {
            listed.templates.push(key)
            withheld.push(yield* filter.excludes(key) ? matcherOf(key) : matcherOf(key, climbs))
          }
          const isPage = kind === "resources" && pages.has(key) && !filter.excludes(key)
          if (!(filter.allows(key) || isPage) || aliases.length > 0) continue
          const isWithheld = unaccepted.has(definition)
          const text = JSON.stringify([kind, served, isWithheld ? key : definition])
          if (made.has(text)) continue
          const namesake = earlier.map((shelf) => shelf[name].get(served)).find(Boolean)
          const fresh = Effect.flatMap(
            Effect.suspend(() =>
              isWithheld ? this.#placeholder(kind, key, served) : this.#make(kind, key, served, definition, objections)
            ),
            (item) => (entries.has(served) ? Effect.fail(duplicate(item, served)) : this.#compile(item, namesake))
          )
          const known = entries.has(served) ? undefined : earlier.map((shelf) => shelf.made.get(text)).find(Boolean)
          const entry = known ?? (yield* Effect.catch(fresh, (why) => Effect.sync(() => void objections.push(why))))
          if (entry === undefined) continue
          entries.set(served, entry)
          made.set(text, entry)
          if (isWithheld) placeholders.add(entry)
          if (kind === "tools") ownTools.set(key, entry as ToolEntry)
        }
        const collection: Collection<Entry> = collections[name]
        for (const entry of [...entries.values()].sort((a, b) => a.order - b.order)) collection.put(entry)
      }
      const withholds: Matcher = (uri) =>
        withheld.length > 0 && spellingsOf(uri).some((spelling) => withheld.some((matches) => matches(spelling)))
      const hasPages = pages.size > 0
      return {
        ...collections,
        maker: this,
        definitions: given,
        unaccepted,
        placeholders,
        listed,
        made,
        withholds,
        objections,
        ownTools,
        hasPages
      }
    })
  }

  /** An entry keeps the place of its `namesake` in lists, and shares its `concurrency`. */
  #compile(item: Item<unknown>, namesake: Entry | undefined): Effect.Effect<Entry, SetupError> {
    const { catalog, services } = this.#place
    return Effect.map(catalog.compile(item), (compiled) => ({
      ...compiled,
      ...(namesake !== undefined && "gate" in namesake && { gate: namesake.gate }),
      order: namesake?.order ?? ++this.#order,
      services
    }))
  }

  #make(
    kind: ListKind,
    key: string,
    served: string,
    given: JsonObject,
    objections: Array<SetupError>
  ): Effect.Effect<Item<unknown>, SetupError> {
    const { name } = this.#upstream.settings
    const upstream = { name, annotations: given.annotations, ...(keyFields[kind] === "name" && { ownName: key }) }
    return Effect.map(this.#itemOf(kind, key, served, given, objections), (item) => ({ ...item, upstream }))
  }

  #placeholder(kind: ListKind, key: string, served: string): Effect.Effect<Item<unknown>, SetupError> {
    return Effect.map(this.#make(kind, key, served, {}, []), (item) => ({ ...item, onlyIf: Effect.succeed(false) }))
  }

  #itemOf(
    kind: ListKind,
    key: string,
    served: string,
    given: JsonObject,
    objections: Array<SetupError>
  ): Effect.Effect<Item<unknown>, SetupError> {
    const definition = tidied(given)
    if (kind === "tools") return this.#tool(key, served, definition, objections)
    if (kind === "prompts") return Effect.succeed(this.#prompt(key, served, definition))
    const named = typeof definition.name === "string" ? definition : { ...definition, name: key }
    if (kind === "resources") return Effect.succeed(this.#resource(key, named, Unlisted in given))
    return Effect.map(matcherOf(key), (matches) => this.#template(key, named, matches))
  }

  /** An `outputSchema` that cannot be used is left out alone, and named among the `objections`. */
  #tool(
    name: string,
    served: string,
    definition: JsonObject,
    objections: Array<SetupError>
  ): Effect.Effect<Item<unknown>, SetupError> {
    const objection = (part: string, problem: string): InvalidConfig =>
      new InvalidConfig({ field: `${part} ${quote(name)}`, problem: cut(problem, 256) })
    if (objectOrEmpty(definition.execution).taskSupport === "required")
      return objection("The tool", "runs only as a task, and tasks are not passed on")
    const schema = asObjectSchema(objectOrEmpty(definition.inputSchema))
    const mirrors = mirrorsIn(schema)
    if (typeof mirrors === "string") return objection("The inputSchema of", mirrors)
    const fault = faultIn(definition.outputSchema)
    if (fault !== undefined)
      objections.push(objection("The outputSchema of", `is invalid, so the tool is served without it: ${fault}`))
    const outputSchema = fault === undefined ? definition.outputSchema : undefined
    const foreign: Partial<ToolEntry> = {
      narrow: this.#upstream.narrow,
      mirrors,
      output: isObject(outputSchema) ? { json: outputSchema, convert: Effect.succeed } : undefined,
      listing: listingOf((revision) => ({
        ...definition,
        name: served,
        inputSchema: schema,
        outputSchema: outputSchemaFor(revision, outputSchema)
      }))
    }
    const upstream = this.#upstream
    const result = asHandled(upstream.forward({ name }))
    const handler = (args: JsonObject): Effect.Effect<never, unknown> =>
      name === readMoreName ? asHandled(upstream.forward({ name, ...untagged(args, upstream.cursorTag) })) : result
    const tool = Tool.make(served, { ...upstream.settings.policy, strict: true, handler })
    return Effect.succeed({ ...tool, foreign, onlyIf: isAppOnly(definition._meta) ? hostHasApps : undefined })
  }

  #prompt(name: string, served: string, definition: JsonObject): Item<unknown> {
    const foreign: Partial<PromptEntry> = {
      narrow: this.#upstream.narrow,
      listing: listingOf(() => ({ ...definition, name: served })),
      completion: this.#completion({ type: "ref/prompt", name })
    }
    const result = asHandled(this.#upstream.forward({ name }))
    return { ...Prompt.make(served, { ...this.#common, handler: () => result }), foreign }
  }

  #resource(uri: string, definition: JsonObject, isUnlisted: boolean): Item<unknown> {
    const foreign: Partial<Entry> = {
      narrow: this.#upstream.narrow,
      ...(isUnlisted && { [Unlisted]: true }),
      listing: listingOf(() => definition),
      completion: this.#completion({ type: "ref/resource", uri })
    }
    const upstream = this.#upstream
    const handler = (): Effect.Effect<never, unknown> => asHandled(upstream.forward({ uri }))
    const common = isPageUri(uri) ? { ...this.#common, limits: this.#pageLimits } : this.#common
    return {
      ...Resource.make(uri, { ...common, name: uri, handler, changes: upstream.changes(uri) }),
      foreign: { ...foreign, mount: upstream }
    }
  }

  #template(template: string, definition: JsonObject, matches: Matcher, more?: Partial<TemplateEntry>): Item<unknown> {
    const upstream = this.#upstream
    const foreign: Partial<TemplateEntry> = {
      narrow: this.#upstream.narrow,
      match: (uri) => (matches(uri) && !spellingsOf(uri).some(upstream.settings.filter.excludes) ? { uri } : undefined),
      listing: listingOf(() => definition),
      completion: this.#completion({ type: "ref/resource", uri: template }),
      ...more
    }
    const item = Resource.template(template, {
      ...this.#common,
      name: template,
      handler: ({ uri }) => asHandled(upstream.forward({ uri })),
      changes: ({ uri }) => upstream.changes(uri as string)
    })
    return { ...item, foreign: { ...foreign, mount: upstream } }
  }

  #completion(ref: JsonObject): Entry["completion"] {
    return () => Effect.map(this.#upstream.forward({ ref }), (result) => result.asCompletion())
  }
}
