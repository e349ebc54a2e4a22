/** The names under which an upstream's items are served. */
import { withSuffix } from "../../base/names.ts"

const maxNameLength = 128

/**
 * Gives the served name of each of `names`. One that has to be changed never takes the place of another: it gets a
 * suffix.
 */
export const namerFor = (prefix: string, names: ReadonlyArray<string>): ((name: string) => string) => {
  if (prefix === "") return (name) => name
  const plain = (name: string): string => prefix + name.replace(/[^\w.-]/gu, "_")
  const uses = new Map<string, number>()
  for (const name of new Set(names)) uses.set(plain(name), (uses.get(plain(name)) ?? 0) + 1)
  return (name) => {
    const served = plain(name)
    if (served.length <= maxNameLength && (served === prefix + name || uses.get(served) === 1)) return served
    return withSuffix(served, name, maxNameLength)
  }
}
