/** The failures whose text an author has chosen to show. */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { Declined, ResourceNotFound, ToolError } from "../../Errors.ts"
import { reject, soleFailure } from "../dispatch/failure.ts"
import { cut } from "../json.ts"
import { type Explain, invalidParams } from "./env.ts"

export const shownText = (cause: Cause.Cause<unknown>): string | undefined => {
  const error = soleFailure(cause)
  return error instanceof ToolError || error instanceof Declined ? error.message : undefined
}

/** For the methods that have no `isError` result. The URI of a missing resource is the request's, not the handler's. */
export const explainAsError: Explain = (run, call) =>
  Effect.catchCause(run, (cause) => {
    const text = shownText(cause)
    if (text !== undefined) return invalidParams(cut(text, 4096))
    const missing = call.method.startsWith("resources/") && soleFailure(cause) instanceof ResourceNotFound
    return missing ? reject(new ResourceNotFound({ uri: cut(call.name, 512) })) : Effect.failCause(cause)
  })
