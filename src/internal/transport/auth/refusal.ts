/** Why an access token or API key was refused, in words for the challenge and the log. */
import { TokenRefused } from "../../base/errors.ts"

/** Each text is fixed, so that no part of a token is repeated, and has only the characters that RFC 6750 allows. */
const descriptions = {
  noApiKey: "An API key is required, as Authorization: Bearer <key> or as X-API-Key: <key>",
  apiKey: "The API key is not valid (X-API-Key is read only if Authorization holds no token)",
  placeholder: "The API key is a placeholder, such as the name of a variable that the client has not set",
  noCaller: "The application found no user for this request, and did not give Auth.anonymous as its caller",
  notIssued: "The token or key was not issued by this server, or has expired or been revoked",
  opaque: "The token is opaque or malformed, and this server takes only signed JWTs",
  encrypted: "The token is encrypted, and this server takes only signed JWTs",
  malformed: "The token is a malformed JWT",
  issuer: "The token's issuer (iss) is missing, or is not the one that this server trusts",
  issuerSlash: "The token's issuer (iss) differs by a trailing slash from the one that this server trusts",
  algorithm: "The token's algorithm (alg) or a critical header (crit) is not supported",
  key: "The token's signing key (kid) is not among the issuer's published keys",
  signature: "The token's signature is not valid",
  expired: "The token has expired (exp)",
  noExpiry: "The token has no valid expiry (exp)",
  early: "The token is not valid yet (nbf)",
  audience: "The token's audience (aud) is not this server",
  audienceSlash: "The token's audience (aud) differs by a trailing slash from this server's",
  noAudience: "The token has no audience (aud)",
  client: "The token has no audience (aud), and its client (client_id) is not one that may omit it",
  subject: "The token has no subject (sub or client_id)",
  bound: "The token is bound to a key (cnf), and cannot be used as a bearer token",
  type: "The token's type (typ) is not that of an access token",
  idToken: "The token is an ID token, not an access token",
  idTokenClaims: "The token has the claims of an ID token (a nonce or a hash), and allowIdTokenClaims is not set",
  refreshToken: "The token is a refresh token, not an access token",
  logoutToken: "The token is a logout token or another security event, not an access token"
} as const

export type Check = keyof typeof descriptions

export const tokenRefused = (check: Check): TokenRefused => new TokenRefused({ message: descriptions[check] })
