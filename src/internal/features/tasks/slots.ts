/** Bounds how many tasks run on this node, in all and of each tool. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Deferred from "effect/Deferred"
import type * as Scope from "effect/Scope"
import { type Lease, type Pool, reserving } from "../../limits/pool.ts"

export interface Slot {
  /** Lets other tasks run beside one that was to run alone. */
  readonly share: () => void
  /** Keeps the slot past its scope, until the function that this gives is called. */
  readonly keep: () => () => void
}

interface Claim {
  readonly owner: string
  /** The slots of its tool, if that has `concurrency`. */
  readonly tool: Pool | undefined
  readonly leases: ReadonlyArray<Lease>
  readonly granted: Deferred.Deferred<void>
}

export class Slots {
  readonly #held: Pool
  /** In the order in which they came. */
  readonly #waiting = new Set<Claim>()
  /** Those that are to run alone, waiting or running. While there is one, no other task starts. */
  readonly #alone = new Set<Claim>()

  constructor(capacity: number) {
    this.#held = reserving(capacity)
  }

  /** Waits until both the node and the tool have a slot, holding neither. It then holds both until the scope closes. */
  take(owner: string, tool: Pool | undefined, alone: boolean): Effect.Effect<Slot, never, Scope.Scope> {
    const leases = [this.#held, tool].flatMap((pool) => pool?.lease(owner) ?? [])
    const claim: Claim = { owner, tool, leases, granted: Deferred.makeUnsafe() }
    let holders = 1
    const enter = Effect.sync(() => {
      this.#waiting.add(claim)
      if (alone) this.#alone.add(claim)
      this.#grant()
    })
    const leave = (): void => {
      if (--holders === 0 && !this.#waiting.delete(claim)) for (const lease of leases) lease.release()
      this.#alone.delete(claim)
      this.#grant()
    }
    const keep = (): (() => void) => {
      holders++
      return leave
    }
    const share = (): void => {
      if (this.#alone.delete(claim)) this.#grant()
    }
    return Effect.acquireRelease(enter, () => Effect.sync(leave)).pipe(
      Effect.andThen(Deferred.await(claim.granted)),
      Effect.as({ share, keep })
    )
  }

  #grant(): void {
    for (let claim = this.#next(); claim !== undefined; claim = this.#next()) {
      this.#waiting.delete(claim)
      for (const lease of claim.leases) lease.set(1)
      Deferred.doneUnsafe(claim.granted, Exit.void)
    }
  }

  /** Of the claims that fit, the first whose caller holds least: of its tool if that is bounded, or else of the node. */
  #next(): Claim | undefined {
    const held = this.#held
    const [alone] = this.#alone
    if (alone !== undefined) return held.total === 0 ? alone : undefined
    const rank = ({ owner, tool = held }: Claim): number => tool.heldBy(owner)
    const fits = ({ owner, tool = held }: Claim): boolean => held.hasFree(owner, 1) && tool.hasFree(owner, 1)
    let best: Claim | undefined
    for (const claim of this.#waiting) {
      if ((best === undefined || rank(claim) < rank(best)) && fits(claim)) best = claim
    }
    return best
  }
}
