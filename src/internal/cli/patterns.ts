/** What the proxy's `--include` and `--exclude` mean for each of its servers. */
import { Exclusion, type Rule } from "../features/gateway/exclusions.ts"

export const prefixFor = (server: string): string => `${server.replace(/[^\w-]/gu, "_")}_`

/** The pattern without each beginning by which it can mean `server`: `<server>_`, which may follow `prefix`. */
const within = (pattern: string, prefix: string, server: string | undefined): ReadonlyArray<string> =>
  (server === undefined ? [] : [prefix + prefixFor(server), prefixFor(server), `${server}_`])
    .filter((start) => pattern.slice(0, start.length).toLowerCase() === start.toLowerCase())
    .map((start) => pattern.slice(start.length))

/** A mount filters by the server's own names, and a user may write them with the server's name, or with `--prefix`. */
export const spellingsOf = (pattern: string, prefix: string, server: string | undefined): ReadonlyArray<string> => [
  ...new Set([
    pattern,
    pattern.startsWith(prefix) ? pattern.slice(prefix.length) : pattern,
    ...within(pattern, prefix, server)
  ])
]

/**
 * A lone server has no prefix of its own, and is often named as its tools begin. There `search_*` must not come to mean all
 * that the server `search` has.
 */
export const includedBy = (
  pattern: string,
  prefix: string,
  server: { readonly name: string | undefined; readonly prefix: string | undefined }
): ReadonlyArray<string> =>
  spellingsOf(pattern, prefix, server.prefix === undefined && pattern.includes("*") ? undefined : server.name)

/**
 * Gives the rules of a server, given the names of all. A pattern that names a server guards that one, so it guards none if that
 * is disabled. Any other pattern guards them all.
 */
export const ruleMaker = (
  patterns: ReadonlyArray<string>,
  prefix: string
): ((server: string | undefined, all: ReadonlyArray<string | undefined>) => ReadonlyArray<Rule>) => {
  const exclusions = [...new Set(patterns)].map((pattern) => [pattern, new Exclusion("--exclude", pattern)] as const)
  return (server, all) =>
    exclusions.map(([pattern, exclusion]) => {
      const names = (each: string | undefined): boolean => within(pattern, prefix, each).length > 0
      return exclusion.rule(spellingsOf(pattern, prefix, server), !all.some(names) || names(server))
    })
}
