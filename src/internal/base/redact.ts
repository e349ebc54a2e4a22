/** Hides known secrets in what another server sends back, however it has escaped them. */
import { encodeBase64, toUtf8 } from "./platform.ts"

/** A shorter value occurs by chance, and so is hidden only as a whole word. */
export const distinctLength = 8

const entities: Readonly<Record<string, string>> = { "&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos" }

/** One character as itself, or as JSON, a URL or HTML may escape it. */
const spellings = (character: string): string => {
  const code = character.charCodeAt(0)
  const hex = code.toString(16).padStart(4, "0")
  const forms = [
    String.raw`\\{0,3}\u${hex}`,
    String.raw`\\{1,2}u${hex}`,
    `%(?:25)?${hex.slice(2)}`,
    ...(code < 0x80 ? [] : [[...toUtf8(character)].map((byte) => `%(?:25)?${byte.toString(16)}`).join("")]),
    `&(?:#0{0,3}${code}|#x0{0,3}${code.toString(16)}|${entities[character] ?? "#"});`,
    ...(character === " " ? [String.raw`\+`] : [])
  ]
  return `(?:${forms.join("|")})`
}

const patternOf = (secret: string): RegExp => {
  const source = secret.replace(/[^A-Za-z\d]/g, spellings)
  // A word also begins after an escape, as in a link whose equals sign is encoded.
  const word = String.raw`(?:(?<![a-z\d])|(?<=%[\da-f]{2}|\\u[\da-f]{4}))${source}(?![a-z\d])`
  return new RegExp(secret.length < distinctLength ? word : source, "gi")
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

export type Redact = (text: string) => string

/** A pattern is slow to compile. No escape changes a letter or a digit, so a text that lacks those needs none. */
const escapedHider = (secret: string): Redact => {
  const runs = secret.split(/[^A-Za-z\d]+/)
  let pattern: RegExp | undefined
  return (text) =>
    runs.every((run) => text.includes(run)) ? text.replace((pattern ??= patternOf(secret)), mark) : text
}

export const redactorOf = (values: ReadonlyArray<string>): Redact => {
  const secrets = [...new Set(values)]
    .flatMap((secret) => (secret.length < distinctLength ? [secret] : [secret, encodeBase64(toUtf8(secret))]))
    .flatMap(piecesOf)
    .sort((a, b) => b.length - a.length)
  const [hiders, shortest] = [secrets.map(escapedHider), secrets.at(-1)?.length ?? Infinity]
  return (text) =>
    text.length < shortest ? text : hiders.reduce((shown, hide) => hide(shown), secrets.reduce(hideExact, text))
}

/** Changes each string and key in parsed JSON. That is done in place, since a copy could take far more memory. */
export const redactAll = <A>(value: A, redact: Redact): A => {
  if (typeof value === "string") return redact(value) as A
  if (typeof value !== "object" || value === null) return value
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    const member: unknown = Reflect.get(value, key)
    const [name, shown] = [redactAll(key, redact), redactAll(member, redact)]
    if (name !== key) Reflect.deleteProperty(value, key)
    if (name !== key || shown !== member) Reflect.set(value, name, shown)
  }
  return value
}
