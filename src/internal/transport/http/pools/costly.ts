/** The budget for costly calls that all callers share. Anonymous peers together leave a quarter of it to known callers. */
import { Overloaded } from "../../../../Errors.ts"
import { MiB } from "../../../base/bounds.ts"
import { type Applicant, type Gate, portionOf } from "../../../limits/gate.ts"
import { CostlyCalls } from "../../../limits/costly.ts"
import { maxParsedBytes } from "./slots.ts"

const maxCostlyBytes = 128 * MiB

/**
 * Anonymous stateless calls have no waiting room of their own, and would otherwise fill the buffers that small calls need.
 * As many may wait as the slots could have run, so the budget refuses none that the slots would have taken.
 */
class SharedCalls extends CostlyCalls {
  protected override withBound(maxBytes: number): Gate {
    return new SharedCalls(maxBytes)
  }

  override refusal(applicant: Applicant): Overloaded | undefined {
    const { quota } = applicant
    if (!(quota.costly instanceof SharedCalls)) return undefined
    const waiting = this.queue.waiters.reduce((sum, each) => sum + (each.quota === quota ? each.bytes : 0), 0)
    return waiting < maxParsedBytes
      ? undefined
      : new Overloaded({
          reason: `${maxParsedBytes / MiB} MiB of requests with many objects or arrays are waiting for memory`
        })
  }
}

export interface CostlyPool {
  /** What every costly call passes. */
  readonly all: Gate
  /** What those of all anonymous peers pass first. */
  readonly anonymous: Gate
}

export const makeCostlyPool = (): CostlyPool => ({
  all: new SharedCalls(maxCostlyBytes),
  anonymous: new SharedCalls(portionOf(maxCostlyBytes))
})
