/** The failures whose text a client is shown. */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { Declined, ResourceNotFound, ToolError } from "../../Errors.ts"
import { cut } from "../base/json.ts"
import type { RequestPort } from "./call/request.ts"
import { invalidParams, reject, soleFailure } from "../dispatch/failure.ts"
import type { Run } from "./core.ts"

/** Turns the failures that a method can put into words into its result, or into an error for the peer. */
export type Explain<P> = (run: Run, port: P) => Run

/** The text that an author has chosen to show. */
export const shownText = (cause: Cause.Cause<unknown>): string | undefined => {
  const error = soleFailure(cause)
  return error instanceof ToolError || error instanceof Declined ? error.message : undefined
}

/** For the methods that have no `isError` result. The URI of a missing resource is the request's, not the handler's. */
export const explainAsError: Explain<RequestPort> = (run, { context: { route, request } }) =>
  Effect.catchCause(run, (cause) => {
    const text = shownText(cause)
    if (text !== undefined) return invalidParams(cut(text, 4096))
    if (route.subject !== "uri" || !(soleFailure(cause) instanceof ResourceNotFound)) return Effect.failCause(cause)
    const { uri } = request.params
    return reject(new ResourceNotFound({ uri: cut(uri as string, 512) }))
  })
