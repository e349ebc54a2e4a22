/** Runs a user's plain or async function as part of a call. */
import * as Eager from "../../base/eager.ts"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Predicate from "effect/Predicate"
import * as Cause from "effect/Cause"
import * as Ask from "../../../Ask.ts"
import { Call } from "../../../Call.ts"
import { maxAsks } from "../../base/bounds.ts"
import { Mistake } from "../../base/mistake.ts"
import { makeAsyncStorage } from "../../base/platform.ts"
import type { AsyncStorage } from "../../base/primitives.ts"
import { LoneFibers } from "../../dispatch/asks.ts"
import type { LogLevel } from "../../protocol/peer.ts"
import type { AnySchema, Decoded } from "../../schema/codec.ts"
import type { Account, TokenOptions } from "./accounts.ts"
import { askInStep, fromStored, type Stored, toStored } from "./replay.ts"

/** The asks of the `Ask` module, as promises. They reject with the same errors, such as `Declined`. */
export interface PlainAsks {
  readonly form: <const S extends AnySchema>(
    key: string,
    options: Parameters<typeof Ask.form<S>>[1]
  ) => Promise<Decoded<S>>
  readonly url: (...args: Parameters<typeof Ask.url>) => Promise<void>
  readonly model: (...args: Parameters<typeof Ask.model>) => Promise<Ask.Completion>
  readonly roots: (key: string) => Promise<ReadonlyArray<Ask.Root>>
}

/**
 * The request being served, as `execute` and other plain or async functions get it. It has the fields of `Call`. All of its
 * members are getters, so pass it on whole: a spread copies none of them.
 */
export declare abstract class PlainCall {
  get id(): string
  get task(): Call["task"]
  get method(): string
  get name(): string
  get arguments(): Call["arguments"]
  get _meta(): Call["_meta"]
  get round(): number
  get client(): Call["client"]
  get can(): Call["can"]
  get extensions(): NonNullable<Call["extensions"]>
  get caller(): string | undefined
  get auth(): Call["auth"]
  get maxOutputBytes(): number
  get interruption(): Call["interruption"]
  /** Aborts when the call is cancelled or times out, or when an ask ends this run. */
  get signal(): AbortSignal
  /** Tells the client how far the work has come. It never waits for the client. */
  get progress(): (
    value: number,
    options?: { readonly total?: number | undefined; readonly message?: string | undefined }
  ) => Promise<void>
  /** Sends the client a log message, if the server has `logging: true`. It never waits for the client. */
  get log(): (level: LogLevel, data: unknown, options?: { readonly logger?: string | undefined }) => Promise<void>
  /**
   * An ask waits for its answer, and rejects if the call is cancelled or times out. Under `replay` and in a task, it ends
   * this run instead, and its promise never settles: the function runs again from the top with the answer.
   */
  get ask(): PlainAsks
  /**
   * Runs `work` unless a step of this name has finished, and gives its result, which is stored as JSON. A step that throws
   * is not stored, and one whose result JSON cannot hold, such as a `Set`, fails. The work of a step must not ask.
   */
  get step(): <A>(name: string, work: () => Awaitable<A>) => Promise<Stored<A>>
  /**
   * Gives the caller's token for an account. With none, it sends the user to a page and waits, as an ask does. If the client
   * cannot open a page, it rejects with a `ToolError` that has the link.
   */
  get token(): (account: Account, options?: TokenOptions) => Promise<string>
}

/** What a plain or async function gives. With `Promise` among the choices, TypeScript names the field that is wrong. */
export type Awaitable<A> = A | Promise<A> | PromiseLike<A>

/** Marks the async code inside a step. The first step makes it, since before Node 24 it slows every promise. */
let storage: AsyncStorage<object> | undefined

/** A socket that the work opens may keep `mark` alive, so it should refer to nothing. */
const runMarked = <A>(mark: object, work: () => A): A => {
  storage ??= makeAsyncStorage()
  return storage === undefined ? work() : storage.run(mark, work)
}

/** Whether the running code is inside `runMarked` with this mark. It is true too where the runtime cannot tell. */
const mayBeMarked = (mark: object): boolean => storage === undefined || storage.getStore() === mark

type Settled = Effect.Effect<unknown, unknown>

/** Says what becomes of the value that a function gave. */
export type Accept = (value: unknown) => Settled

const stepResultOf: Accept = (value) =>
  Effect.isEffect(value)
    ? Effect.die(new Mistake("The work of call.step returned an Effect, which does not run there; use Task.step"))
    : Effect.succeed(value)

