/** Which of a source's items are served. */
import { InvalidConfig } from "../../../Errors.ts"
import { quote } from "../../base/json.ts"

export interface Filter {
  readonly allows: (name: string) => boolean
  readonly excludes: (name: string) => boolean
}

/** Without a regular expression, which a client's URI could make backtrack. */
const testOf = (pattern: string): ((text: string) => boolean) => {
  const [first = "", ...inner] = pattern.split("*")
  const last = inner.pop()
  return (text) => {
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
}

/** Tells whether any of the patterns matches a text. `*` matches any text. */
export const matcherOf = (patterns: ReadonlyArray<string>): ((text: string) => boolean) => {
  const tests = patterns.map(testOf)
  return (text) => tests.some((test) => test(text))
}

/** Upper case, since the lower case of a Greek sigma depends on the letters around it, which a `*` hides. */
export const folded = (text: string): string => text.toUpperCase()

/**
 * `exclude` ignores case, and `include` does not, so that a doubt leaves an item out. `disabled` is a host's own list
 * of what to leave out, which keeps the meaning that it has for the host.
 */
export const filterOf = (
  include: ReadonlyArray<string> = ["*"],
  exclude: ReadonlyArray<string> = [],
  disabled: ReadonlyArray<string> = []
): Filter => {
  const [isIncluded, isExcluded, isDisabled] = [matcherOf(include), matcherOf(exclude.map(folded)), matcherOf(disabled)]
  const excludes = (name: string): boolean => (exclude.length > 0 && isExcluded(folded(name))) || isDisabled(name)
  return { excludes, allows: (name) => isIncluded(name) && !excludes(name) }
}

/** The patterns of `exclude` that match none of `names`, which are all that the source has, before any filter. */
export const unmatched = (exclude: ReadonlyArray<string>, names: ReadonlyArray<string>): Array<string> => {
  const texts = exclude.length === 0 ? [] : names.map(folded)
  return [...new Set(exclude)].filter((pattern) => !texts.some(testOf(folded(pattern))))
}

/** `field` is the option or the flag that has the patterns, such as `--exclude`. */
export const unmatchedError = (field: string, patterns: ReadonlyArray<string>): InvalidConfig => {
  const [verb, them] = patterns.length === 1 ? ["matches", "it"] : ["match", "them"]
  const list = patterns.map((pattern) => quote(pattern)).join(", ")
  const hint = patterns.some((pattern) => pattern.includes(",")) ? " (a comma does not separate patterns)" : ""
  return new InvalidConfig({ field, problem: `has ${list}, which ${verb} nothing${hint}; correct or remove ${them}` })
}
