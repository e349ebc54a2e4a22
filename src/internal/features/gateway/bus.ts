/** Tells other nodes that a client's roots have changed. */
import * as Effect from "effect/Effect"
import { objectOrEmpty, parseOrUndefined } from "../../base/json.ts"
import type { Account } from "../../store/cluster.ts"
import type { ServerCore } from "../../server/core.ts"

/** The messages about held calls have the same topic. */
export const topic = "gateway"

export const publishRootsChanged = ({ catalog, services }: ServerCore, session: string, account: Account): void => {
  const message = JSON.stringify({ v: 1, type: "roots", session })
  Effect.runForkWith(services)(catalog.hub.relay?.({ type: "topic", topic, message }, account) ?? Effect.void)
}

/** The session whose roots have changed, if that is what the message says. */
export const sessionIn = (message: string): string | undefined => {
  const { v, type, session } = objectOrEmpty(parseOrUndefined(message))
  return v === 1 && type === "roots" && typeof session === "string" ? session : undefined
}
