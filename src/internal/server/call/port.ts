/** What a handler runs against. A request is one port, and a task is another. */
import type * as Effect from "effect/Effect"
import type { Call } from "../../../Call.ts"
import type { CallFacts } from "../../dispatch/contract.ts"
import type { Audience } from "../../dispatch/holds.ts"
import { isLogLevel } from "../../protocol/peer.ts"
import type { Revision } from "../../protocol/revision.ts"

/** Who is calling, and where progress, logs and asks go. */
export interface Port extends Call, Pick<CallFacts, "verdict" | "logContext" | "secrets"> {
  /** The revision that the result is for. */
  readonly revision: Revision
  /** Takes the place of the handler where the call is known to be invalid. Middleware still sees it. */
  readonly refusal?: Effect.Effect<never, unknown> | undefined
}

const textOrNothing = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined)

/** Passes on progress or a log message from a call that runs elsewhere. */
export const tell = (port: Port, { method, params }: Parameters<Audience>[0]): void => {
  const { progress, total, message, level, data, logger } = params
  if (method === "notifications/progress") port.report(progress as number, total as number, textOrNothing(message))
  else if (isLogLevel(level)) port.write(level, data, textOrNothing(logger))
}
