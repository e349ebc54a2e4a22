import * as Effect from "effect/Effect"
import { Call } from "../../../Call.ts"
import { hasApps } from "./spec.ts"
import { CarriedRequest } from "../../server/call/carried.ts"
import type { RequestPort } from "../../server/call/request.ts"

/**
 * Whether the current request is from a host that shows pages. Whether an item is visible is never asked in a task. A host
 * does not look inside `call_tool`, so it could not keep the model from a page's tools there.
 */
export const hostHasApps: Effect.Effect<boolean> = Effect.map(
  Call as unknown as Effect.Effect<RequestPort>,
  ({ context }) => !(context.request instanceof CarriedRequest) && hasApps(context.request.peer)
)
