/** One `Skill.directory` in one server. Its files are resources, and it keeps them and their digests true to the disk. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { ResourceNotFound, type SetupError } from "../../../Errors.ts"
import * as Resource from "../../../Resource.ts"
import { encode, oneLine } from "../../base/json.ts"
import { warn } from "../../base/options.ts"
import { isListed, isVisible } from "../../server/catalog/access.ts"
import type { Common, Item, Visible } from "../../server/catalog/item.ts"
import type { TemplateEntry } from "../../server/catalog/resources.ts"
import type { Place } from "../../server/catalog/source.ts"
import { directoryType } from "./spec.ts"
import { roomIn } from "./pages.ts"
import { type Listing, type Portion, type Provider, providersOf } from "./providers.ts"
import { respell } from "./uris.ts"
import { fault } from "./bounds.ts"
import { partOf } from "./contents.ts"
import type { Files } from "./files.ts"
import { type Child, digestOf, Index, scan, type Scanned, type ScanSettings, type SkillFile } from "./scan.ts"

/**
 * Gives an effect that waits for a run of `work` which begins after it does. One run is under way at a time, in the scope,
 * and serves all who were waiting. A caller who leaves stops nothing.
 */
const shared = (work: Effect.Effect<void>): Effect.Effect<Effect.Effect<void>, never, Scope.Scope> =>
  Effect.gen(function* () {
    const wanted = Latch.makeUnsafe()
    let next = Deferred.makeUnsafe<void>()
    const once = Effect.suspend(() => {
      const current = next
      next = Deferred.makeUnsafe()
      wanted.closeUnsafe()
      return Effect.ensuring(Effect.catchCause(work, Effect.logError), Deferred.succeed(current, undefined))
    })
    yield* Effect.addFinalizer(() => Deferred.succeed(next, undefined))
    yield* Effect.forkScoped(Effect.forever(Effect.andThen(wanted.await, once)))
    return Effect.suspend(() => {
      const awaited = next
      wanted.openUnsafe()
      return Deferred.await(awaited)
    })
  })

export interface FolderOptions extends Pick<Common<never>, "limits"> {
  readonly visible?: Visible<unknown> | undefined
}

const describe = ({ name, mimeType, size, frontmatter }: SkillFile): Omit<Resource.Listed, "uri"> => ({
  name: frontmatter?.name ?? name,
  description: frontmatter?.description,
  mimeType,
  size
})

const listingOf = ({ uri, name, file }: Child): Listing => ({
  ...encode({ uri, ...(file === undefined ? { name, mimeType: directoryType } : describe(file)) }),
  uri
})

export class Folder implements Provider {
  readonly isOffered = true
  readonly #place: Place
  readonly #options: FolderOptions
  readonly #settings: ScanSettings
  /** It is in no list and serves nothing. It leads other spellings of a URI to ours, and has the folder's `visible`. */
  readonly #template: Resource.Template<unknown>
  readonly #items = new WeakMap<SkillFile, Item<unknown>>()
  #index = new Index()
  #refresh: Effect.Effect<void> = Effect.void
  /** What the last scan had to say, so that the next does not say it again. */
  #remarks = new Set<string>()

  constructor(place: Place, files: Files, root: string, options: FolderOptions) {
    const { resources } = place.catalog.collections
    this.#place = place
    this.#options = options
    this.#settings = {
      files,
      root,
      maxOutputBytes: options.limits?.maxOutputBytes || place.limits.maxOutputBytes,
      maxEntryBytes: roomIn(place.limits),
      isTaken: (uri) => resources.has(uri)
    }
    const foreign: Partial<TemplateEntry> = { lastResort: true, respell: (uri) => this.#fileAt(uri)?.uri }
    const template = Resource.template(`unlisted:${crypto.randomUUID()}`, {
      name: "skills",
      visible: options.visible,
      handler: () => Effect.succeed([])
    })
    this.#template = { ...template, foreign }
  }

  open(): Effect.Effect<void, SetupError, Scope.Scope> {
    return Effect.gen({ self: this }, function* () {
      const scanned = yield* this.#scan()
      if (scanned.faults[0] !== undefined) return yield* scanned.faults[0]
      const [objection] = yield* this.#publish(scanned)
      if (objection !== undefined) return yield* objection
      if (scanned.index.skills.size === 0) return yield* fault(this.#settings.root, "has no SKILL.md in it or under it")
      this.#refresh = yield* shared(Effect.flatMap(this.#scan(), (next) => Effect.asVoid(this.#publish(next))))
      yield* providersOf(this.#place.catalog).add(this)
    })
  }

  list(): Effect.Effect<Portion | undefined, unknown> {
    return this.#current(({ skills }) =>
      Effect.map(
        Effect.filter(skills.values(), (skill) => this.#allowsSkill(skill)),
        (listings) => ({ listings })
      )
    )
  }

  get(uri: string): Effect.Effect<Listing | undefined, unknown> {
    const spelling = respell(uri)
    if (spelling === undefined) return Effect.undefined
    return this.#current(({ skills }) => {
      const skill = skills.get(spelling)
      return skill
        ? Effect.map(this.#allowsSkill(skill), (isAllowed) => (isAllowed ? skill : undefined))
        : Effect.undefined
    })
  }

  children(uri: string): Effect.Effect<Portion | undefined, unknown> {
    const spelling = respell(uri)
    if (spelling === undefined) return Effect.undefined
    return this.#current(({ folders }) => {
      const children = folders.get(spelling)
      if (children === undefined) return Effect.undefined
      const shown = Effect.filter(children, (child) => this.#allowsChild(child))
      return Effect.map(shown, (some) =>
        some.length === 0 && children.length > 0 ? undefined : { listings: some.map(listingOf) }
      )
    })
  }

