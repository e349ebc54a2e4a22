/** A fixed table of API keys: what can be wrong with one, and how a key is found in it. */
import { isObject, type JsonObject, quote } from "../../base/json.ts"
import { digest } from "../../base/platform.ts"
import { isScope } from "../../server/catalog/tools.ts"
import { unwrapKey } from "../../dispatch/contract.ts"
import type { Identity } from "./verifier.ts"

/** What stands in a key's place when a variable is unset, was never expanded, or is still a `Redacted`. */
export const isPlaceholder = (key: string): boolean =>
  /^(?:undefined|null|\$\{.*\}|\$[A-Z][A-Z_]*|%[A-Z][A-Z_]*%|<.*>)$/.test(key)

/** Goes after words that name the key. */
export const objectionToKey = (pasted: string): string | undefined => {
  const key = unwrapKey(pasted)
  if (key === undefined || !/^[!-~]+$/.test(key))
    return "that is empty, or has a space, a quote or a character that is not ASCII inside it"
  return isPlaceholder(key) ? 'that is "undefined" or another placeholder; check that its variable is set' : undefined
}

const objectionToEntry = (pasted: string, owner: unknown, earlier: Set<string>): string | undefined => {
  if (!isObject(owner) || typeof owner.caller !== "string" || owner.caller === "") {
    return 'must map each key to its owner, such as { [key]: { caller: "ada" } }'
  }
  const { caller, scopes = [], ...others } = owner
  const entry = `has a key for ${quote(caller)}`
  if (Object.keys(others).length > 0) return `${entry} with an option other than caller and scopes`
  if (!Array.isArray(scopes) || !scopes.every((scope) => typeof scope === "string" && isScope(scope))) {
    return `${entry} whose scopes are not an array of scopes, such as ["read"]`
  }
  const objection = objectionToKey(pasted)
  if (objection !== undefined) return `${entry} ${objection}`
  const key = unwrapKey(pasted)!
  if (earlier.has(key)) return `${entry} that is in the table twice`
  earlier.add(key)
  return undefined
}

/** The words name a key by its caller, and never repeat it. */
export const objectionToTable = (keys: JsonObject): string | undefined => {
  const entries = Object.entries(keys)
  if (entries.length === 0) return "must be a plain object with at least one key"
  const earlier = new Set<string>()
  return entries.map(([key, owner]) => objectionToEntry(key, owner, earlier)).find(Boolean)
}

/**
 * Only digests under a secret salt are compared, so the time of a lookup says nothing of how near a guess was, and does not
 * grow with the table. The salt is made on first need, since workerd gives no random values while a module loads.
 */
export const lookupIn = (keys: Readonly<Record<string, Identity>>): ((key: string) => Identity | undefined) => {
  const entries = Object.entries(keys)
  let salt: string | undefined
  const salted = (key: string): string => digest(`${(salt ??= crypto.randomUUID())}${key}`)
  let owners: Map<string, Identity> | undefined
  return (key) => {
    owners ??= new Map(entries.map(([pasted, owner]) => [salted(unwrapKey(pasted)!), owner]))
    return owners.get(salted(key))
  }
}
