/**
 * The clients that may ask for a login. Anybody may register one, so none is stored: a client's id is its own description, with
 * the hash of its secret. Whoever alters an id has only described another client, which has no consent and no tokens.
 */
import { arrayOrEmpty } from "../../base/arrays.ts"
import { type JsonObject, parseOrUndefined } from "../../base/json.ts"
import { decodeBase64, encodeBase64, toUtf8 } from "../../base/platform.ts"

const format = "c1."

/** Ids travel in URLs and cookies. */
export const maxClientIdLength = 2048
const maxNameLength = 80

const isHttps = (uri: unknown): boolean => typeof uri === "string" && uri.startsWith("https:")

/**
 * What we take of a client's metadata. The rest would be refused for features that are off here, or would have us fetch
 * something. `native` allows http on loopback at any port, an application's own scheme, and https, though not on loopback.
 */
export const usable = ({ client_name: name, redirect_uris, token_endpoint_auth_method }: JsonObject): JsonObject => ({
  client_name: (typeof name === "string" && name.slice(0, maxNameLength)) || undefined,
  redirect_uris,
  token_endpoint_auth_method: token_endpoint_auth_method ?? undefined,
  application_type: arrayOrEmpty(redirect_uris).every(isHttps) ? "web" : "native",
  grant_types: ["authorization_code", "refresh_token"],
  response_types: ["code"]
})

/** `hash` is that of its secret. A client with none gets a random one too, which makes its id its own. */
export const clientIdFor = (metadata: JsonObject, hash: string): string => {
  const { client_name: name, redirect_uris: uris, token_endpoint_auth_method: method } = metadata
  return format + encodeBase64(toUtf8(JSON.stringify([name, uris, method, hash])), "base64url")
}

/** The client that an id describes. Its `client_secret` is the hash of the real one. */
export const clientIn = (id: string): JsonObject | undefined => {
  if (!id.startsWith(format) || id.length > maxClientIdLength) return undefined
  const fields = parseOrUndefined(new TextDecoder().decode(decodeBase64(id.slice(format.length))))
  const [client_name, redirect_uris, token_endpoint_auth_method, hash] = Array.isArray(fields) ? fields : []
  const metadata = usable({ client_name, redirect_uris, token_endpoint_auth_method })
  if (typeof hash !== "string" || clientIdFor(metadata, hash) !== id) return undefined
  return { ...metadata, client_id: id, client_secret: hash }
}
