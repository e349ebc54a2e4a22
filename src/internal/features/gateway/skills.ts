/** The skills of one upstream. They are asked for with each request, since no notification says that a digest has changed. */
import * as Effect from "effect/Effect"
import { codes, InsufficientScope } from "../../../Errors.ts"
import { ForwardedError } from "../../base/errors.ts"
import { encode, isObject, type JsonObject } from "../../base/json.ts"
import { byteLength } from "../../base/platform.ts"
import type { Viewer } from "../../server/catalog/collection.ts"
import { asListed, isVisible } from "../../server/catalog/access.ts"
import type { Entry } from "../../server/catalog/entry.ts"
import { decisionOnUri, findResource, registeredSpelling } from "../../server/catalog/resources.ts"
import { directoryType, extensionId } from "../skills/spec.ts"
import { maxInnerCursorBytes, roomIn } from "../skills/pages.ts"
import type { Listing, Portion, Provider } from "../skills/providers.ts"
import { respell } from "../skills/uris.ts"
import type { UpstreamLog } from "./log.ts"
import type { Mounted, Mounts } from "./mounts.ts"
import { keysFor } from "./named.ts"

/** How long one upstream can hold a slot, or hold up the list of them all. */
const answerMillis = 10_000

interface Skilled extends Mounted {
  /** The current request. */
  readonly viewer: Effect.Effect<Viewer>
  /** Forwards the current request, with these params in the place of the client's. */
  relay(names: JsonObject): Effect.Effect<JsonObject, unknown>
}

type Named = JsonObject & { readonly uri: string }

const hasUri = (value: unknown): value is Named => isObject(value) && typeof value.uri === "string"
const namedIn = (list: unknown): ReadonlyArray<Named> => (Array.isArray(list) ? list.filter(hasUri) : [])
const parentOf = (uri: string): string => uri.slice(0, uri.lastIndexOf("/"))

const isMissing = (error: unknown): boolean => error instanceof ForwardedError && error.code === codes.InvalidParams

export class UpstreamSkills implements Provider {
  readonly #mount: Skilled
  readonly #mounts: Mounts
  readonly #log: UpstreamLog

  constructor(mount: Skilled, mounts: Mounts, log: UpstreamLog) {
    this.#mount = mount
    this.#mounts = mounts
    this.#log = log
  }

  get isOffered(): boolean {
    return extensionId in this.#mount.extensions
  }

