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
  const kept = new Set(now.leaves.map(idOf))
  const lost = before.leaves.slice(before.leaves.findLastIndex((leaf) => kept.has(idOf(leaf))) + 1)
  const inRole = (role: unknown): boolean => lost.every(({ path }) => path[0] === "roles" && path[1] === role)
  const endsInNewRole = end.path[0] === "roles" && last.parsed.spanOf(end.path.slice(0, 2)) === undefined
  const isRenamed = endsInNewRole && inRole(lost[0]?.path[1])
  const has = (path: Path): boolean =>
    next.parsed.spanOf(isRenamed && path.length > 1 ? path.with(1, end.path[1]!) : path) !== undefined
  // A value in the same place is an edit. A role that is new may be cut too, and then the roles that followed are missing.
  const isEdited = ({ path }: Leaf): boolean => has(path) && end.text !== ""
  const missed = lost.find((leaf) => !isEdited(leaf) && ((endsInNewRole && !isRenamed) || restricts(leaf, has)))
  return missed && `it ends before ${nameOf(missed.path.slice(0, 3))}`
}
