/** One upstream in one server: its links, its lists, and the items that stand for them. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import { Call } from "../../Call.ts"
import { InsufficientScope, type SetupError } from "../../Errors.ts"
import { isObject, type JsonObject, quote } from "../base/json.ts"
import type { RequestPort } from "../call/request.ts"
import type { Place } from "../catalog/source.ts"
import { ForwardedResult } from "../protocol/forwarded.ts"
import type { Request } from "../protocol/messages.ts"
import { lacksScopes } from "../server/methods/tools.ts"
import { providersOf } from "../server/skills/providers.ts"
import { isGreeting, needsLists } from "./concerns.ts"
import { relayedIn } from "./extensions.ts"
import { forward } from "./forward.ts"
import { Items, type Upstream } from "./items.ts"
import { Link, type LinkOptions, type Live, startWaitMillis } from "./link.ts"
import { type Definitions, Lists } from "./lists.ts"
import { UpstreamLog } from "./log.ts"
import { type Mounted, type Mounts, mountsOf } from "./mounts.ts"
import { NamedUris } from "./named.ts"
import { type Lease, Pool } from "./pool.ts"
import { portioner } from "./portions.ts"
import type { Settings } from "./settings.ts"
import { UpstreamSkills } from "./skills.ts"

/** How long after the start a handshake waits for the upstream's instructions. */
const greetingMillis = 3000
/** How long a request waits for a list that the upstream has said is out of date. */
const refreshMillis = 1000

const rootsWarning =
  "is told of each caller's roots. If it takes them for its folders, as the filesystem server does, any caller can " +
  "choose any folder of its machine. To prevent that, set roots: false (--no-roots)"

const problemOf = (objection: SetupError): string => {
  if (objection._tag !== "DuplicateTool") return objection.message
  const loss = objection.tool === "read_more" ? ", so its long results end after their first page" : ""
  return `The name ${quote(objection.tool)} is taken${loss}. Give the upstream a prefix (--prefix)`
}

const nothing = (): void => {}

/** The handlers of a mount's items run for requests alone, never as tasks. */
const currentPort = Call as unknown as Effect.Effect<RequestPort>

export class Mount implements Mounted, Upstream {
  readonly settings: Settings
  readonly narrow: Upstream["narrow"]
  hasResources: boolean | undefined
  instructions: string | undefined
  extensions: Mounted["extensions"] = {}
  readonly #mounts: Mounts
  readonly #place: Place
  readonly #log: UpstreamLog
  readonly #lists: Lists
  readonly #items: Items
  readonly #named = new NamedUris()
  readonly #publishing = Semaphore.makeUnsafe(1)
  /** What has been logged of the items that are left out, so that a new list does not say it all again. */
  #objections = new Set<string>()
  /** True while no client can have had a list without this upstream's items, so that none need hear of a change. */
  #unseen = false
  #shared: Lease | undefined
  #pool: Pool | undefined