  /** An upstream that fails costs the list only its own skills. */
  list(cursor: string | undefined): Effect.Effect<Portion | undefined, unknown> {
    return Effect.gen({ self: this }, function* () {
      if (!(yield* this.#isShown())) return undefined
      const reply = yield* Effect.result(Effect.timeout(this.#mount.relay({ cursor }), answerMillis))
      if (reply._tag === "Success") return yield* this.#portion(reply.success.skills, reply.success.nextCursor)
      if (!(reply.failure instanceof InsufficientScope))
        this.#log.said(() => `did not list its skills: ${(reply.failure as Error).message || "no answer came"}`)
      return undefined
    })
  }

  get(uri: string): Effect.Effect<Listing | undefined, unknown> {
    return Effect.gen({ self: this }, function* () {
      if (!this.#mount.settings.filter.allows(uri)) return undefined
      const reply = yield* this.#ask(uri, { uri })
      return (yield* this.#portion([reply?.skill])).listings[0]
    })
  }

  children(uri: string, cursor: string | undefined): Effect.Effect<Portion | undefined, unknown> {
    return Effect.gen({ self: this }, function* () {
      if (this.#mount.extensions[extensionId]?.directoryRead !== true || !this.#allowsDirectory(uri)) return undefined
      if (!(yield* this.#mayList(uri))) return undefined
      const reply = yield* this.#ask(uri, { uri, cursor })
      return reply && (yield* this.#portion(reply.resources, reply.nextCursor))
    })
  }

  #isOwn(entry: Entry | undefined): boolean {
    return entry !== undefined && "mount" in entry && entry.mount === this.#mount
  }

  /** Each of a mount's entries has the mount's `visible`. */
  #isShown(): Effect.Effect<boolean, unknown> {
    return isVisible(this.#mount.lastResort)
  }

  /** To `access`, a directory is a resource. */
  #mayList(directory: string): Effect.Effect<boolean, unknown> {
    const { lastResort } = this.#mount
    if (lastResort === undefined) return Effect.succeed(false)
    return Effect.map(asListed(directory, decisionOnUri(lastResort, directory)), (decision) => decision !== "deny")
  }

  /** A pattern such as `skill://drafts/*` is meant for that directory too. */
  #allowsDirectory(uri: string): boolean {
    const { allows, excludes } = this.#mount.settings.filter
    const spellings = [uri, respell(uri) ?? uri].flatMap((each) => [each, `${each}/`])
    return spellings.some(allows) && !spellings.some(excludes)
  }

  /** A URI may hold a secret, so it is never tried on an upstream that may not be the one that it came from. */
  #mayHave(viewer: Viewer, uri: string): boolean {
    if (keysFor(viewer.sender, uri).some((key) => this.#mount.named.get(key) !== undefined)) return true
    const inside = `${uri}/`
    for (const entry of this.#mounts.seenBy(viewer).resources.values()) {
      if (entry.key === uri) return this.#isOwn(entry)
      if (entry.key.startsWith(inside) && this.#isOwn(entry)) return true
    }
    return [...this.#mounts.all].every((mount) => mount === this.#mount || !(extensionId in mount.extensions))
  }

  #ask(uri: string, names: JsonObject): Effect.Effect<JsonObject | undefined, unknown> {
    return Effect.gen({ self: this }, function* () {
      if (!this.#mayHave(yield* this.#mount.viewer, uri) || !(yield* this.#isShown())) return undefined
      return yield* Effect.catchIf(
        Effect.timeout(this.#mount.relay(names), answerMillis),
        isMissing,
        () => Effect.undefined
      )
    })
  }

  /** A digest is passed on only if a read of its file would reach this upstream, and not a filter or another server. */
  #serves(described: Named): Effect.Effect<boolean, unknown> {
    return Effect.gen({ self: this }, function* () {
      const viewer = yield* this.#mount.viewer
      const mention = (uri: string): void => this.#mount.named.add(viewer.sender, uri, "mention")
      if (described.mimeType === directoryType) {
        mention(described.uri)
        return this.#allowsDirectory(described.uri) && (yield* this.#mayList(described.uri))
      }
      for (const uri of new Set([described, ...namedIn(described.resources)].map((each) => each.uri))) {
        // The upstream need not have these in its list of resources.
        if (!this.#isOwn(this.#mounts.seenBy(viewer).resources.get(uri)))
          for (const each of [uri, parentOf(uri)]) mention(each)
        const view = this.#mounts.seenBy(viewer, uri)
        const found = yield* asListed(uri, findResource(view, registeredSpelling(view, uri)))
        if (!this.#isOwn(found?.entry)) return false
      }
      return true
    })
  }

  #portion(list: unknown, next?: unknown): Effect.Effect<Portion, unknown> {
    return Effect.gen({ self: this }, function* () {
      const listings: Array<Listing> = []
      for (const described of namedIn(list)) {
        if (!(yield* this.#serves(described))) continue
        const listing = { ...encode(described), uri: described.uri }
        if (listing.bytes <= roomIn(this.#mounts.core.config.limits)) listings.push(listing)
        else this.#log.said(() => `describes ${listing.uri} at too great a length for maxMessageBytes`)
      }
      if (typeof next !== "string" || next === "") return { listings }
      if (byteLength(next) <= maxInnerCursorBytes) return { listings, next }
      this.#log.said(() => `gave a cursor of over ${maxInnerCursorBytes} bytes, so its list of skills is cut short`)
      return { listings }
    })
  }
}
