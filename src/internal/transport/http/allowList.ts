/** The entries of `allowedHosts` and `allowedOrigins`, which may hold wildcards. */

export interface AllowList {
  has(value: string): boolean
  /** The entries that can match nothing. */
  readonly useless: ReadonlyArray<string>
}

const label = "[\\w-]+"
/** A star stands for whole labels at the left, for the whole host after a scheme, or for the port. */
const wildcard = /^([a-z][a-z\d+.-]*:\/\/)?(\*\.(?=\w)|\*(?=:|$))?([^*]*?)(:\*)?$/

const literally = (text: string): string => text.replace(/[^\w]/g, "\\$&")

const patternFor = (entry: string): RegExp | undefined => {
  const [matched, scheme = "", star, rest = "", port] = wildcard.exec(entry) ?? []
  if (matched === undefined) return undefined
  const labels = star === undefined ? "" : star === "*" ? `${label}(?:\\.${label})*` : `(?:${label}\\.)+`
  return new RegExp(`^${literally(scheme)}${labels}${literally(rest)}${port === undefined ? "" : "(?::\\d+)?"}$`)
}

/** Entries and values are in lower case. `"*"` alone allows everything. */
export const allowList = (entries: ReadonlyArray<string>): AllowList => {
  const exact = new Set(entries)
  const patterns = entries.filter((entry) => entry.includes("*")).flatMap((entry) => patternFor(entry) ?? [])
  return {
    has: (value) => exact.has("*") || exact.has(value) || patterns.some((pattern) => pattern.test(value)),
    useless: entries.filter((entry) => patternFor(entry) === undefined || /(?:^|\/\/)\.|[\s,]/.test(entry))
  }
}
