/** Items that are written without Effect. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { InvalidConfig, ToolError } from "../../../Errors.ts"
import { type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { Mistake } from "../../base/mistake.ts"
import { warn } from "../../base/options.ts"
import { type Accept, callNow } from "../call/plainCall.ts"
import { asBlock, isToolResult, resultFields, ToolResultTypeId } from "../../protocol/results.ts"
import type { AnyItem } from "./options.ts"

type Plain = (...args: ReadonlyArray<unknown>) => unknown

const isFunction = (value: unknown): value is Plain =>
  typeof value === "function" && !Effect.isEffect(value) && !Stream.isStream(value)

/** An effect that is returned is never run, and would be taken for a value, such as a true one. */
const valueOf =
  (option: string): Accept =>
  (value) => {
    if (!Effect.isEffect(value)) return Effect.succeed(value)
    if (value instanceof ToolError) return Effect.die(new Mistake(`${option} returned a ToolError; throw it`))
    const mend = option === "execute" ? "use handler for code that gives one" : "give the Effect itself as the option"
    return Effect.die(new Mistake(`${option} returned an Effect, which does not run there; ${mend}`))
  }

const executed = valueOf("execute")

/** With no output schema, nothing is a result, and so is the official SDK's `{ content: [...] }`. */
const toolResultOf: Accept = (value) => {
  if (typeof value === "string") return Effect.succeed(value)
  const fields = objectOrEmpty(value)
  const { content } = fields
  const isResult = Array.isArray(content) && Object.keys(fields).every((key) => resultFields.has(key))
  if (!isResult || isToolResult(value)) return executed(value ?? [])
  return Effect.succeed({ ...fields, content: content.map(asBlock), [ToolResultTypeId]: true })
}

const handlerFor = ({ _tag, options }: AnyItem, execute: Plain): Plain => {
  if (_tag === "Resource") return () => callNow(execute, executed)
  const accept = _tag === "Tool" && options.output === undefined ? toolResultOf : executed
  return (input, ...more) => callNow((call) => execute(input, call, ...more), accept)
}

/** A completer is a function either way, so one that gives an effect is as right as one that gives a list. */
const suggestionsOf: Accept = (value) => {
  if (Effect.isEffect(value)) return value as Effect.Effect<unknown, unknown>
  return Array.isArray(value)
    ? Effect.succeed(value)
    : Effect.die(new Mistake("A completer must give a list of strings"))
}

const completerFor = (complete: unknown): unknown =>
  isFunction(complete)
    ? (value: unknown, others: unknown) => callNow((call) => complete(value, others, call), suggestionsOf)
    : complete

const isAsync = (handler: unknown): boolean => Object.prototype.toString.call(handler) === "[object AsyncFunction]"

/** The item with an `Effect` in the place of each plain or async function. */
export const withEffects = (item: AnyItem, key: string): Effect.Effect<AnyItem, InvalidConfig> =>
  Effect.gen(function* () {
    const { execute, handler, visible, list, complete } = item.options as unknown as JsonObject
    if ((execute === undefined) === (handler === undefined)) {
      const problem = handler === undefined ? "needs a handler, or execute" : "has both handler and execute; keep one"
      return yield* new InvalidConfig({ field: key, problem })
    }
    if (isAsync(handler)) yield* warn(`The handler of ${key} is async, but must give an Effect. Rename it to execute`)
    const completers = Object.entries(objectOrEmpty(complete)).map(
      ([name, each]) => [name, completerFor(each)] as const
    )
    const options = {
      ...item.options,
      handler: isFunction(execute) ? handlerFor(item, execute) : handler,
      ...(isFunction(visible) && { visible: Effect.suspend(() => callNow(visible, valueOf("visible"))) }),
      ...(isFunction(list) && { list: Effect.suspend(() => callNow(list, valueOf("list"))) }),
      ...(complete !== undefined && { complete: Object.fromEntries(completers) })
    }
    return { ...item, options } as AnyItem
  })
