/** Our own keys in the entry of a server or an API, as options of `Gateway.mount` and `OpenApi.tools`. */
import type * as Gateway from "../../../Gateway.ts"
import type * as OpenApi from "../../../OpenApi.ts"
import type { Address } from "../../client/target.ts"
import { isBaseUrl } from "../../features/openapi/settings.ts"
import { keysIn } from "../document.ts"
import { isHttpUrl } from "../target.ts"
import { accountNamed, type Accounts, referencesIn, withAccounts } from "./accounts.ts"
import type { Field } from "./document.ts"
import { headersOf, withHome } from "./entry.ts"
import { type ApiEntry, millisOf, type ServerEntry } from "./schema.ts"
import { expand, filled, type Surroundings } from "./variables.ts"

export interface Api {
  readonly field: Field
  /** A URL, or an absolute path. */
  readonly location: string
  readonly options: OpenApi.Options
  /** The parts of `baseUrl` that are known to be keys. */
  readonly keys: ReadonlyArray<string>
}

const policyOf = ({
  include,
  exclude,
  timeout,
  rateLimit
}: ServerEntry | ApiEntry): Pick<Gateway.Options, "include" | "exclude" | "timeout" | "rateLimit"> => ({
  include,
  exclude,
  timeout: timeout === undefined ? undefined : millisOf(timeout),
  rateLimit: rateLimit && { limit: rateLimit.limit, window: millisOf(rateLimit.window) }
})

/** Other users of the machine can read arguments, and logs have URLs. */
const refuseAccountsIn = (fields: ReadonlyArray<Field>): void => {
  const field = fields.find(({ value }) => referencesIn(JSON.stringify(value ?? "")).length > 0)
  if (field !== undefined) throw new Error(field.says("cannot have an account's token; give that in env or headers"))
}

export const serverIn = (
  field: Field,
  address: Address,
  accounts: Accounts,
  around: Surroundings
): readonly [Gateway.Target, Gateway.Options] => {
  const entry = field.value as ServerEntry
  const [isUrl, { isolation, maxProcesses }] = ["url" in address, entry]
  const others = isUrl ? ["command", "args", "env", "envFile", "cwd", "maxProcesses"] : ["url", "headers", "oauth"]
  const stray = others.map((name) => field.get(name)).find(({ present }) => present)
  if (stray !== undefined) throw new Error(stray.says(`cannot go with a ${isUrl ? "url" : "command"}`))
  refuseAccountsIn(["command", "args", "cwd", "url"].map((name) => field.get(name)))
  const target: Gateway.Target =
    "url" in address
      ? {
          url: address.url,
          headers: withAccounts(address.headers, field.get("headers"), accounts),
          ...(entry.oauth && { oauth: filled<true>(field.get("oauth"), around) })
        }
      : { ...address, env: withAccounts(address.env, field.get("env"), accounts) }
  return [target, { ...policyOf(entry), isolation, maxProcesses }]
}

export const apiIn = (field: Field, prefix: string | undefined, accounts: Accounts, around: Surroundings): Api => {
  const entry = field.value as ApiEntry
  const [document, base] = [field.get("document"), field.get("baseUrl")]
  refuseAccountsIn([document, base])
  const location = expand(document, around, "is needed").trim()
  const baseUrl = base.present ? expand(base, around, "is needed").trim() : undefined
  if (baseUrl !== undefined && !isBaseUrl(baseUrl))
    throw new Error(base.says("must be an http or https URL, with no user name or password"))
  const options = {
    ...policyOf(entry),
    name: field.key,
    prefix,
    baseUrl,
    readOnly: entry.readOnly,
    headers: withAccounts(headersOf(field, around), field.get("headers"), accounts),
    account: entry.account === undefined ? undefined : accountNamed(entry.account, field.get("account"), accounts)
  }
  const keys = keysIn(entry.baseUrl, around.env)
  return { field, location: isHttpUrl(location) ? location : field.beside(withHome(location)), options, keys }
}
