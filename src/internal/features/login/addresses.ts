/** Which email address a provider's claims prove, and the patterns that let one in. */
import type { JsonObject } from "../../base/json.ts"
import { filterOf } from "../../server/catalog/filter.ts"

export const google = "https://accounts.google.com"

const entra = /^https:\/\/login\.(?:microsoftonline\.(?:com|us)|partner\.microsoftonline\.cn)\/([^/]+)/i

export const entraTenantOf = (issuer: string): string | undefined => entra.exec(issuer)?.[1]

/** Anybody can make a user in one of these, with any address. The id is that of personal Microsoft accounts. */
export const isSharedTenant = (tenant: string | undefined): boolean =>
  /^(?:common|organizations|consumers|9188040d-6c67-4c5b-b112-36a304b66dad)$/i.test(tenant ?? "")

/** Only ASCII letters are folded: in Unicode, the lower case of the Kelvin sign is a `k`. */
const folded = (text: string): string => text.replace(/[A-Z]/g, (letter) => letter.toLowerCase())

const addressIn = (claim: unknown): string | undefined =>
  typeof claim === "string" && /^[^\s\p{C}@"]{1,64}@[^\s\p{C}@]{1,255}$/u.test(claim) ? folded(claim) : undefined

const isTrue = (claim: unknown): boolean => claim === true || claim === "true"

export interface Proven {
  readonly address: string
  /** False if the user has only shown, at some time, that mail to it reaches them. They may have left its domain since. */
  readonly isOfDomain: boolean
}

/**
 * Entra's `email` is whatever somebody typed, unless `xms_edov` vouches for it. A member's sign-in name is in a domain that the
 * tenant has verified. A guest's is not, and a guest has an `idp` of its own.
 */
const ofEntra = (claims: JsonObject, issuer: string): string | undefined => {
  const isMember = (claims.idp ?? issuer) === issuer && String(claims.acct as string) !== "1"
  const name = isMember ? addressIn(claims.preferred_username) : undefined
  return name ?? (isTrue(claims.xms_edov) ? addressIn(claims.email) : undefined)
}

/** Anybody can make a Google account for an address at work. Only one that the company manages has `hd`. */
export const provenIn = (claims: JsonObject, issuer: string): Proven | undefined => {
  const isEntra = entraTenantOf(issuer) !== undefined
  const address = isEntra
    ? ofEntra(claims, issuer)
    : isTrue(claims.email_verified)
      ? addressIn(claims.email)
      : undefined
  if (address === undefined) return undefined
  const domain = address.slice(address.indexOf("@") + 1)
  const managed = claims.hd ?? (issuer === google ? "gmail.com" : domain)
  return { address, isOfDomain: typeof managed === "string" && folded(managed) === domain }
}

/** A star in a domain stands for whole labels, since `*example.com` would also match `notexample.com`. */
export const isPattern = (pattern: string): boolean =>
  /^(?:\*|[^\s@,;]+@(?:\*|(?:\*\.)?[^\s@*,;.]+(?:\.[^\s@*,;.]+)*))$/.test(pattern.trim())

/** An address that is named in full needs no more than to be verified. */
export const matcherFor = (given: ReadonlyArray<string>): ((proven: Proven) => boolean) => {
  const patterns = given.map((pattern) => folded(pattern.trim()))
  const { allows } = filterOf(patterns)
  return ({ address, isOfDomain }) =>
    isOfDomain ? allows(address) : patterns.includes("*") || (!address.includes("*") && patterns.includes(address))
}
