/** An option, such as the headers for another server, that is either fixed or given anew for each call. */
import * as Effect from "effect/Effect"
import type { Call } from "../../../Call.ts"
import { isAbsent, isObject } from "../../base/json.ts"
import { Mistake } from "../../base/mistake.ts"
import { toHeaders } from "../../base/outbound.ts"
import { type Awaitable, callNow, type PlainCall } from "./plainCall.ts"

/** Texts by name. One that is undefined is left out. */
export type NamedValues = Readonly<Record<string, string | undefined>>

/** The values themselves, or an Effect or a plain, async or Effect function that gives them for each call. */
export type PerCall =
  | NamedValues
  | Effect.Effect<NamedValues, unknown, Call>
  | ((call: PlainCall) => Awaitable<NamedValues> | Effect.Effect<NamedValues, unknown, Call>)

export const isPerCall = (option: unknown): boolean => typeof option === "function" || Effect.isEffect(option)

const asEffect = (value: unknown): Effect.Effect<unknown, unknown> =>
  Effect.isEffect(value) ? (value as Effect.Effect<unknown, unknown>) : Effect.succeed(value)

/** It must run as part of a call. `field` is the option's name. */
export const valuesFor = (field: string, option: PerCall | undefined): Effect.Effect<Record<string, string>, unknown> =>
  Effect.map(
    Effect.suspend(() => (typeof option === "function" ? callNow(option, asEffect) : asEffect(option ?? {}))),
    (values) => {
      if (!isObject(values)) throw new Mistake(`The function in the option ${field} must give an object`)
      const entries = values instanceof Headers ? [...values] : Object.entries(values)
      return Object.fromEntries(
        entries.flatMap(([name, value]) => (isAbsent(value) ? [] : [[name, `${value as string}`]]))
      )
    }
  )

export const headersFor = (option: PerCall | undefined): Effect.Effect<Headers, unknown> =>
  Effect.map(valuesFor("headers", option), toHeaders)
