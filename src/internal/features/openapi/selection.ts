/** Which operations `include`, `exclude` and `readOnly` leave to be served. */
import { filterOf, unmatched, unmatchedError } from "../../server/catalog/filter.ts"
import { onlyReads } from "./operation.ts"
import { methods, type Route } from "./routes.ts"
import type { Settings } from "./settings.ts"

type Kind = "name" | "method" | "tag"

const kinds: ReadonlyArray<Kind> = ["name", "method", "tag"]

const kindOf = (pattern: string): Kind => (/^(method|tag):/i.exec(pattern)?.[1]?.toLowerCase() ?? "name") as Kind

/** A method has no case, and `Tag:` is `tag:`. */
const tidy = (pattern: string): string =>
  kindOf(pattern) === "method" ? pattern.toUpperCase() : pattern.replace(/^tag:/i, "tag:")

/** Throws if a pattern of `exclude` matches none of `routes`, or names no method that there is. */
export const selector = (
  routes: ReadonlyArray<Route>,
  nameOf: (route: Route) => string,
  { include = ["*"], exclude = [], excludeField, readOnly }: Settings
): ((route: Route) => boolean) => {
  const labelsOf = (route: Route, kind: Kind): Array<string> => {
    if (kind === "name") return [nameOf(route), ...(route.id === undefined ? [] : [route.id])]
    return kind === "tag" ? route.tags.map((tag) => `tag:${tag}`) : [`METHOD:${route.method}`]
  }
  const ofKind = (patterns: ReadonlyArray<string>, kind: Kind): Array<string> =>
    patterns.filter((each) => kindOf(each) === kind)
  // A method states a rule, which holds for an API that has no such operation too.
  const anyMethod = [...methods].map((method) => `method:${method}`)
  const slips = kinds.flatMap((kind) => {
    const patterns = routes.length === 0 ? [] : ofKind(exclude, kind)
    if (patterns.length === 0) return []
    return unmatched(patterns, [
      ...routes.flatMap((route) => labelsOf(route, kind)),
      ...(kind === "method" ? anyMethod : [])
    ])
  })
  if (slips.length > 0) throw unmatchedError(excludeField, slips)
  const filters = kinds.map((kind) => [kind, filterOf(ofKind(include, kind).map(tidy), ofKind(exclude, kind))] as const)
  return (route) =>
    (!readOnly || onlyReads(route.method)) &&
    filters.some(([kind, { allows }]) => labelsOf(route, kind).some(allows)) &&
    !filters.some(([kind, { excludes }]) => labelsOf(route, kind).some(excludes))
}
