/** The accounts of a config file, and the headers or variables that take a user's token from one. */
import * as Account from "../../../Account.ts"
import type { PlainCall } from "../../server/call/plainCall.ts"
import type { PerCall } from "../../server/call/perCall.ts"
import type { Field } from "./document.ts"
import { filled, type Surroundings } from "./variables.ts"

export type Accounts = ReadonlyMap<string, Account.Account>

const reference = /\$\{account:([^{}]*)\}/g

const accountIn = (field: Field, around: Surroundings): Account.Account => {
  const { secret, ...options } = filled<Account.OAuthOptions & { readonly secret?: string }>(field, around)
  const [other] = Object.keys(options)
  if (secret !== undefined && other !== undefined) throw new Error(field.get(other).says("cannot go with secret"))
  if (secret === undefined && options.clientId === undefined)
    throw new Error(field.says("needs either secret, or a clientId for OAuth"))
  return field.reading(() =>
    secret === undefined ? Account.oauth(field.key, options) : Account.secret(field.key, { label: secret })
  )
}

export const accountsIn = (section: Field, around: Surroundings): Accounts =>
  new Map(section.members().map((field) => [field.key, accountIn(field, around)]))

export const accountNamed = (name: string, field: Field, accounts: Accounts): Account.Account => {
  const account = accounts.get(name)
  if (account !== undefined) return account
  throw new Error(field.says(`names the account ${JSON.stringify(name)}, which is not under accounts`))
}

/** The names of the accounts in a text. */
export const referencesIn = (text: string): Array<string> => [...text.matchAll(reference)].map(([, name]) => name!)

/** `values` as they are, or a function of the call if one of them names an account. `field` is where they are written. */
export const withAccounts = (
  values: Readonly<Record<string, string>> | undefined,
  field: Field,
  accounts: Accounts
): PerCall | undefined => {
  const entries = Object.entries(values ?? {})
  const used = new Set(
    entries.flatMap(([key, text]) => referencesIn(text).map((name) => accountNamed(name, field.get(key), accounts)))
  )
  if (used.size === 0) return values
  return async (call: PlainCall) => {
    const tokens = new Map<string, string>()
    for (const account of used) tokens.set(account.name, await call.token(account))
    return Object.fromEntries(
      entries.map(([key, text]) => [key, text.replace(reference, (_, name: string) => tokens.get(name)!)])
    )
  }
}
