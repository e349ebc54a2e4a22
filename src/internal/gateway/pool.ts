/** The links of a mount with `isolation`: one for each caller or session, capped in number and stopped when idle. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import { InvalidParams, Overloaded } from "../../Errors.ts"
import { cancelLater, inBackground, later, longestTimerMillis } from "../base/platform.ts"
import type { Sender } from "../dispatch/contract.ts"
import { reject } from "../dispatch/failure.ts"
import type { Link } from "./link.ts"
import { callerPeer, type Peer, peerOf } from "./peers.ts"
import type { Settings } from "./settings.ts"

/** When all processes are taken, one that has been idle this long makes room. Many clients never end their sessions. */
export const abandonedMillis = 60_000

interface Member {
  readonly link: Link
  readonly fiber: Fiber.Fiber<never>
  uses: number
  idleSince: number
  timer?: ReturnType<typeof setTimeout>
}

/** A link that is not stopped until `release` is called. */
export interface Lease {
  readonly link: Link
  readonly release: () => void
  /** Takes one more hold on it, and gives the function that releases that. */
  readonly keep: () => () => void
}

export class Pool {
  readonly #settings: Settings
  readonly #makeLink: () => Link
  readonly #fork: (run: Effect.Effect<never>) => Fiber.Fiber<never>
  readonly #members = new Map<Peer, Member>()
  /** Processes that are being stopped. Each still counts, until a newcomer takes its place and waits for it. */
  readonly #stopping = new Set<Fiber.Fiber<never>>()

  static make(settings: Settings, makeLink: () => Link): Effect.Effect<Pool, never, Scope.Scope> {
    return Effect.gen(function* () {
      const run = Effect.runForkWith(yield* Effect.context<never>())
      const pool = new Pool(settings, makeLink, (effect) => run(effect))
      yield* Effect.addFinalizer(() => pool.#close())
      return pool
    })
  }

  private constructor(
    settings: Settings,
    makeLink: () => Link,
    fork: (run: Effect.Effect<never>) => Fiber.Fiber<never>
  ) {
    this.#settings = settings
    this.#makeLink = makeLink
    this.#fork = fork
  }

  get links(): Array<Link> {
    return [...this.#members.values()].map(({ link }) => link)
  }

  lease(sender: Sender, hasRoots: boolean): Effect.Effect<Lease, InvalidParams | Overloaded> {
    return Effect.suspend((): ReturnType<Pool["lease"]> => {
      const key = sender.caller === undefined ? peerOf(sender) : this.#keyOf(sender.caller, hasRoots)
      if (key === undefined) {
        const message = "This server keeps state for each caller, so it needs a session or an authenticated caller"
        return reject(new InvalidParams({ message }))
      }
      const member = this.#members.get(key) ?? this.#admit(key)
      if (member === undefined) {
        return reject(new Overloaded({ reason: `maxProcesses (${this.#settings.maxProcesses}) is used up` }))
      }
      const release = (): void => {
        if (--member.uses > 0 || this.#members.get(key) !== member) return
        member.idleSince = performance.now()
        member.timer = inBackground(
          later(() => this.stop(key), Math.min(this.#settings.idleMillis, longestTimerMillis))
        )
      }
      const keep = (): (() => void) => {
        member.uses++
        cancelLater(member.timer)
        return release
      }
      return Effect.succeed({ link: member.link, release: keep(), keep })
    })
  }

  stop(key: Peer): void {
    const member = this.#members.get(key)
    if (member === undefined) return
    const { fiber, timer } = member
    this.#members.delete(key)
    cancelLater(timer)
    this.#stopping.add(fiber)
    fiber.addObserver(() => this.#stopping.delete(fiber))
    fiber.interruptUnsafe()
  }

  /**
   * A client without roots does not get a process that has another client's. Telling it that there are none would not do,
   * since the filesystem server then keeps the last ones.
   */
  #keyOf(caller: string, hasRoots: boolean): Peer {
    const [usual, rootless] = [callerPeer(caller), `rootless ${caller}`]
    return !hasRoots && (this.#members.has(rootless) || this.#members.get(usual)?.link.hasTakenRoots) ? rootless : usual
  }

  #admit(key: Peer): Member | undefined {
    const { maxProcesses } = this.#settings
    if (this.#members.size >= maxProcesses) {
      const idle = [...this.#members].filter(([, { uses }]) => uses === 0)
      const [oldest] = idle.sort(([, a], [, b]) => a.idleSince - b.idleSince)
      if (oldest === undefined || performance.now() - oldest[1].idleSince < abandonedMillis) return undefined
      this.stop(oldest[0])
    }
    const [leaving] = this.#members.size + this.#stopping.size >= maxProcesses ? this.#stopping : []
    if (leaving !== undefined) this.#stopping.delete(leaving)
    const link = this.#makeLink()
    const turn = leaving === undefined ? Effect.void : Effect.uninterruptible(Fiber.await(leaving))
    const member = { link, fiber: this.#fork(Effect.andThen(turn, link.run)), uses: 0, idleSince: 0 }
    this.#members.set(key, member)
    return member
  }

  #close(): Effect.Effect<unknown> {
    for (const key of this.#members.keys()) this.stop(key)
    return Fiber.awaitAll([...this.#stopping])
  }
}
