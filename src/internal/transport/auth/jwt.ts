/** The checks that a JWT must pass. Each failure that is the token's fault is a `TokenRefused`. */
import { decodeJwt, errors, type JWTPayload, jwtVerify, type JWTVerifyGetKey, type JWTVerifyResult } from "jose"
import { isAbsent, objectOrEmpty } from "../../base/json.ts"
import { objectionToPurpose } from "./purpose.ts"
import { type Check, tokenRefused } from "./refusal.ts"

export interface Expected {
  readonly keys: JWTVerifyGetKey
  readonly issuers: ReadonlyArray<string>
  readonly audiences: ReadonlyArray<string>
  readonly clientsWithoutAudience: ReadonlyArray<string>
  readonly allowIdTokenClaims: boolean
}

const timeRules = { requiredClaims: ["exp"], clockTolerance: 5 }

/** The failures that are the token's fault, and not the key server's. */
const faults = [
  [errors.JWTInvalid, "malformed"],
  [errors.JWSInvalid, "malformed"],
  [errors.JWTExpired, "expired"],
  [errors.JWSSignatureVerificationFailed, "signature"],
  [errors.JOSEAlgNotAllowed, "algorithm"],
  [errors.JOSENotSupported, "algorithm"],
  [errors.JWKSNoMatchingKey, "key"]
] as const

const checkBehind = (error: unknown): Check | undefined => {
  if (!(error instanceof errors.JWTClaimValidationFailed)) return faults.find(([fault]) => error instanceof fault)?.[1]
  if (error.claim === "exp") return "noExpiry"
  return error.claim === "nbf" && error.reason === "check_failed" ? "early" : "malformed"
}

/** A token need not name its key, and while keys rotate, several may fit it. */
const verifyWithAny = async (token: string, keys: JWTVerifyGetKey): Promise<JWTVerifyResult> => {
  try {
    return await jwtVerify(token, keys, timeRules)
  } catch (error) {
    if (!(error instanceof errors.JWKSMultipleMatchingKeys)) throw error
    for await (const key of error) {
      try {
        return await jwtVerify(token, key, timeRules)
      } catch (failure) {
        // Claims are checked only once the signature has passed, so this is the token's key.
        if (failure instanceof errors.JWTExpired || failure instanceof errors.JWTClaimValidationFailed) throw failure
      }
    }
    throw new errors.JWSSignatureVerificationFailed()
  }
}

const unverifiedClaimsOf = (token: string): JWTPayload => {
  try {
    return decodeJwt(token)
  } catch {
    // `eyJ` is how the JSON of a JOSE header begins, in base64url.
    throw tokenRefused(/^eyJ[\w-]*(?:\.[\w-]*){4}$/.test(token) ? "encrypted" : "opaque")
  }
}

const claimsIfJwt = (token: string): JWTPayload | undefined => {
  try {
    return token.includes(".") ? decodeJwt(token) : undefined
  } catch {
    return undefined
  }
}

/**
 * Whether a token is only for the holder of a key (RFC 7800), of which a bearer gives no proof. A verifier may have left
 * the claim out of what it found, or have spread an introspection response beside `caller`.
 */
export const isBound = (token: string, found: { readonly claims?: unknown }): boolean =>
  [found, found.claims, claimsIfJwt(token)].some((claims) => !isAbsent(objectOrEmpty(claims).cnf))

const differsBySlash = (given: unknown, wanted: ReadonlyArray<string>): boolean =>
  typeof given === "string" && wanted.some((each) => given === `${each}/` || each === `${given}/`)

const objectionToIssuer = ({ iss }: JWTPayload, { issuers }: Expected): Check | undefined => {
  if (iss !== undefined && issuers.includes(iss)) return undefined
  return differsBySlash(iss, issuers) ? "issuerSlash" : "issuer"
}

const objectionToAudience = (claims: JWTPayload, expected: Expected): Check | undefined => {
  const { audiences, clientsWithoutAudience } = expected
  if (isAbsent(claims.aud)) {
    if (clientsWithoutAudience.length === 0) return "noAudience"
    return clientsWithoutAudience.some((client) => client === claims.client_id) ? undefined : "client"
  }
  const given = [claims.aud].flat()
  if (given.some((audience) => audiences.includes(audience))) return undefined
  return given.some((audience) => differsBySlash(audience, audiences)) ? "audienceSlash" : "audience"
}

/** The claims of a token that passes every check. */
export const verifiedClaimsOf = async (token: string, expected: Expected): Promise<JWTPayload> => {
  // The issuer comes first, or another issuer's token would be blamed on its key, and would cost a fetch of ours.
  const foreign = objectionToIssuer(unverifiedClaimsOf(token), expected)
  if (foreign !== undefined) throw tokenRefused(foreign)
  const { payload, protectedHeader } = await verifyWithAny(token, expected.keys).catch((error: unknown) => {
    const check = checkBehind(error)
    throw check === undefined ? error : tokenRefused(check)
  })
  const failed =
    objectionToPurpose(protectedHeader.typ, payload, expected.allowIdTokenClaims) ??
    objectionToAudience(payload, expected)
  if (failed !== undefined) throw tokenRefused(failed)
  return payload
}