const fields = [
  "id",
  "task",
  "method",
  "name",
  "arguments",
  "_meta",
  "round",
  "client",
  "can",
  "extensions",
  "caller",
  "auth",
  "maxOutputBytes",
  "interruption"
] as const satisfies ReadonlyArray<keyof Call>

/** One run of a function. All that it offers is made on first use, since a small call cannot afford an `AbortController`. */
class RunningCall implements Omit<PlainCall, (typeof fields)[number]> {
  readonly #services: Context.Context<never>
  #controller: AbortController | undefined
  /** The asks and steps that are under way, each with the function that rejects its promise. */
  #awaited: Map<Fiber.Fiber<unknown, unknown>, (error: unknown) => void> | undefined
  /** The runs of the handler that a function around it has started. */
  #inner: Array<Fiber.Fiber<unknown, unknown>> | undefined
  /** How many have been tried since the run ended. */
  #late = 0
  /** Counts the steps that are running, and marks their work. */
  #steps: { running: number } | undefined
  #over = false
  #interrupted = false
  /** Set while an interrupted run waits for its function. */
  #release: (() => void) | undefined

  constructor(services: Context.Context<never>) {
    this.#services = services
  }

  static {
    for (const field of fields) {
      Object.defineProperty(this.prototype, field, {
        get(this: RunningCall) {
          return this.#call[field]
        }
      })
    }
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController()
    if (this.#interrupted) this.#controller.abort()
    return this.#controller.signal
  }

  get progress(): PlainCall["progress"] {
    return async (value, options) => this.#call.report(value, options?.total, options?.message)
  }

  get log(): PlainCall["log"] {
    return async (level, data, options) => this.#call.write(level, data, options?.logger)
  }

  get ask(): PlainAsks {
    const ask = <A>(effect: () => Effect.Effect<A, unknown, unknown>): Promise<A> =>
      this.#await(this.#isInStep ? () => Effect.die(askInStep()) : effect)
    return {
      form: (key, options) => ask(() => Ask.form(key, options)),
      url: (key, options) => ask(() => Ask.url(key, options)),
      model: (key, options) => ask(() => Ask.model(key, options)),
      roots: (key) => ask(() => Ask.roots(key))
    }
  }

  get step(): PlainCall["step"] {
    return <A>(name: string, work: () => Awaitable<A>) => {
      const steps = (this.#steps ??= { running: 0 })
      const stepping = Effect.acquireUseRelease(
        Effect.sync(() => steps.running++),
        () => callNow(() => runMarked(steps, work), stepResultOf),
        () => Effect.sync(() => steps.running--)
      )
      const stored = (): Effect.Effect<string, unknown> => this.#call.step(name, Effect.map(stepping, toStored))
      return this.#await(() => Effect.map(stored(), (text) => fromStored(text) as Stored<A>))
    }
  }

  get token(): PlainCall["token"] {
    return (account, options) => {
      const mayAsk = !this.#isInStep
      return this.#await(() => Effect.suspend(() => account.token({ ...options, mayAsk })))
    }
  }

  get #isInStep(): boolean {
    return this.#steps !== undefined && this.#steps.running > 0 && mayBeMarked(this.#steps)
  }

  get #call(): Call {
    return Context.getUnsafe(this.#services, Call)
  }

  static start(run: RunningCall, work: (call: PlainCall) => unknown, accept: Accept): Settled {
    let returned: unknown
    try {
      returned = work(run as RunningCall & PlainCall)
    } catch (error) {
      run.#end()
      return Effect.fail(error)
    }
    const isPromise = typeof returned === "object" && !Effect.isEffect(returned) && Predicate.isPromiseLike(returned)
    if (isPromise) return run.#settle(returned as PromiseLike<unknown>, accept)
    run.#end()
    return accept(returned)
  }

  /**
   * Unlike an ask, the promise settles only once `handler` has ended, and it always settles. So a `finally` gives back what the
   * handler was using when, and only when, the handler has let go of it.
   */
  static around<A>(
    run: RunningCall,
    handler: Effect.Effect<A, unknown>,
    work: (next: () => Promise<A>, call: PlainCall) => unknown,
    accept: Accept
  ): Settled {
    const inner = (run.#inner = [] as Array<Fiber.Fiber<unknown, unknown>>)
    let last: { readonly error: unknown; readonly cause: Cause.Cause<unknown> } | undefined
    const next = (): Promise<A> => {
      let own: Fiber.Fiber<unknown, unknown> | undefined
      const promise = new Promise<A>((resolve, reject) => {
        // A loop that catches every error and tries again would otherwise never let the event loop have a turn.
        if (run.#over) return ++run.#late > maxAsks ? run.#release?.() : reject(run.#reason)
        const fiber = Effect.runForkWith(run.#services)(handler)
        own = fiber
        inner.push(fiber)
        fiber.addObserver((exit) => {
          if (exit._tag === "Success") return resolve(exit.value)
          const { cause } = exit
          last = { error: Cause.hasInterruptsOnly(cause) ? run.#reason : Cause.squash(cause), cause }
          reject(last.error)
        })
      })
      promise.catch(() => {})
      if (own !== undefined) LoneFibers.addAwaited(own, promise)
      return promise
    }
    // An error that is only passed on keeps its cause, so a defect stays one.
    return RunningCall.start(run, (call) => work(next, call), accept).pipe(
      Effect.catch((error) =>
        last !== undefined && error === last.error ? Effect.failCause(last.cause) : Effect.fail(error)
      ),
      Effect.ensuring(Effect.suspend(() => Fiber.awaitAll(inner)))
    )
  }

  #settle(promise: PromiseLike<unknown>, accept: Accept): Settled {
    let outcome: Settled | undefined
    let resume: ((outcome: Settled) => void) | undefined
    const finish = (settled: Settled): void => {
      if (this.#interrupted) return this.#release?.()
      this.#end()
      outcome = settled
      resume?.(settled)
    }
    promise.then(
      (value) => finish(Eager.now(() => accept(value))),
      (error: unknown) => finish(Effect.fail(error))
    )
    return Effect.callback<unknown, unknown>((wake) => {
      if (outcome !== undefined) return wake(outcome)
      resume = wake
      // A promise cannot be stopped, so its work keeps the slot until it settles, or is parked at an ask for good.
      return Effect.suspend(() => {
        const awaited = [...(this.#awaited?.keys() ?? [])]
        const unwound = Effect.callback<void>((released) => {
          this.#interrupted = true
          this.#release = () => released(Effect.void)
          this.#end()
          this.#controller?.abort()
          if (awaited.length > 0 && this.#isSuspended) this.#release()
        })
        // A step is a promise too, and its fiber ends only once that has settled.
        return Effect.andThen(unwound, Effect.asVoid(Fiber.awaitAll(awaited)))
      })
    })
  }

  #await<A>(effect: () => Effect.Effect<A, unknown, unknown>): Promise<A> {
    let own: Fiber.Fiber<unknown, unknown> | undefined
    const promise = new Promise<A>((resolve, reject) => {
      // A loop that catches every error and tries again would otherwise never let the event loop have a turn.
      if (this.#over) return this.#isSuspended || ++this.#late > maxAsks ? this.#release?.() : reject(this.#reason)
      const fiber = (own = Effect.runForkWith(this.#services)(effect() as Effect.Effect<A, unknown>))
      const awaited = (this.#awaited ??= new Map()).set(fiber, reject)
      fiber.addObserver((exit) => {
        if (this.#over || this.#call.interruption !== undefined) return
        awaited.delete(fiber)
        if (exit._tag === "Success") resolve(exit.value)
        else reject(Cause.squash(exit.cause))
      })
    })
    // The client decides when an ask fails, and must not be able to end the process by failing one that is awaited later.
    promise.catch(() => {})
    if (own !== undefined && !this.#steps?.running) LoneFibers.addAwaited(own, promise)
    return promise
  }

  #end(): void {
    this.#over = true
    this.#inner?.forEach((fiber) => fiber.interruptUnsafe())
    this.#awaited?.forEach((reject, fiber) => {
      fiber.interruptUnsafe()
      if (!this.#isSuspended) reject(this.#reason)
    })
  }

  /** A run that is to be repeated must not go on, as it would if `catch` took the end of an ask for a refusal. */
  get #isSuspended(): boolean {
    return this.#call.interruption === "suspended"
  }

  get #reason(): unknown {
    return this.#interrupted ? this.signal.reason : new DOMException("The call has ended", "AbortError")
  }
}

const currentRun = (): RunningCall => {
  const fiber = Fiber.getCurrent()
  if (fiber === undefined) throw new Mistake("A plain function can run only as part of a call")
  return new RunningCall(fiber.context)
}

/** For code that is running in a call's fiber. It calls `work` at once, so a plain function costs no more than an effect. */
export const callNow = (work: (call: PlainCall) => unknown, accept: Accept): Settled =>
  RunningCall.start(currentRun(), work, accept)

/** The same, for a function that is also given `handler` to run. */
export const callAround = <A>(
  handler: Effect.Effect<A, unknown>,
  work: (next: () => Promise<A>, call: PlainCall) => unknown,
  accept: Accept
): Settled => RunningCall.around(currentRun(), handler, work, accept)
