/** Walks a folder, and leaves out all that must not be served. It reads no file. */
import { chunksOf } from "effect/Array"
import type { InvalidConfig } from "../../../Errors.ts"
import { asFault, fault, maxEntries, maxFolderDepth } from "./bounds.ts"
import type { Files, Found } from "./files.ts"

export interface Node extends Found {
  readonly name: string
  /** In the order of their names. */
  readonly children: ReadonlyArray<Node>
  /** Why a folder's children are not known. */
  readonly fault?: InvalidConfig
}

/** One at a time, each name would cost a wait for another thread. All at once, they would hold up every read. */
const batchSize = 64

/** Windows hides the files of its own by an attribute, which is lost when they are copied. */
const isHidden = (name: string): boolean => /^(?:\.|(?:thumbs\.db|desktop\.ini)$)/i.test(name)

/** `skipped` hears of each thing that is left out and is not hidden, since its author may expect it to be served. */
export const treeOf = async (
  files: Files,
  root: string,
  skipped: (reason: InvalidConfig) => void,
  signal: AbortSignal
): Promise<Node> => {
  let room = maxEntries

  const objectionTo = (found: Found | undefined, above: ReadonlyArray<string>): string | undefined => {
    if (found === undefined) return "is neither a file nor a folder"
    const names = files.between(root, found.path)
    if (names[0] === "..") return "is a link out of the folder"
    if (names.some(isHidden)) return "is a link to something hidden"
    return above.includes(found.path) ? "is a link to a folder that it is in" : undefined
  }

  const childrenOf = async (folder: string, above: ReadonlyArray<string>): Promise<Array<Node>> => {
    if (above.length > maxFolderDepth + 1) throw fault(folder, `is more than ${maxFolderDepth} folders deep`)
    const names = await files.names(folder, room + 1)
    room -= names.length
    const children: Array<Node> = []
    for (const batch of chunksOf(names.filter((each) => !isHidden(each)).sort(), batchSize)) {
      const inspected = await Promise.all(batch.map(async (name) => [name, await files.inspect(folder, name)] as const))
      for (const [name, found] of inspected) {
        if (room < 0 || signal.aborted) return children
        const objection = objectionTo(found, above)
        if (objection === undefined) children.push(await nodeOf(name, found!, above))
        else skipped(fault(`${folder}/${name}`, objection))
      }
    }
    return children
  }

  const nodeOf = async (name: string, found: Found, above: ReadonlyArray<string>): Promise<Node> => {
    try {
      return { ...found, name, children: found.isFolder ? await childrenOf(found.path, [...above, found.path]) : [] }
    } catch (error) {
      return { ...found, name, children: [], fault: asFault(found.path, error) }
    }
  }

  const tree = await nodeOf("", { path: root, isFolder: true, size: 0, stamp: undefined }, [])
  if (room >= 0) return tree
  throw fault(root, `holds more than ${maxEntries} files and folders; give each part a Skill.directory of its own`)
}
