/** Tells an access token from the other JWTs that an issuer signs with the same keys (RFC 8725, section 3.12). */
import { isAbsent, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import type { Check } from "./refusal.ts"

type Purpose = "access" | Extract<Check, "idToken" | "refreshToken" | "logoutToken">

/** What issuers call each kind of token, in the header's `typ` or in a claim. */
const names: ReadonlyArray<readonly [Purpose, RegExp]> = [
  ["access", /^(?:(?:.*-)?at|access|bearer)(?:[_-]?token)?(?:\+jwt)?$/i],
  ["idToken", /^id(?:[_-]?token)?(?:\+jwt)?$/i],
  ["refreshToken", /^(?:rt|refresh|offline)(?:[_-]?token)?(?:\+jwt)?$/i],
  ["logoutToken", /^(?:logout|secevent)(?:[_-]?token)?(?:\+jwt)?$/i]
]
/** Cognito names the kind in `token_use`, and Keycloak in `typ`. */
const namingClaims = ["token_use", "typ", "token_type", "tokenName"]
/** Types that say only how the token is encoded. */
const generic = /^(?:jwt|jws|jose|)$/i
/** OpenID Connect defines these for ID tokens alone. */
const hashClaims = ["at_hash", "c_hash", "s_hash"]

const purposeNamed = (name: unknown): Purpose | undefined =>
  typeof name === "string" ? names.find(([, pattern]) => pattern.test(name))?.[0] : undefined

/** The check that a token fails if it can be told not to be an access token. */
export const objectionToPurpose = (
  typ: unknown,
  claims: JsonObject,
  allowIdTokenClaims: boolean
): Check | undefined => {
  const type = typeof typ === "string" ? typ.replace(/^application\//i, "") : (typ ?? "")
  if (typeof type !== "string" || (purposeNamed(type) === undefined && !generic.test(type))) return "type"
  const stated = [type, ...namingClaims.map((name) => claims[name])].map(purposeNamed)
  const other = stated.find((purpose) => purpose !== undefined && purpose !== "access")
  if (other !== undefined) return other
  // The events of a logout token, or of any security event token, are keyed by URI.
  if (Object.keys(objectOrEmpty(claims.events)).some((event) => URL.canParse(event))) return "logoutToken"
  if (stated.includes("access") || allowIdTokenClaims) return undefined
  if (hashClaims.some((name) => !isAbsent(claims[name]))) return "idTokenClaims"
  // Some issuers copy the nonce into access tokens too, but those have scopes.
  return !isAbsent(claims.nonce) && isAbsent(claims.scope ?? claims.scp) ? "idTokenClaims" : undefined
}
