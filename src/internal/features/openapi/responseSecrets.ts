/** Finds the configured headers, and the keys of the base URL, in what an API sends back. */
import { decodeBase64 } from "../../base/platform.ts"
import { distinctLength, type Redact, redactorOf } from "../../base/redact.ts"

/** To hide a media type or a version would only damage the data. */
const publicHeader = /^(?:accept(?:-.*)?|content-type|user-agent|(?:.*-)?version)$/
const credentialHeader = /auth(?!or\b)|key|token|secret|pass|pwd|session|cookie|signature|credential/

/** An API may echo a part alone: the token after its scheme, the password of `Basic`, or one cookie. */
const partsOf = (name: string, value: string): Array<string> => {
  if (name === "cookie") {
    const values = value.split(";").map((cookie) => cookie.slice(cookie.indexOf("=") + 1).trim())
    return values.filter((each) => each.length >= distinctLength)
  }
  const [, scheme, token] = /^([\w-]+) +(\S.*)$/.exec(value) ?? []
  if (token === undefined || !credentialHeader.test(name)) return []
  if (scheme?.toLowerCase() !== "basic") return [token]
  const pair = new TextDecoder().decode(decodeBase64(token))
  const colon = pair.indexOf(":")
  return [token, pair, pair.slice(colon + 1) || pair.slice(0, colon)]
}

/** Such a name may also be that of a setting, as `sort_key` and `code` are. */
const keyName =
  /(?:key|token|secret|pass(?:word|wd)?|pwd|auth(?:orization)?|session|signature|credentials?)(?:[_-]?id)?$|^(?:sig|code|app[_-]?id)$/i
const surelyKeyName =
  /(?:api|app|access|auth|client|consumer|licen[cs]e|private|secret|subscription|user)[_-]?key$|(?:token|secret|passw(?:or)?d)$|^app[_-]?id$/i

/** Words, as a setting has them: `created_at`, or `contoso-production`. */
const words = /^[a-z]{1,15}(?:[_.,-][a-z]{1,15})*$/i

/** Whether the value of a parameter or a variable is hidden wherever it stands. To hide a setting would damage the data. */
export const isKey = (name: string, value: string): boolean =>
  surelyKeyName.test(name)
    ? !/^(?:true|false|\d?)$/i.test(value)
    : keyName.test(name)
      ? value.length >= distinctLength && !words.test(value)
      : /[a-z\d]{16}/i.test(value) && !value.includes(".")

const split = (pair: string): [name: string, value: string] => {
  const [, name = "", value = ""] = /^(?:([^=]*)=)?(.*)$/s.exec(pair)!
  return [name, value]
}

/** The pairs of a query that may hold a key, as they are written. */
const keyPairsIn = (url: string): Array<string> =>
  (url.includes("?") ? new URL(url).search.slice(1).split("&") : []).filter((pair) => {
    const [name, value] = split(pair)
    if (value === "" || /version$/i.test(name)) return false
    return (
      keyName.test(name) ||
      (value.length >= distinctLength && /[a-z]/i.test(value) && !words.test(value)) ||
      isKey(name, value)
    )
  })

/** As it is written, and decoded, with a plus sign read in both ways. What may be a setting is hidden only after its name. */
const valuesOf = (pair: string): Array<string> => {
  const value = isKey(...split(pair)) ? split(pair)[1] : pair
  const decoded = (text: string): string => new URLSearchParams(`v=${text}`).get("v")!
  return [value, decoded(value), decoded(value.replaceAll("+", "%2B"))]
}

/** Whether a text is made of words and short numbers, as `europe-west1` and a date are. */
const isPlain = (value: string): boolean =>
  value.split(/[\s.,:/_-]+/).every((run) => /^(?:[a-z]{1,15}\d?|[A-Z][a-z]{1,14}|[A-Z]{1,15}|v?\d{0,4})$/.test(run))

const identifierHeader = /(?:tenant|org|organi[sz]ation|project|workspace|team)(?:-id)?$|(?:account|user)-id$/

/** Whatever is not plainly a setting, such as an environment, a region or the id of a tenant. To hide one would damage the data. */
const isSecret = (name: string, value: string): boolean =>
  credentialHeader.test(name) ||
  !(value.length < distinctLength || publicHeader.test(name) || identifierHeader.test(name) || isPlain(value))

export interface Secrets {
  readonly redact: Redact
  /** Whether a path, or one pair of a query, holds a credential. */
  readonly holdsKey: (part: string) => boolean
}

export const secretsOf = (configured: Headers, baseUrl: string, keys: ReadonlyArray<string>): Secrets => {
  const pairs = keyPairsIn(baseUrl)
  const valuesIn = (headers: ReadonlyArray<[string, string]>): Array<string> => [
    ...headers.flatMap(([name, value]) => [value, ...partsOf(name, value)]),
    ...pairs.flatMap(valuesOf),
    ...keys
  ]
  const hidden = [...configured].filter(([name, value]) => isSecret(name, value))
  return {
    redact: redactorOf(valuesIn(hidden)),
    holdsKey: (part) => {
      const credentials = valuesIn(hidden.filter(([name]) => credentialHeader.test(name)))
      return (
        pairs.includes(part) || redactorOf(credentials.filter(({ length }) => length >= distinctLength))(part) !== part
      )
    }
  }
}
