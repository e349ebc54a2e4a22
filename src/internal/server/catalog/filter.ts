/** Which of a source's items are served. */
import { InvalidConfig } from "../../../Errors.ts"
import { quote } from "../../base/json.ts"

export interface Filter {
  readonly allows: (name: string) => boolean
  readonly excludes: (name: string) => boolean
}

/** Without a regular expression, which a client's URI could make backtrack. */
const matches = (pattern: string, text: string): boolean => {
  const [first = "", ...inner] = pattern.split("*")
  const last = inner.pop()
  if (last === undefined) return text === first
  if (!text.startsWith(first)) return false
  let from = first.length
  for (const part of inner) {
    const at = text.indexOf(part, from)
    if (at === -1) return false
    from = at + part.length
  }
  return text.length - last.length >= from && text.endsWith(last)
}

/** Upper case, since the lower case of a Greek sigma depends on the letters around it, which a `*` hides. */
const folded = (text: string): string => text.toUpperCase()

/**
 * `exclude` ignores case, and `include` does not, so that a doubt leaves an item out. `disabled` is a host's own list
 * of what to leave out, which keeps the meaning that it has for the host.
 */
export const filterOf = (
  include: ReadonlyArray<string> = ["*"],
  exclude: ReadonlyArray<string> = [],
  disabled: ReadonlyArray<string> = []
): Filter => {
  const patterns = exclude.map(folded)
  const excludes = (name: string): boolean => {
    const text = patterns.length === 0 ? name : folded(name)
    return patterns.some((pattern) => matches(pattern, text)) || disabled.some((pattern) => matches(pattern, name))
  }
  return { excludes, allows: (name) => include.some((pattern) => matches(pattern, name)) && !excludes(name) }
}

/** The patterns of `exclude` that match none of `names`, which are all that the source has, before any filter. */
export const unmatched = (exclude: ReadonlyArray<string>, names: ReadonlyArray<string>): Array<string> => {
  const texts = exclude.length === 0 ? [] : names.map(folded)
  return [...new Set(exclude)].filter((given) => {
    const pattern = folded(given)
    return !texts.some((text) => matches(pattern, text))
  })
}

/** `field` is the option or the flag that has the patterns, such as `--exclude`. */
export const unmatchedError = (field: string, patterns: ReadonlyArray<string>): InvalidConfig => {
  const [verb, them] = patterns.length === 1 ? ["matches", "it"] : ["match", "them"]
  const list = patterns.map((pattern) => quote(pattern)).join(", ")
  const hint = patterns.some((pattern) => pattern.includes(",")) ? " (a comma does not separate patterns)" : ""
  return new InvalidConfig({ field, problem: `has ${list}, which ${verb} nothing${hint}; correct or remove ${them}` })
}
