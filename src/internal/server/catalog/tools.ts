/** Checks and compiles a tool. */
import * as Effect from "effect/Effect"
import {
  InvalidConfig,
  InvalidToolName,
  InvalidToolSchema,
  type RateLimited,
  type SetupError
} from "../../../Errors.ts"
import { count, millis, stateLifetimeMillis } from "../../base/bounds.ts"
import { isObject, type JsonObject } from "../../base/json.ts"
import { digest } from "../../base/platform.ts"
import type { Consume } from "../../store/rateLimit.ts"
import { type Gate, Semaphore } from "../../limits/gate.ts"
import { type Mirror, mirrorsIn } from "../../protocol/headers.ts"
import { has } from "../../protocol/revision.ts"
import type { AnySchema, Codec, Side } from "../../schema/codec.ts"
import { compile, compileArguments, type Leniency } from "../../schema/compile.ts"
import { wrap } from "../../schema/publish.ts"
import { type Compiled, describe, type Entry, listingOf } from "./entry.ts"
import type { ToolItem, ToolOptions } from "./item.ts"

export interface ToolEntry extends Entry {
  readonly options: ToolOptions
  readonly input: Codec
  readonly output: Codec | undefined
  readonly failure: Codec | undefined
  readonly leniency: Leniency
  /** Whether its arguments go to another server, as they were sent. */
  readonly isForwarded: boolean
  readonly mirrors: ReadonlyArray<Mirror>
  readonly timeout: number | undefined
  readonly gate: Gate | undefined
  /** Takes one call from the caller's allowance, unless `state` is that of a counted call, and is new. */
  readonly consume: ((caller: string | undefined, state?: string) => Effect.Effect<void, RateLimited>) | undefined
}

/** RFC 6749's scope-token, which a `WWW-Authenticate` header can quote as it is. */
export const isScope = (scope: string): boolean => /^[!#-[\]-~]+$/.test(scope)

const rateLimitOf = Effect.fnUntraced(function* ({ name, options }: ToolItem, limiter: Effect.Effect<Consume>) {
  if (options.rateLimit === undefined) return undefined
  const field = `${name}.rateLimit`
  const limit = yield* count(`${field}.limit`, options.rateLimit.limit, 0)
  const window = yield* millis(`${field}.window`, options.rateLimit.window, 0)
  if (limit === 0 || window === 0)
    return yield* new InvalidConfig({ field, problem: "needs a limit and a window above 0" })
  const consume = yield* limiter
  return (caller: string | undefined, state?: string) => {
    const take = (): Effect.Effect<void, RateLimited> => consume(JSON.stringify([name, caller ?? null]), limit, window)
    // A state carries its call on once. Sent again, it is a new call.
    return state === undefined ? take() : Effect.catch(consume(digest(state), 1, stateLifetimeMillis), take)
  }
})

/** Node's errors and those of most drivers have a `code`, and Effect's have a tag. */
const fitsAnyError = (failure: Codec): Effect.Effect<boolean> => {
  const fields = { _tag: "Private", name: "Private", message: "private", code: "EPRIVATE" }
  const plain = { message: "private" }
  const strangers = [new Error("private"), Object.assign(new Error("private"), fields), plain, fields]
  return Effect.firstSuccessOf(strangers.map((each) => Effect.suspend(() => failure.convert(each)))).pipe(
    Effect.matchCause({ onSuccess: () => true, onFailure: () => false })
  )
}

const hasOpenObject = (node: unknown): boolean => {
  if (typeof node !== "object" || node === null) return false
  const { properties, additionalProperties: others } = node as JsonObject
  const isOpen = isObject(properties) && (others === true || (isObject(others) && Object.keys(others).length === 0))
  return isOpen || Object.values(node).some(hasOpenObject)
}

/** An error's other keys are such things as its query and its request. Only an input's JSON Schema shows that they are kept. */
const keepsOtherKeys = (failure: AnySchema): Effect.Effect<boolean> =>
  Effect.match(compile(failure, "input", false), {
    onSuccess: ({ json, declared }) => hasOpenObject(declared?.() ?? json),
    onFailure: () => false
  })

export const toolEntry: (
  tool: ToolItem,
  limiter: Effect.Effect<Consume>
) => Effect.Effect<Compiled<ToolEntry>, SetupError> = Effect.fnUntraced(function* (
  tool: ToolItem,
  limiter: Effect.Effect<Consume>
) {
  const { name, options } = tool
  if (!tool.foreign && !/^[\w.-]{1,128}$/.test(name)) return yield* new InvalidToolName({ tool: name })
  if (!tool.foreign && (name.includes(".") || name.length > 64)) {
    yield* Effect.logWarning(`The tool name "${name}" has a dot or over 64 characters, which some hosts refuse`)
  }
  const badSchema =
    (side: Side | "failure") =>
    ({ message }: { readonly message: string }) =>
      new InvalidToolSchema({ tool: name, problem: `its ${side} schema ${message}` })
  const input = yield* Effect.mapError(compileArguments(options.input), badSchema("input"))
  const output =
    options.output === undefined
      ? undefined
      : yield* Effect.mapError(compile(options.output, "output"), badSchema("output"))
  const failure =
    options.failure === undefined
      ? undefined
      : yield* Effect.mapError(compile(options.failure, "output", false), badSchema("failure"))
  if (failure !== undefined && (yield* fitsAnyError(failure))) {
    const message =
      "fits any Error, which would show private ones; give it a tag or a literal, as Schema.TaggedError does"
    return yield* badSchema("failure")({ message })
  }
  if (options.failure !== undefined && (yield* keepsOtherKeys(options.failure))) {
    const message =
      "keeps keys that it does not declare, which may be private; use z.object, or remove additionalProperties"
    return yield* badSchema("failure")({ message })
  }
  const mirrors = mirrorsIn(input.json)
  if (typeof mirrors === "string") return yield* badSchema("input")({ message: mirrors })
  if (options.scopes?.every(isScope) === false) {
    return yield* new InvalidConfig({
      field: `${name}.scopes`,
      problem: "must be ASCII, without spaces, quotes or backslashes"
    })
  }
  const timeout = yield* millis(`${name}.timeout`, options.timeout, 0)
  const concurrency = yield* count(`${name}.concurrency`, options.concurrency, 0)

  return {
    key: name,
    visible: options.visible,
    options,
    input,
    output,
    failure,
    leniency: { blanks: options.annotations?.destructiveHint === true ? "none" : "typed", refused: "doubtful" },
    isForwarded: tool.foreign !== undefined,
    mirrors,
    timeout: timeout === 0 ? undefined : timeout,
    gate: concurrency === 0 ? undefined : new Semaphore(concurrency),
    consume: yield* rateLimitOf(tool, limiter),
    listing: listingOf((revision) => {
      const asGiven = output?.json.type === "object" || has(revision, "anyStructuredContent")
      return {
        name,
        ...describe(revision, options),
        inputSchema: input.json,
        outputSchema:
          output && has(revision, "structuredContent") ? (asGiven ? output.json : wrap(output.json)) : undefined,
        annotations: has(revision, "toolAnnotations") ? options.annotations : undefined
      }
    })
  }
})
