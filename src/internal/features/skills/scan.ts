/** Finds the skills in a folder, and describes them. It holds the bytes of one file at a time, and keeps none. */
import type { InvalidConfig } from "../../../Errors.ts"
import { encode } from "../../base/json.ts"
import type { Listing } from "./providers.ts"
import { uriOf } from "./uris.ts"
import { asFault, fault, maxListBytes, maxSkillBytes, maxSkillFiles, maxSkillUriLength } from "./bounds.ts"
import { mimeTypeOf, resultBytesOf, textOf } from "./contents.ts"
import type { Files, Found } from "./files.ts"
import { type Frontmatter, frontmatterOf } from "./frontmatter.ts"
import { type Node, treeOf } from "./tree.ts"

export interface SkillFile extends Pick<Found, "path" | "size"> {
  readonly uri: string
  readonly name: string
  readonly digest: string
  readonly mimeType: string
  readonly resultBytes: number
  /** Only a `SKILL.md` has it. */
  readonly frontmatter: Frontmatter | undefined
  /** While it is the same on disk, the file is not read again. */
  stamp: string | undefined
}

/** A file or a folder. */
export type Child = Pick<SkillFile, "uri" | "name"> & { readonly file?: SkillFile }

/** Each by its URI. */
export class Index {
  readonly files: Map<string, SkillFile> = new Map()
  readonly skills: Map<string, Listing> = new Map()
  readonly folders: Map<string, ReadonlyArray<Child>> = new Map()
}

export interface ScanSettings {
  readonly files: Files
  readonly root: string
  readonly maxOutputBytes: number
  readonly maxEntryBytes: number
  /** Whether something else on the server has this URI. */
  readonly isTaken: (uri: string) => boolean
}

export interface Scanned {
  readonly index: Index
  /** Why each skill that is not served was left out. */
  readonly faults: ReadonlyArray<InvalidConfig>
  readonly skipped: ReadonlyArray<InvalidConfig>
}

const skillFile = "SKILL.md"

/** How many faults, and how many things that are skipped, are worth telling. */
const maxRemarks = 32

const isSkillFile = ({ name, isFolder }: Node): boolean => name === skillFile && !isFolder
const filesUnder = (node: Node): ReadonlyArray<Node> => (node.isFolder ? node.children.flatMap(filesUnder) : [node])

export const digestOf = ({ sha256 }: Files, bytes: Uint8Array): string => `sha256:${sha256(bytes)}`

const checkExtent = (skill: Node): void => {
  const files = filesUnder(skill)
  const bytes = files.reduce((sum, { size }) => sum + size, 0)
  const mend = "which is all that hosts must accept; make it several skills"
  if (files.length > maxSkillFiles) throw fault(skill.path, `has more than ${maxSkillFiles} files, ${mend}`)
  if (bytes > maxSkillBytes) throw fault(skill.path, `has more than ${maxSkillBytes} bytes, ${mend}`)
}

const checkFolder = (folder: Node): void => {
  if (folder.fault !== undefined) throw folder.fault
  const names = new Set<string>()
  for (const { name, path } of folder.children) {
    if (names.has(name.normalize())) throw fault(path, "differs from another name only in how an accent is encoded")
    names.add(name.normalize())
  }
}

class Scan {
  readonly index = new Index()
  readonly faults: Array<InvalidConfig> = []
  readonly #settings: ScanSettings
  readonly #before: Index
  readonly #signal: AbortSignal
  #listBytes = 0

  constructor(settings: ScanSettings, before: Index, signal: AbortSignal) {
    this.#settings = settings
    this.#before = before
    this.#signal = signal
  }

  /** Adds the skills at or under a folder that is in no skill, and says whether there were any. */
  async search(folder: Node, names: ReadonlyArray<string>): Promise<boolean> {
    try {
      return await (folder.children.some(isSkillFile) ? this.#addSkill(folder, names) : this.#addGroup(folder, names))
    } catch (error) {
      if (this.faults.length < maxRemarks) this.faults.push(asFault(folder.path, error))
      return false
    }
  }

  async #addGroup(folder: Node, names: ReadonlyArray<string>): Promise<boolean> {
    checkFolder(folder)
    const misnamed = folder.children.find(({ name }) => /^skill\.md(?:\.txt|\.md)?$/i.test(name))
    if (misnamed !== undefined) throw fault(misnamed.path, `must be a file named exactly ${skillFile}`)
    const children: Array<Child> = []
    for (const child of folder.children) {
      const inner = [...names, child.name]
      if (child.isFolder && (await this.search(child, inner))) children.push(this.#childAt(child, inner))
    }
    if (children.length > 0 && names.length > 0) this.index.folders.set(uriOf(names), children)
    return children.length > 0
  }

  /** A skill is added whole or not at all, with those that are nested in it. */
  async #addSkill(folder: Node, names: ReadonlyArray<string>): Promise<boolean> {
    checkExtent(folder)
    const part = new Index()
    const listBytes = this.#listBytes
    try {
      await this.#describe(folder, names.length > 0 ? names : [await this.#nameOf(folder)], part)
    } catch (error) {
      this.#listBytes = listBytes
      throw error
    }
    for (const [uri, file] of part.files) this.index.files.set(uri, file)
    for (const [uri, children] of part.folders) this.index.folders.set(uri, children)
    // A nested skill was finished before the one around it.
    for (const uri of [...part.skills.keys()].sort((a, b) => a.length - b.length))
      this.index.skills.set(uri, part.skills.get(uri)!)
    return true
  }

