/** Makes an item of each of an upstream's definitions. */
import * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import * as Limits from "../../Limits.ts"
import * as Prompt from "../../Prompt.ts"
import * as Resource from "../../Resource.ts"
import * as Tool from "../../Tool.ts"
import { isObject, type JsonObject } from "../base/json.ts"
import { normalize } from "../base/uri.ts"
import { isTemplate, matcherFor } from "../base/uriTemplate.ts"
import { hostHasApps } from "../call/apps.ts"
import { type Entry, listingOf } from "../catalog/entry.ts"
import type { Item } from "../catalog/item.ts"
import type { PromptEntry } from "../catalog/prompts.ts"
import type { TemplateEntry } from "../catalog/resources.ts"
import type { ToolEntry } from "../catalog/tools.ts"
import type { ListKind } from "../client/session.ts"
import { isAppOnly, isPageUri } from "../protocol/apps.ts"
import type { ForwardedResult } from "../protocol/forwarded.ts"
import { respell } from "../server/skills/uris.ts"
import { inputOf, outputSchemaFor, tidied } from "./definitions.ts"
import type { Definitions } from "./lists.ts"
import { namerFor } from "./names.ts"
import { pageBytesFor, pagesOf, Unlisted, withPages } from "./pages.ts"
import type { Settings } from "./settings.ts"

/** What the items need of their mount. */
export interface Upstream {
  readonly settings: Settings
  readonly narrow: Entry["narrow"]
  /** Forwards the current request, with these params in the place of the client's. */
  forward(names: JsonObject): Effect.Effect<ForwardedResult, unknown>
  changes(uri: string): Stream.Stream<unknown, unknown>
  /** Whether a URI that no list has is this upstream's to read. */
  claims(uri: string): boolean
}

type Matcher = (uri: string) => boolean

const keyFields = { tools: "name", prompts: "name", resources: "uri", resourceTemplates: "uriTemplate" } as const

/** The catalog takes a forwarded result from any handler, though the public types do not say so. */
const asHandled = (result: Effect.Effect<ForwardedResult, unknown>): Effect.Effect<never, unknown> =>
  result as Effect.Effect<never, unknown>

const matcherOf = (template: string): Effect.Effect<Matcher> =>
  isTemplate(template)
    ? matcherFor(template).pipe(
        Effect.map((match) => (uri: string) => match(uri) !== undefined),
        Effect.catchDefect(() => Effect.succeed(() => false))
      )
    : Effect.succeed(() => false)

export class Items {
  readonly #upstream: Upstream
  /** The options that apply to what is not a tool. */
  readonly #common: Pick<Settings["policy"], "visible" | "limits">
  readonly #pageLimits: Settings["policy"]["limits"]
  readonly #lastResort: Item<unknown>
  /** By the text of what each was made from, so that a list which is fetched again changes only what differs. */
  #made = new Map<string, Item<unknown>>()
  /** The templates that are left out. Their URIs are not to be read by any other way. */
  #withheld: ReadonlyArray<Matcher> = []

  /** `room` is the longest result that the server has made room for. */
  constructor(upstream: Upstream, room: number) {
    const { visible, limits } = upstream.settings.policy
    this.#upstream = upstream
    this.#common = { visible, limits }
    this.#pageLimits = Limits.raised({ maxOutputBytes: Math.min(room, pageBytesFor(limits)) })
    const matches: Matcher = (uri) => upstream.settings.filter.allows(uri) && upstream.claims(uri)
    this.#lastResort = this.#template(`unlisted:${crypto.randomUUID()}`, {}, matches, { lastResort: true })
  }

  /** A definition with no name or URI cannot be asked for, and is left out. */
  of(listed: Definitions, hasResources: boolean): Effect.Effect<ReadonlyArray<Item<unknown>>> {
    const { prefix, filter } = this.#upstream.settings
    // A tool that is included brings its page.
    const pages = pagesOf(listed.tools.filter(({ name }) => typeof name === "string" && filter.allows(name)))
    const definitions = withPages(listed, pages)
    return Effect.gen({ self: this }, function* () {
      const made = new Map<string, Item<unknown>>()
      const withheld: Array<Matcher> = []
      for (const kind of Object.keys(keyFields) as Array<ListKind>) {
        const keyed = definitions[kind].flatMap((definition) => {
          const key = definition[keyFields[kind]]
          return typeof key === "string" && key !== "" ? [[key, definition] as const] : []
        })
        const rename = namerFor(
          keyFields[kind] === "name" ? prefix : "",
          keyed.map(([key]) => key)
        )
        for (const [key, definition] of keyed) {
          if (filter.allows(key) || (kind === "resources" && pages.has(key) && !filter.excludes(key))) {
            const text = JSON.stringify([kind, rename(key), definition])
            made.set(text, this.#made.get(text) ?? (yield* this.#make(kind, key, rename(key), definition)))
          } else if (kind === "resourceTemplates" && filter.excludes(key)) withheld.push(yield* matcherOf(key))
        }
      }
      this.#made = made
      this.#withheld = withheld
      return hasResources ? [...made.values(), this.#lastResort] : [...made.values()]
    })
  }

  #make(kind: ListKind, key: string, served: string, given: JsonObject): Effect.Effect<Item<unknown>> {
    const definition = tidied(given)
    if (kind === "tools") return Effect.succeed(this.#tool(key, served, definition))
    if (kind === "prompts") return Effect.succeed(this.#prompt(key, served, definition))
    const named = typeof definition.name === "string" ? definition : { ...definition, name: key }
    if (kind === "resources") return Effect.succeed(this.#resource(key, named, Unlisted in given))
    return Effect.map(matcherOf(key), (matches) => this.#template(key, named, matches))
  }

  #tool(name: string, served: string, definition: JsonObject): Item<unknown> {
    const { schema, mirrors } = inputOf(definition)
    const { outputSchema } = definition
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
    const result = asHandled(this.#upstream.forward({ name }))
    const tool = Tool.make(served, { ...this.#upstream.settings.policy, strict: true, handler: () => result })
    return { ...tool, foreign, onlyIf: isAppOnly(definition._meta) ? hostHasApps : undefined }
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
      foreign: { ...foreign, upstream }
    }
  }

  #template(template: string, definition: JsonObject, matches: Matcher, more?: Partial<TemplateEntry>): Item<unknown> {
    const upstream = this.#upstream
    const isWithheld: Matcher = (uri) =>
      upstream.settings.filter.excludes(uri) || this.#withheld.some((each) => each(uri))
    const foreign: Partial<TemplateEntry> = {
      narrow: this.#upstream.narrow,
      match: (uri) =>
        matches(uri) && ![uri, normalize(uri), respell(uri) ?? uri].some(isWithheld) ? { uri } : undefined,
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
    return { ...item, foreign: { ...foreign, upstream } }
  }

  #completion(ref: JsonObject): Entry["completion"] {
    return () => Effect.map(this.#upstream.forward({ ref }), (result) => result.asCompletion())
  }
}
