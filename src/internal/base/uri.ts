/** The spellings of a URI that name the same thing: RFC 3986, section 6.2.2. */

/** Longer than any URI that a host or a proxy would carry. */
export const maxUriLength = 8192

const parts = /^([a-z][a-z\d+.-]*:)?(\/\/[^/?#]*)?([^?#]*)(.*)$/is
/** What a URI can hold only as an escape. Braces are left for templates, and half a surrogate pair has no escape. */
const unescaped = /[^\w.~:/?#[\]@!$&'()*+,;=%{}\p{Cs}-]+/gu

const withUsualEscapes = (text: string): string =>
  text
    .replace(/%[\da-f]{2}/gi, (escape) => {
      const character = String.fromCharCode(Number.parseInt(escape.slice(1), 16))
      return /[\w.~-]/.test(character) ? character : escape.toUpperCase()
    })
    .replace(unescaped, encodeURIComponent)

const withoutDotSegments = (path: string): string => {
  if (!path.startsWith("/")) return path
  const kept: Array<string> = []
  const segments = path.slice(1).split("/")
  for (const [index, segment] of segments.entries()) {
    if (segment === "..") kept.pop()
    if (segment !== "." && segment !== "..") kept.push(segment)
    else if (index === segments.length - 1) kept.push("")
  }
  return `/${kept.join("/")}`
}

/**
 * One spelling for the scheme, the escapes and the path. The host keeps its case, because in a URI such as `notes://Ab3`
 * that place holds an id.
 */
export const normalize = (uri: string, { keepDots = false } = {}): string => {
  if (uri.length > maxUriLength) return uri
  const [, scheme = "", authority = "", path = "", rest = ""] = parts.exec(withUsualEscapes(uri))!
  return scheme.toLowerCase() + authority + (keepDots ? path : withoutDotSegments(path)) + rest
}

/** Windows and URL parsers take a backslash for a slash. A path also ends at a query, a fragment, a parameter or a NUL. */
const dotSegment = /(?:^|[/\\])\.\.?(?:$|[/\\?#;\0])/

/** Text that is escaped more often than this is not looked into, and counts as having a dot segment. */
const maxEscapings = 8

/** Whether a text has a `.` or `..` segment, for a reader that unescapes it any number of times. */
export const hasDotSegment = (text: string, escapings = 0): boolean => {
  // URL parsers skip these characters.
  const plain = text.replace(/[\t\n\r]/g, "")
  if (escapings > maxEscapings || dotSegment.test(plain)) return true
  const decoded = plain.replace(/%[0-7][\da-f]/gi, decodeURIComponent)
  return decoded !== plain && hasDotSegment(decoded, escapings + 1)
}

/** A normalized URI with its host in lower case. */
export const withLowerCaseHost = (normalized: string): string =>
  normalized.replace(/^([a-z\d+.-]+:\/\/(?:[^/?#@]*@)?)([^/?#]*)/, (_, before: string, host: string) =>
    before.concat(host.replace(/%..|[A-Z]/g, (found) => (found.length === 1 ? found.toLowerCase() : found)))
  )

const loopback = /^(?:localhost|127(?:\.\d{1,3}){3}|\[::1\])(?::\d+)?$/i

/** `host` may have a port. */
export const isLoopback = (host: string): boolean => loopback.test(host)

/** Whether nobody on the way could read or alter what goes to this address. */
export const isSafe = (address: unknown): address is string => {
  if (typeof address !== "string" || !URL.canParse(address)) return false
  const { protocol, host } = new URL(address)
  return protocol === "https:" || (protocol === "http:" && isLoopback(host))
}

/** The escapes of `!$&'()*+,:;=@[]`. Those of `/`, `?` and `#` stay, since each would make another URI. */
const escapedDelimiter = /%(?:2[146-9A-C]|3[ABD]|40|5[BD])/g

/** A normalized URI with `@` for `%40`, and so on. Either spelling gives a template's handler the same variables. */
export const withPlainDelimiters = (normalized: string): string =>
  normalized.replace(escapedDelimiter, decodeURIComponent)