  /** What `access` says of each of the files, which is what it says of their resources. Empty if the server has none. */
  #allowed(uris: () => ReadonlyArray<string>): Effect.Effect<ReadonlyArray<boolean>, unknown> {
    const { templates, resources } = this.#place.catalog.collections
    if (templates.get(this.#template.uriTemplate)?.guard === undefined) return Effect.succeed([])
    return Effect.forEach(uris(), (uri) => isListed(resources.get(uri)))
  }

  #filesIn(folder: string): ReadonlyArray<string> {
    return (this.#index.folders.get(folder) ?? []).flatMap(({ uri, file }) => (file ? [uri] : this.#filesIn(uri)))
  }

  /** A skill's entry names all of its files. */
  #allowsSkill({ uri }: Listing): Effect.Effect<boolean, unknown> {
    const allowed = this.#allowed(() => this.#filesIn(uri.slice(0, uri.lastIndexOf("/"))))
    return Effect.map(allowed, (each) => !each.includes(false))
  }

  #allowsChild({ uri, file }: Child): Effect.Effect<boolean, unknown> {
    const allowed = this.#allowed(() => (file ? [uri] : this.#filesIn(uri)))
    return Effect.map(allowed, (each) => each.length === 0 || each.includes(true))
  }

  #fileAt(uri: string): SkillFile | undefined {
    return this.#index.files.get(respell(uri) ?? "")
  }

  /** Looks at the folder as it is now, if the caller may. */
  #current<A>(look: (index: Index) => Effect.Effect<A, unknown>): Effect.Effect<A | undefined, unknown> {
    const entry = this.#place.catalog.collections.templates.get(this.#template.uriTemplate)
    return Effect.flatMap(isVisible(entry), (isShown) =>
      isShown ? Effect.flatMap(this.#refresh, () => look(this.#index)) : Effect.undefined
    )
  }

  #scan(): Effect.Effect<Scanned> {
    return Effect.promise((signal) => scan(this.#settings, this.#index, signal))
  }

  #publish({ index, faults, skipped }: Scanned): Effect.Effect<ReadonlyArray<SetupError>> {
    return Effect.gen({ self: this }, function* () {
      const items = [...index.files.values()].map((file) => this.#itemOf(file))
      const objections = yield* this.#place.replace([...items, this.#template])
      const before = this.#index.files
      this.#index = index
      for (const [uri, { digest }] of before) if (index.files.get(uri)?.digest !== digest) this.#place.updated(uri)
      const remarks = new Set([
        ...faults.map(({ message }) => `A skill is no longer served: ${message}`),
        ...skipped.map(({ message }) => `${message}, so it is not served`)
      ])
      for (const remark of remarks) if (!this.#remarks.has(remark)) yield* warn(oneLine(remark))
      this.#remarks = remarks
      return objections
    })
  }

  /** Only a file that needs the higher limits gets them. */
  #itemOf(file: SkillFile): Item<unknown> {
    const { visible, limits } = this.#options
    const item =
      this.#items.get(file) ??
      Resource.make(file.uri, {
        ...describe(file),
        visible,
        limits: file.resultBytes > this.#place.limits.maxOutputBytes ? limits : undefined,
        handler: () => this.#read(file.uri)
      })
    this.#items.set(file, item)
    return item
  }

  /** Bytes that do not match the digest are not served until the list has the digest that they do match. */
  #read(uri: string): Effect.Effect<Resource.Part, ResourceNotFound> {
    return Effect.gen({ self: this }, function* () {
      const part = (yield* this.#verified(uri)) ?? (yield* Effect.andThen(this.#refresh, this.#verified(uri)))
      return part ?? (yield* new ResourceNotFound({ uri }))
    })
  }

  #verified(uri: string): Effect.Effect<Resource.Part | undefined> {
    const { files } = this.#settings
    return Effect.promise(async () => {
      const file = this.#index.files.get(uri)
      if (file === undefined) return undefined
      const bytes = await files.read(file.path, file.size).catch(() => undefined)
      if (bytes && digestOf(files, bytes) === file.digest) return { ...partOf(uri, bytes), mimeType: file.mimeType }
      file.stamp = undefined
      return undefined
    })
  }
}
