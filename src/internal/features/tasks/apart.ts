/** Keeps tasks out of the async context of any request, where `AsyncLocalStorage` may hold another caller's tenant. */
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { captureContext, holdRequest } from "../../base/platform.ts"

/** A server may be built inside a request, so this file is loaded with `Tool`. workerd keeps requests apart by itself. */
const atLoad = holdRequest === undefined ? captureContext() : undefined

/** A detached fiber begins in a copy of the context that forked it, so `enterWith` cannot change the one kept here. */
export const forkApart = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<Fiber.Fiber<A, E>, never, R> =>
  Effect.map(Effect.context<R>(), (services) => {
    const fork = (): Fiber.Fiber<A, E> => Effect.runForkWith(services)(Effect.andThen(Effect.yieldNow, effect))
    return atLoad === undefined ? fork() : atLoad.runInAsyncScope(fork)
  })
