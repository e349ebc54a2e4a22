/** Hides the values of the configured headers in what an API sends back. */
import { decodeBase64, encodeBase64, toUtf8 } from "../base/platform.ts"

/** To hide a media type or a version would only damage the data. */
const publicHeader = /^(?:accept(?:-.*)?|content-type|user-agent|(?:.*-)?version)$/
const credentialHeader = /auth|key|token|secret|pass|session|cookie|signature|credential/

/** A shorter value occurs by chance. It is hidden only if it is a credential, and only as a whole word. */
const distinctLength = 8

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

const entities: Readonly<Record<string, string>> = { "&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos" }

/** One character as itself, or as JSON, a URL or HTML may escape it. */
const spellings = (character: string): string => {
  const code = character.charCodeAt(0)
  const hex = code.toString(16).padStart(4, "0")
  const forms = [
    String.raw`\\{0,3}\u${hex}`,
    String.raw`\\{1,2}u${hex}`,
    `%(?:25)?${hex.slice(2)}`,
    `&(?:#0{0,3}${code}|#x0{0,3}${code.toString(16)}|${entities[character] ?? "#"});`,
    ...(character === " " ? [String.raw`\+`] : [])
  ]
  return `(?:${forms.join("|")})`
}

const patternOf = (secret: string): RegExp => {
  const source = secret.replace(/[^A-Za-z\d]/g, spellings)
  return new RegExp(secret.length < distinctLength ? `(?<![a-z\\d])${source}(?![a-z\\d])` : source, "gi")
}

/** The pattern of a long token would be too large to compile, so that is hidden in pieces of about one length. */
const piecesOf = (secret: string): Array<string> => {
  const count = Math.ceil(secret.length / 256)
  const length = secret.length / count
  return Array.from({ length: count }, (_, index) =>
    secret.slice(Math.round(index * length), Math.round((index + 1) * length))
  )
}

const mark = "[redacted]"

const hideExact = (text: string, secret: string): string =>
  secret.length < distinctLength ? text : text.replaceAll(secret, mark)

/** A pattern is slow to compile. No escape changes a letter or a digit, so a text that lacks those needs none. */
const hideEscaped = (text: string, secret: string): string =>
  secret.split(/[^A-Za-z\d]+/).every((run) => text.includes(run)) ? text.replace(patternOf(secret), mark) : text

export type Redact = (text: string) => string

export const redactorOf = (configured: Headers): Redact => {
  const secrets = [...configured]
    .filter(([name, value]) => (value.length < distinctLength ? credentialHeader.test(name) : !publicHeader.test(name)))
    .flatMap(([name, value]) => [value, ...partsOf(name, value)])
    .flatMap((secret) => (secret.length < distinctLength ? [secret] : [secret, encodeBase64(toUtf8(secret))]))
    .flatMap(piecesOf)
    .sort((a, b) => b.length - a.length)
  return (text) => secrets.reduce(hideEscaped, secrets.reduce(hideExact, text))
}
