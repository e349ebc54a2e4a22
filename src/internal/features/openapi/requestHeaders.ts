/** The headers of a call: those of the options, and those that its arguments fill. */
import { escape, isAbsent, own } from "../../base/json.ts"
import { type Arguments, isReservedHeader, type Operation } from "./operation.ts"
import { expand, isJsonType, refusal, verbatim } from "./requestStyles.ts"
import { assignmentsIn } from "./requestUrl.ts"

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
