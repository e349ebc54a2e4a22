/** The headers of a call: those of the options, and those that its arguments fill. */
import * as Effect from "effect/Effect"
import type { Call } from "../../../Call.ts"
import { escape, isAbsent, isObject, own, quote } from "../../base/json.ts"
import { Mistake } from "../../base/mistake.ts"
import { type Awaitable, callNow, type PlainCall } from "../../server/call/plainCall.ts"
import { type Arguments, isReservedHeader, type Operation } from "./operation.ts"
import { expand, isJsonType, refusal, verbatim } from "./requestStyles.ts"
import { assignmentsIn } from "./requestUrl.ts"

/** A header whose value is undefined is not sent. */
export type HeaderValues = Readonly<Record<string, string | undefined>>

/** Headers for every request, or a plain, async or Effect function that gives them for each call. */
export type HeadersOption =
  | HeaderValues
  | Effect.Effect<HeaderValues, unknown, Call>
  | ((call: PlainCall) => Awaitable<HeaderValues> | Effect.Effect<HeaderValues, unknown, Call>)

const asEffect = (value: unknown): Effect.Effect<unknown, unknown> =>
  Effect.isEffect(value) ? (value as Effect.Effect<unknown, unknown>) : Effect.succeed(value)

const toHeaders = (values: unknown): Headers => {
  if (!isObject(values)) throw new Mistake("The function in the option headers must give an object")
  const headers = new Headers()
  for (const [name, value] of values instanceof Headers ? values : Object.entries(values)) {
    try {
      if (!isAbsent(value)) headers.set(name, value as string)
    } catch {
      // The runtime's own message quotes the value. A name that is not one may be a whole line, with the value in it.
      throw new Mistake(`The header ${quote(name.replace(/[^\w-].*/s, "…"))} has a character that HTTP does not allow`)
    }
  }
  return headers
}

export const configuredHeaders = (option: HeadersOption | undefined): Effect.Effect<Headers, unknown> =>
  Effect.map(
    Effect.suspend(() => (typeof option === "function" ? callNow(option, asEffect) : asEffect(option ?? {}))),
    toHeaders
  )

/** A header is ASCII, and JSON can be written in it. */
const asciiJson = (json: string): string => json.replace(/[^ -~]/g, escape)

/** JSON is asked for first, since a model reads it best. */
export const acceptOf = ({ produces }: Operation): string => {
  const types = produces.filter((type) => /^[ -~]+$/.test(type))
  const json = types.filter(isJsonType)
  const others = types.filter((type) => !isJsonType(type)).map((type) => (json.length > 0 ? `${type};q=0.9` : type))
  return [...json, ...others].join(", ") || "*/*"
}

export const headersOf = (operation: Operation, args: Arguments, configured: Headers): Headers => {
  const headers = new Headers({ accept: acceptOf(operation) })
  for (const parameter of operation.parameters) {
    const { name, argument, contentType } = parameter
    const value = own(args, argument)
    if (parameter.in !== "header" || isAbsent(value) || isReservedHeader(name)) continue
    // Some servers read `_` in a name as `-`.
    if (configured.has(name) || configured.has(name.replaceAll("_", "-"))) continue
    const text = expand(name, value, parameter, isJsonType(contentType ?? "") ? asciiJson : verbatim)
    if (/[^\t -~]/.test(text)) throw refusal(argument, "is sent as a header, and must be printable ASCII")
    headers.set(name, text)
  }
  for (const [name, value] of configured) headers.set(name, value)
  const fixed = configured.get("cookie")?.split(/;\s*/).filter(Boolean) ?? []
  const names = fixed.map((cookie) => cookie.replace(/\s*=.*/, ""))
  const cookies = [...fixed, ...assignmentsIn("cookie", operation, args, names)]
  if (cookies.length > 0) headers.set("cookie", cookies.join("; "))
  return headers
}
