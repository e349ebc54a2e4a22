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
export const normalize = (uri: string): string => {
  if (uri.length > maxUriLength) return uri
  const [, scheme = "", authority = "", path = "", rest = ""] = parts.exec(withUsualEscapes(uri))!
  return scheme.toLowerCase() + authority + withoutDotSegments(path) + rest
}

/** A normalized URI with its host in lower case. */
export const withLowerCaseHost = (normalized: string): string =>
  normalized.replace(/^([a-z\d+.-]+:\/\/(?:[^/?#@]*@)?)([^/?#]*)/, (_, before: string, host: string) =>
    before.concat(host.replace(/%..|[A-Z]/g, (found) => (found.length === 1 ? found.toLowerCase() : found)))
  )
