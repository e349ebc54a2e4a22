/** The budget for large calls that all callers share. No one holder can use more than half of it. */
import { Overloaded } from "../../../../Errors.ts"
import type { Applicant, Gate } from "../../../limits/gate.ts"
import { LargeCalls, peerLargeBytes, weightOf } from "../../../limits/large.ts"
import type { FrameLimits } from "../../../protocol/frameLimits.ts"
import { reserveShare } from "../../../limits/shares.ts"
import type { Settings } from "../settings.ts"
import { requestOverheadBytes } from "./buffers.ts"

/** Anonymous stateless calls have no waiting room of their own, and would otherwise fill the buffers that small calls need. */
class AnonymousCalls extends LargeCalls {
  readonly #maxWaitingBytes: number

  constructor(maxWeight: number, maxCalls: number, maxWaitingBytes: number) {
    super(maxWeight, maxCalls)
    this.#maxWaitingBytes = maxWaitingBytes
  }

  protected override withBounds(maxWeight: number, maxCalls: number): Gate {
    return new AnonymousCalls(maxWeight, maxCalls, this.#maxWaitingBytes)
  }

  override refusal(applicant: Applicant): Overloaded | undefined {
    const own = this.queue.waiters.filter(({ quota }) => quota === applicant.quota)
    const bytes = [...own, applicant].reduce((sum, each) => sum + each.bytes + requestOverheadBytes, 0)
    return own.length === 0 || bytes <= this.#maxWaitingBytes
      ? undefined
      : new Overloaded({
          reason: "calls that wait for items with raised limits fill an eighth of capacity.maxBufferedBytes"
        })
  }
}

export interface LargePool {
  /** What every large call passes. */
  readonly all: Gate
  /** What those of all anonymous peers pass first, since together they are one holder. */
  readonly anonymous: Gate
}

export const makeLargePool = ({ maxRunning, maxBufferedBytes }: Settings, limits: FrameLimits): LargePool => {
  const heaviest = weightOf(limits.items?.inputFrameBytes ?? 0, limits.maxMessageBytes)
  const half = Math.max(2 * peerLargeBytes, heaviest)
  return {
    all: new LargeCalls(2 * half, Math.ceil(maxRunning / 2)),
    anonymous: new AnonymousCalls(half, Math.ceil(maxRunning / 4), maxBufferedBytes * reserveShare)
  }
}
