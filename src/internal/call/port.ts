/** What a handler runs against. A request is one port, and a task is another. */
import type * as Effect from "effect/Effect"
import type { Call } from "../../Call.ts"
import type { Revision } from "../protocol/revision.ts"

/** Who is calling, and where progress, logs and asks go. */
export interface Port extends Call {
  /** The revision that the result is for. */
  readonly revision: Revision
  /** Takes the place of the handler where the call is known to be invalid. Middleware still sees it. */
  readonly refusal?: Effect.Effect<never, unknown> | undefined
}