  constructor(settings: Settings, place: Place) {
    this.settings = settings
    this.#mounts = mountsOf(place.catalog)
    this.narrow = portioner(() => this.#mounts.servesOthers)
    this.#place = place
    this.#log = new UpstreamLog(this.#mounts.core, settings.name)
    this.#items = new Items(this, this.#mounts.core.catalog.settings.largest.maxOutputBytes)
    this.#lists = new Lists({
      log: this.#log,
      publish: (definitions) => this.#publishing.withPermit(this.#publish(definitions)),
      delay: () => this.#delay(refreshMillis)
    })
  }

  /** Starts the upstream, and does not wait for it. With isolation, this first link gives the lists and takes no calls. */
  open(upstream: Pick<LinkOptions, "target" | "spawn">): Effect.Effect<void, never, Scope.Scope> {
    const { core, all, delays } = this.#mounts
    const { isolated, roots } = this.settings
    return Effect.gen({ self: this }, function* () {
      const [greeted, listed] = [
        delays.begin(greetingMillis, isGreeting),
        this.#delay(startWaitMillis, () => (this.#unseen = false))
      ]
      this.#unseen = core.catalog.serving === 0
      const stopWaiting = (): void => [greeted, listed].forEach((end) => end())
      all.add(this)
      yield* providersOf(core.catalog).add(new UpstreamSkills(this, this.#mounts, this.#named, this.#log))
      yield* Effect.addFinalizer(() => Effect.sync(() => all.delete(this) && stopWaiting()))
      const relaysRoots = roots !== false
      const hasRoots = relaysRoots && (isolated || core.hasOneClient)
      const options = { ...upstream, core, log: this.#log, hasRoots, relaysRoots }
      if (isolated && !core.hasOneClient && roots === undefined) this.#log.warn(rootsWarning)
      if (isolated && !core.hasOneClient) this.#pool = yield* Pool.make(this.settings, () => new Link(options))
      const link = new Link({
        ...options,
        whileUp: (live) => {
          this.#greet(live)
          greeted()
          return Effect.map(this.#lists.follow(live), listed)
        },
        onDown: stopWaiting,
        onListChanged: (method) => this.#lists.changed(method.split("/")[1]!)
      })
      this.#shared = { link, release: nothing, keep: () => nothing }
      yield* Effect.forkScoped(link.run, { startImmediately: true })
    })
  }

  relay(names: JsonObject): Effect.Effect<JsonObject, unknown> {
    return Effect.flatMap(
      currentPort,
      (port) => this.#permitted(port) ?? forward(this.#mounts, this.#lease(port), port, names)
    )
  }

  forward(names: JsonObject): Effect.Effect<ForwardedResult, unknown> {
    return Effect.map(this.relay(names), (result) => {
      this.#named.learn(result)
      return new ForwardedResult(result)
    })
  }

  changes(uri: string): Stream.Stream<unknown, unknown> {
    const leased = Effect.flatMap(currentPort, (port) =>
      Effect.acquireRelease(this.#permitted(port) ?? this.#lease(port), ({ release }) => Effect.sync(release))
    )
    return Stream.unwrap(
      Effect.match(leased, { onSuccess: ({ link }) => link.subscriptions.watch(uri), onFailure: () => Stream.empty })
    )
  }

  /** A URI may hold a secret, so it is never tried on an upstream that may not be the one that it came from. */
  claims(uri: string): boolean {
    return (
      this.#named.has(uri) || [...this.#mounts.all].every((mount) => mount === this || mount.hasResources === false)
    )
  }

  mayOwe(name: string): boolean {
    const { prefix, policy } = this.settings
    return this.hasResources === undefined && policy.visible === undefined && name.startsWith(prefix)
  }

  listed(method: string): void {
    this.#lists.wanted(method.split("/")[0]!)
  }

  rootsChanged(peer: unknown): void {
    for (const link of this.#pool?.links ?? [this.#shared!.link]) link.rootsChanged(peer)
  }

  sessionEnded(id: string): void {
    this.#pool?.stop(id)
  }

  /** Only a tool can have scopes of its own, and those of a mount are meant for all that it serves. */
  #permitted({ context }: RequestPort): Effect.Effect<never, InsufficientScope> | undefined {
    const { scopes = [] } = this.settings.policy
    return lacksScopes(scopes, context.sender) ? Effect.fail(new InsufficientScope({ scopes })) : undefined
  }

  #lease({ context, can }: RequestPort): Effect.Effect<Lease, unknown> {
    return this.#pool?.lease(context.sender, can.roots) ?? Effect.succeed(this.#shared!)
  }

  #delay(millis: number, onEnd?: () => void): () => void {
    const { core, delays } = this.#mounts
    const concerns = (request: Request): boolean => needsLists(core.catalog.collections, this.settings.prefix, request)
    return delays.begin(millis, concerns, onEnd)
  }

  /** Instructions go to every client, so a mount that some may not see has none. */
  #greet({ server: { capabilities, instructions } }: Live): void {
    const { prefix, policy } = this.settings
    const heading = prefix === "" ? "" : `For the tools and prompts whose names begin with ${prefix}:\n`
    this.hasResources = isObject(capabilities.resources)
    this.extensions = relayedIn(capabilities)
    this.instructions = instructions && policy.visible === undefined ? heading + instructions : undefined
  }

  #publish(definitions: Definitions): Effect.Effect<void> {
    return Effect.suspend(() => this.#items.of(definitions, this.hasResources === true)).pipe(
      Effect.flatMap((items) => this.#place.replace(items, () => this.#unseen)),
      Effect.map((objections) => {
        const messages = new Set(objections.map(problemOf))
        for (const message of messages) {
          if (!this.#objections.has(message)) this.#log.said(() => `has an item that is left out: ${message}`)
        }
        this.#objections = messages
      })
    )
  }
}
