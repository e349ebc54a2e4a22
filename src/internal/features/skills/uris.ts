/** The one spelling of a skill's URIs. macOS may store an accent apart from its letter, where text has the two as one. */
import { normalize } from "../../base/uri.ts"

const scheme = "skill://"

export const uriOf = (names: ReadonlyArray<string>): string =>
  scheme + names.map((name) => encodeURIComponent(name.normalize("NFC"))).join("/")

/** Undefined for a URI that cannot be a skill's. */
export const respell = (uri: string): string | undefined => {
  const normalized = normalize(uri)
  if (!normalized.startsWith(scheme)) return undefined
  try {
    return uriOf(normalized.slice(scheme.length).replace(/\/$/, "").split("/").map(decodeURIComponent))
  } catch {
    return undefined
  }
}
