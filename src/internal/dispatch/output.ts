/** The bound on what a handler produces. */
import * as Effect from "effect/Effect"
import { OutputLimit } from "../../Errors.ts"
import type { Limits } from "../../Limits.ts"
import { reject } from "./failure.ts"
import type { Result } from "../protocol/messages.ts"

export const tooLong = (limits: Limits): Effect.Effect<never, OutputLimit> =>
  reject(new OutputLimit({ limit: "maxOutputBytes", value: limits.maxOutputBytes }))

export const withinOutputLimit = (result: Result, limits: Limits): Effect.Effect<Result, OutputLimit> =>
  result.bytes > limits.maxOutputBytes ? tooLong(limits) : Effect.succeed(result)
