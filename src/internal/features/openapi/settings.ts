/** The options of `OpenApi.tools`, checked once. */
import * as Effect from "effect/Effect"
import { InvalidConfig } from "../../../Errors.ts"
import { isObject, typeOf } from "../../base/json.ts"
import { isPrefix, prefixRule } from "../../base/names.ts"
import { checkOptions, type Types } from "../../base/options.ts"
import { type Account, bearerOf, isAccount } from "../../server/call/accounts.ts"
import { isPerCall, type PerCall, valuesFor } from "../../server/call/perCall.ts"
import { type Policy, policyTypes } from "../options.ts"
import type { Folder } from "./files.ts"

/** The options of `OpenApi.tools`. Tool options, such as `timeout`, apply to each operation. */
export interface Options<R = never> extends Policy<R> {
  /** The API's name, which `access` and `audit` get as `upstream`. The default is the host that requests go to. */
  readonly name?: string | undefined
  /** A prefix for the name of each tool, such as `"pets_"`. */
  readonly prefix?: string | undefined
  /** The URL that requests go to, such as `"https://api.example.com/v2"`. It replaces the document's servers, but a bare origin keeps the path of a relative one. */
  readonly baseUrl?: string | undefined
  /**
   * Headers to send to the API's own origin, and to no other. They are never shown to clients. A function of the call
   * can return each caller's own key.
   */
  readonly headers?: PerCall | undefined
  /** The account whose token each caller sends, as `Authorization: Bearer`. For another header, use `call.token` in `headers`. */
  readonly account?: Account | undefined
  /** Serves only these, by tool name, `operationId`, `tag:NAME` or `method:GET`. `*` stands for any text. */
  readonly include?: ReadonlyArray<string> | undefined
  /**
   * Leaves these out, even if they are included. Case is ignored. A name or a tag that matches no operation fails the start.
   */
  readonly exclude?: ReadonlyArray<string> | undefined
  /** Serves only GET, HEAD, OPTIONS and QUERY. */
  readonly readOnly?: boolean | undefined
}

/** What only the command knows. */
export interface FromCommand {
  /** Where the document came from. Its servers may be relative to it. */
  readonly documentUrl: string | undefined
  readonly folder: Folder | undefined
  /** The parts of `baseUrl` that are known to be keys. */
  readonly keys: ReadonlyArray<string>
  /** What the user calls `exclude`. */
  readonly excludeField: string
}

export interface Settings extends Omit<Options, keyof Policy | "account">, Omit<FromCommand, "folder"> {
  readonly hasHeaders: boolean
  /** The headers that are known to be set, in lower case. */
  readonly preset: ReadonlySet<string>
  readonly policy: Policy<unknown>
  /** With paging, this much of a response is read even if one result cannot hold it. */
  readonly leastResponseBytes?: number
  /** False under tool search, where clients are not given the list. */
  readonly isListed?: boolean
}

const types: Types<Options> = {
  name: "string",
  prefix: "string",
  baseUrl: "string",
  headers: "other",
  account: "object",
  include: "array",
  exclude: "array",
  readOnly: "boolean",
  ...policyTypes
}

export const owner = "OpenApi.tools"

const invalid = (field: string, problem: string): InvalidConfig =>
  new InvalidConfig({ field: `${owner}.${field}`, problem })

export const isBaseUrl = (text: string): boolean => /^https?:\/\/[^/@]+(?:\/|$)/i.test(text) && URL.canParse(text)

export const settingsOf: (
  options: Options<unknown>,
  command: FromCommand | undefined
) => Effect.Effect<Settings, InvalidConfig> = Effect.fnUntraced(function* (
  options: Options<unknown>,
  command: FromCommand | undefined
) {
  yield* checkOptions(options, types, owner)
  const { name, prefix, baseUrl, headers, account, include, exclude, readOnly, ...policy } = options
  for (const [field, patterns = []] of Object.entries({ include, exclude })) {
    if (patterns.some((pattern) => typeof pattern !== "string")) return yield* invalid(field, "must hold only strings")
  }
  if (!isPrefix(prefix ?? "")) return yield* invalid("prefix", prefixRule)
  if (baseUrl !== undefined && !isBaseUrl(baseUrl)) {
    return yield* invalid("baseUrl", "must be an http or https URL, with no user name or password")
  }
  if (headers !== undefined && !isObject(headers) && typeof headers !== "function") {
    return yield* invalid("headers", `must be of type object or function, not ${typeOf(headers)}`)
  }
  const isFixed = isObject(headers) && !isPerCall(headers)
  const fixed = isFixed ? [...(headers instanceof Headers ? headers : Object.entries(headers))] : []
  const preset = new Set(fixed.flatMap(([name, value]) => (value === undefined ? [] : [name.toLowerCase()])))
  if (account !== undefined) {
    if (!isAccount(account)) return yield* invalid("account", "must be made by Account.oauth or Account.secret")
    if (preset.has("authorization")) return yield* invalid("account", "cannot go with an Authorization header")
    preset.add("authorization")
  }
  const hasHeaders = preset.size > 0 || (!isFixed && headers !== undefined)
  const { documentUrl, keys = [], excludeField = `${owner}.exclude` } = command ?? {}
  return {
    name,
    prefix,
    baseUrl,
    headers: account === undefined ? headers : bearerOf(account, valuesFor("headers", headers)),
    hasHeaders,
    include,
    exclude,
    excludeField,
    readOnly,
    documentUrl,
    keys,
    preset,
    policy
  }
})