  /** The folder that was given may have any name, as it often has in a container. */
  async #nameOf(root: Node): Promise<string> {
    const node = root.children.find(isSkillFile)!
    return (await frontmatterOf(node.path, textOf(await this.#read(node)))).name
  }

  /** Gives all the files under the folder. */
  async #describe(folder: Node, names: ReadonlyArray<string>, part: Index): Promise<Array<SkillFile>> {
    checkFolder(folder)
    const all: Array<SkillFile> = []
    const children: Array<Child> = []
    for (const node of folder.children) {
      const child = this.#childAt(node, [...names, node.name])
      const file = node.isFolder ? undefined : await this.#fileOf(node, child)
      if (file !== undefined) part.files.set(file.uri, file)
      all.push(...(file ? [file] : await this.#describe(node, [...names, node.name], part)))
      children.push(file ? { ...child, file } : child)
    }
    part.folders.set(uriOf(names), children)
    const main = part.files.get(uriOf([...names, skillFile]))
    if (main !== undefined) part.skills.set(main.uri, this.#entryOf(main, names.at(-1)!, all))
    return all
  }

  #childAt({ name, path }: Node, names: ReadonlyArray<string>): Child {
    const uri = uriOf(names)
    if (uri.length > maxSkillUriLength) throw fault(path, `has a URI of more than ${maxSkillUriLength} characters`)
    return { uri, name: name.normalize() }
  }

  #entryOf({ uri, path, frontmatter }: SkillFile, folder: string, files: ReadonlyArray<SkillFile>): Listing {
    if (frontmatter?.name !== folder) {
      throw fault(path, `has the "name" "${frontmatter?.name}", which must be its folder's, ${JSON.stringify(folder)}`)
    }
    const resources = files.map((file) => ({ uri: file.uri, digest: file.digest, size: file.size }))
    const entry = { ...encode({ uri, frontmatter: JSON.parse(frontmatter.json) as unknown, resources }), uri }
    if (entry.bytes > this.#settings.maxEntryBytes) {
      throw fault(path, "has a list of files that fits no reply; raise the server's maxMessageBytes with Limits.raised")
    }
    if ((this.#listBytes += entry.bytes) > maxListBytes) {
      throw fault(path, `takes the list of skills past ${maxListBytes} bytes; use several Skill.directory items`)
    }
    return entry
  }

  #tooLong({ path }: Node, resultBytes: number): InvalidConfig {
    const mend = `give Skill.directory the option limits: Limits.raised({ maxOutputBytes: ${resultBytes} })`
    return fault(path, `is too long to send within maxOutputBytes (${this.#settings.maxOutputBytes}); ${mend}`)
  }

  /** No file is longer than its skill may be, so even one that is too long is read, to say how much room it needs. */
  #read({ path, size }: Node): Promise<Uint8Array> {
    this.#signal.throwIfAborted()
    return this.#settings.files.read(path, size).catch((error: unknown) => Promise.reject(asFault(path, error)))
  }

  async #fileOf(node: Node, { uri, name }: Child): Promise<SkillFile> {
    const { files, isTaken, maxOutputBytes } = this.#settings
    const { path, size, stamp } = node
    const known = this.#before.files.get(uri)
    if (known === undefined && isTaken(uri)) throw fault(path, `would be ${uri}, which the server has already`)
    if (stamp !== undefined && known?.stamp === stamp && known.path === path) return known
    const bytes = await this.#read(node)
    const digest = digestOf(files, bytes)
    if (known?.digest === digest && known.path === path) return Object.assign(known, { stamp })
    const text = textOf(bytes)
    const mimeType = mimeTypeOf(name, text !== undefined)
    const resultBytes = resultBytesOf(uri, mimeType, text ?? bytes)
    if (resultBytes > maxOutputBytes) throw this.#tooLong(node, resultBytes)
    const frontmatter = isSkillFile(node) ? await frontmatterOf(path, text) : undefined
    return { uri, name, path, size, stamp, digest, mimeType, resultBytes, frontmatter }
  }
}

/** A file that has not changed since `before` is the very same object. */
export const scan = async (settings: ScanSettings, before: Index, signal: AbortSignal): Promise<Scanned> => {
  const skipped: Array<InvalidConfig> = []
  const run = new Scan(settings, before, signal)
  try {
    const skip = (reason: InvalidConfig): unknown => skipped.length < maxRemarks && skipped.push(reason)
    await run.search(await treeOf(settings.files, settings.root, skip, signal), [])
  } catch (error) {
    run.faults.push(asFault(settings.root, error))
  }
  return { index: run.index, faults: run.faults, skipped }
}
