/**
 * The first part of a YAML file is a YAML file too, and it may lack the `deny` or the `readOnly` of its last role. So a save is
 * compared with the last good version, to see whether it has lost its end.
 */
import { type Document, nameOf } from "./document.ts"
import type { Leaf, Path } from "./syntax.ts"

/** An element of a list is known by its value, since it moves when an earlier one is removed. */
const idOf = ({ path, text }: Leaf): string =>
  JSON.stringify(typeof path.at(-1) === "number" ? [path.slice(0, -1), text] : [path])

const serverSections: ReadonlyArray<unknown> = ["mcpServers", "servers", "apis"]

/** What a file would give without this value, that it does not give with it. `has` tells what is left in the file. */
const restricts = ({ path }: Leaf, has: (path: Path) => boolean): boolean => {
  const [section, , field] = path
  if (serverSections.includes(section)) return path.length > 2 && has(path.slice(0, 2))
  if (!has(path.slice(0, 1))) return true
  if (section !== "roles") return false
  return field === "confirm" || ((field === "deny" || field === "readOnly") && has(path.slice(0, 2)))
}

/** Why `next` may be only the first part of what is being saved. */
export const signOfCut = (last: Document, next: Document): string | undefined => {
  const [before, now] = [last.parsed.outline, next.parsed.outline]
  if (before === undefined || now === undefined || now.hasEndMark) return undefined
  if (before.hasEndMark) return "it no longer ends with the line ..."
  const end = now.leaves.at(-1)!
  if (end.isOpen && end.text !== "" && next.text.endsWith(end.text)) {
    const wasLonger = ({ text }: Leaf): boolean => text !== end.text && text.startsWith(end.text)
    if (last.text.endsWith("\n") || before.leaves.some(wasLonger)) return "its last line has no line break"
  }
  const [lastRole, endRole] = [before.leaves.at(-1)!.path, end.path].map((path) =>
    path[0] === "roles" ? path[1] : undefined
  )
  const endsInNewRole = endRole !== undefined && last.parsed.spanOf(end.path.slice(0, 2)) === undefined
  const has = (path: Path): boolean => next.parsed.spanOf(path) !== undefined
  const kept = new Set(now.leaves.map(idOf))
  const lostOf = (leaves: ReadonlyArray<Leaf>): ReadonlyArray<Leaf> =>
    leaves.slice(leaves.findLastIndex((leaf) => kept.has(idOf(leaf))) + 1)
  const gone = lostOf(before.leaves)
  const isRenamed = endsInNewRole && gone.every(({ path }) => path[0] === "roles" && path[1] === lastRole)
  const lost = isRenamed ? lostOf(gone.map((leaf) => ({ ...leaf, path: leaf.path.with(1, endRole) }))) : gone
  // A last argument that is new stands in the place of the old one. One that was there before has only moved down.
  const isEdit =
    lost.length === 1 &&
    end.path[2] === "args" &&
    has(lost[0]!.path) &&
    !before.leaves.some((leaf) => idOf(leaf) === idOf(end))
  // A role that is new may be cut too, and then the roles that followed are missing.
  const missed = isEdit ? undefined : lost.find((leaf) => (endsInNewRole && !isRenamed) || restricts(leaf, has))
  return missed && `it ends before ${nameOf(missed.path.slice(0, 3))}`
}
