/** One process of an upstream, or one connection to it, with the lists that it gives. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Semaphore from "effect/Semaphore"
import { isStateless } from "../../protocol/revision.ts"
import { tokensIn } from "../../server/call/accounts.ts"
import type { Shelf } from "./items.ts"
import { Link, type LinkOptions, type Live, startWaitMillis } from "./link.ts"
import { type Definitions, listNames, Lists } from "./lists.ts"
import type { Values } from "./target.ts"

/** How long a request waits for a list that the upstream has said is out of date. */
const refreshMillis = 1000

/** What an instance needs of its mount. */
export interface Keeper {
  /** The instance whose lists stand for those of any that has not been called. */
  readonly model: Instance
  /** Gives the instance the entries for these definitions. */
  shelve(instance: Instance, definitions: Definitions): Effect.Effect<void>
  /** Holds up the requests that need the instance's lists, and gives the function that ends the wait. */
  delay(instance: Instance, millis: number, onEnd?: () => void): () => void
  connected(instance: Instance, live: Live): void
  /** Its first lists have come, or are no longer waited for. */
  started(instance: Instance): void
  listChanged(instance: Instance, name: string): void
  /** It is about to be taken from its caller. */
  stopped(instance: Instance): void
}

export class Instance {
  readonly link: Link
  readonly lists: Lists
  /** Undefined until it has listed anything, unless it began with the model's. */
  shelf: Shelf | undefined
  /**
   * Whether it hears of changes from the model. A URL with no sessions has the same changes for every connection, and
   * allows only so many listens.
   */
  followsModel = false
  readonly #owner: { readonly keeper: Keeper }
  readonly #shelving = Semaphore.makeUnsafe(1)
  /** Open while none of its lists is being waited for. */
  readonly #listed = Latch.makeUnsafe(true)
  #delays = 0
  #listedWith: Values | undefined
  #stopWaiting: (() => void) | undefined

  /** With a `model`, it is started for a call, and serves that one's lists until it has its own. */
  constructor(owner: { readonly keeper: Keeper }, options: LinkOptions, model?: Instance) {
    const isRemoteCopy = model !== undefined && "url" in options.target
    this.#owner = owner
    this.shelf = model?.shelf
    this.lists = new Lists({
      budget: options.budget,
      log: options.log,
      first: this.shelf?.definitions,
      usual: () => owner.keeper.model.shelf?.definitions,
      usesAccounts: () => tokensIn(this.link.values) !== undefined,
      values: () => this.link.values,
      redacted: (list) => this.link.redacted(list),
      publish: () => this.shelve,
      delay: (onEnd) => this.#delay(refreshMillis, onEnd)
    })
    this.link = new Link({
      ...options,
      isCopy: model !== undefined,
      whileUp: (live) => {
        owner.keeper.connected(this, live)
        this.followsModel = isRemoteCopy && isStateless(live.session.revision)
        return Effect.map(this.lists.follow(live, !this.followsModel), () => this.#stopWaiting?.())
      },
      onDown: () => this.#stopWaiting?.(),
      onListChanged: (method) => owner.keeper.listChanged(this, method.split("/")[1]!)
    })
  }

  /** What the server said, if it has refused to connect or to list with the present credentials. */
  get challenge(): string | undefined {
    return this.link.challenge ?? this.lists.challenge
  }

  /** Has its mount make entries of its present lists. */
  get shelve(): Effect.Effect<void> {
    return this.#shelving.withPermit(Effect.suspend(() => this.#owner.keeper.shelve(this, this.lists.definitions)))
  }

  /**
   * Gives it a caller's headers or variables, and waits for the lists that a client would wait for. With `takesOld`, lists
   * that it has fetched with the same ones will do, however long ago that was.
   */
  listWith(values: Values, takesOld: boolean): Effect.Effect<void> {
    return Effect.suspend(() => {
      const before = this.link.live
      if (this.link.supply(values) && (before === undefined || before.connection.hasEnded)) this.awaitStart()
      // Lists that were fetched with other headers may show another caller's items.
      const areOthers = this.#listedWith !== this.link.values
      this.#listedWith = this.link.values
      if (areOthers || !takesOld) for (const name of listNames) this.lists[areOthers ? "changed" : "wanted"](name)
      return this.#listed.await
    })
  }

  /** Keeps the upstream running until this is interrupted. */
  get run(): Effect.Effect<never> {
    return Effect.suspend(() => {
      this.awaitStart()
      this.lists.open()
      const close = Effect.sync(() => {
        this.#stopWaiting?.()
        this.lists.close()
      })
      return Effect.ensuring(this.link.run, close)
    })
  }

  /** Holds up the requests that need its lists while it starts. */
  awaitStart(): void {
    this.#stopWaiting ??= this.#delay(startWaitMillis, () => {
      this.#stopWaiting = undefined
      this.#owner.keeper.started(this)
    })
  }

  #delay(millis: number, onEnd: () => void): () => void {
    this.#delays++
    this.#listed.closeUnsafe()
    return this.#owner.keeper.delay(this, millis, () => {
      onEnd()
      if (--this.#delays === 0) this.#listed.openUnsafe()
    })
  }
}
