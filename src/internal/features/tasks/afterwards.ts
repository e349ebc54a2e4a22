/**
 * A task is stored, and waited for, after middleware has returned. Middleware may hold a transaction, which must neither
 * contain our rows nor stay open while a call waits, and it may still fail the call, for which no task must then exist.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { Mistake } from "../../base/mistake.ts"
import { emptyResult, type Result } from "../../protocol/messages.ts"
import type { Run } from "../../server/core.ts"

const Rest = Context.Service<{ run?: Run | undefined }>("sluice-mcp/tasks/Rest")

/** What middleware gets in the place of the result. */
const accepted: Result = { ...emptyResult }

/** Has `run` give the result of the call, if middleware lets the call succeed. */
export const afterwards = (run: Run): Run =>
  Effect.withFiber(({ context }) => {
    Context.getUnsafe(context, Rest).run = run
    return Effect.succeed(accepted)
  })

/** Catches middleware that has kept the outcome of an earlier call, as a cache would. */
export const checkOutcome = (result: Result): Run =>
  result === accepted
    ? Effect.die(new Mistake("Middleware gave a task's tool the outcome of another call; do not cache such a tool"))
    : Effect.succeed(result)

/** Runs a call with its middleware, and then what that has left for afterwards. */
export const withRest = (call: () => Run): Run =>
  Effect.suspend(() => {
    const rest: { run?: Run | undefined } = {}
    return Effect.flatMap(Effect.provideService(Effect.suspend(call), Rest, rest), (result) => {
      const { run } = rest
      rest.run = undefined
      return run === undefined || result.isError ? checkOutcome(result) : run
    })
  })
