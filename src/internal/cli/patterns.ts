/** What the proxy's `--include` and `--exclude` mean for each of its servers. */
import { Exclusion, type Rule } from "../features/gateway/exclusions.ts"

export const prefixFor = (server: string): string => `${server.replace(/[^\w-]/gu, "_")}_`

/** The pattern without each beginning by which it can mean `server`: `<server>_`, which may follow `prefix`. */
const within = (pattern: string, prefix: string, server: string | undefined): ReadonlyArray<string> =>
  (server === undefined ? [] : [prefix + prefixFor(server), prefixFor(server), `${server}_`])
    .filter((start) => pattern.slice(0, start.length).toLowerCase() === start.toLowerCase())
    .map((start) => pattern.slice(start.length))

/** A mount filters by the server's own names, and a user may write them with the server's name, or with `--prefix`. */
const spellingsOf = (pattern: string, prefix: string, server: string | undefined): ReadonlyArray<string> => [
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
 * The rules of each of `servers`. A pattern that names a server guards that one, so it guards none if the server is
 * `absent`. Any other pattern guards them all.
 */
export const rulesFor = (
  patterns: ReadonlyArray<string>,
  prefix: string,
  servers: ReadonlyArray<string | undefined>,
  absent: ReadonlyArray<string>
): ReadonlyArray<ReadonlyArray<Rule>> => {
  const byPattern = [...new Set(patterns)].map((pattern) => {
    const exclusion = new Exclusion("--exclude", pattern)
    const names = (server: string | undefined): boolean => within(pattern, prefix, server).length > 0
    const isForAll = ![...servers, ...absent].some(names)
    return servers.map((server) => exclusion.rule(spellingsOf(pattern, prefix, server), isForAll || names(server)))
  })
  return servers.map((_, index) => byPattern.map((rules) => rules[index]!))
}
