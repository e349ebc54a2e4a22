/**
 * An upstream's pages and notices name its tools as it knows them, though here they may have a prefix, or be hidden by an
 * earlier tool of that name. Such a call reaches its upstream, where there is no doubt which one that is.
 */
import { arrayOrEmpty } from "../../base/arrays.ts"
import { type JsonObject, objectOrEmpty } from "../../base/json.ts"
import type { Viewer } from "../../server/catalog/collection.ts"
import type { ToolEntry } from "../../server/catalog/tools.ts"
import { cursorKey, readMoreName } from "../paging/page.ts"
import { Layers, toolsIn, type ViewsFor } from "./view.ts"

/** The tools of one upstream, by its own names. One that is left out has no entry. */
export interface OwnNames {
  readonly ownTools: ReadonlyMap<string, ToolEntry | undefined>
  readonly hasPages: boolean
}

export interface Aliased {
  /** Goes before each of its cursors, so that any node can tell whose that is. */
  readonly cursorTag: string
  shelfFor(viewer: Viewer): OwnNames | undefined
}

const cursorIn = (args: unknown): string => {
  const { cursor } = objectOrEmpty(args)
  return typeof cursor === "string" ? cursor : ""
}

export class AliasedTools extends Layers<ToolEntry> {
  readonly #mounts: Iterable<Aliased>
  readonly #viewer: Viewer

  constructor(views: ViewsFor, mounts: Iterable<Aliased>, viewer: Viewer) {
    super(toolsIn(views))
    this.#mounts = mounts
    this.#viewer = viewer
  }

  override get(name: string): ToolEntry | undefined {
    return (name === readMoreName ? this.#byCursor() : undefined) ?? super.get(name) ?? this.#ofPage(name)
  }

  #byCursor(): ToolEntry | undefined {
    const cursor = cursorIn(this.#viewer.request.params.arguments)
    const mount = [...this.#mounts].find(({ cursorTag }) => cursor.startsWith(cursorTag))
    return mount?.shelfFor(this.#viewer)?.ownTools.get(readMoreName)
  }

  #ofPage(name: string): ToolEntry | undefined {
    const shelves = [...this.#mounts].map((mount) => mount.shelfFor(this.#viewer))
    const [only, another] = shelves.filter((shelf) => shelf?.hasPages && shelf.ownTools.has(name))
    const tool = another === undefined ? only?.ownTools.get(name) : undefined
    return tool !== undefined && super.get(tool.key) === tool ? tool : undefined
  }
}

export const hasNextPage = ({ _meta }: JsonObject): boolean => typeof objectOrEmpty(_meta)[cursorKey] === "string"

/** A page whose cursor has the tag, and whose notice names `reader` as the tool to call. */
export const withTaggedCursor = (page: JsonObject, tag: string, reader: string): JsonObject => {
  const _meta = objectOrEmpty(page._meta)
  const cursor = _meta[cursorKey] as string
  const advice = (tool: string, value: string): string => ` ${tool} with {"cursor":"${value}"}`
  const ending = new RegExp(String.raw` [\w.-]*${readMoreName}[\w-]* with \{"cursor":"[^"]*"\}$`)
  const content = arrayOrEmpty(page.content).map((block) => {
    const { text } = objectOrEmpty(block)
    const isNotice = typeof text === "string" && text.length < 1024 && text.endsWith(`"${cursor}"}`)
    return isNotice
      ? { ...objectOrEmpty(block), text: text.replace(ending, () => advice(reader, tag + cursor)) }
      : block
  })
  return { ...page, content, _meta: { ..._meta, [cursorKey]: tag + cursor } }
}

/** The arguments for the upstream's own `read_more`, if they have to change. */
export const untagged = (args: JsonObject, tag: string): JsonObject | undefined =>
  cursorIn(args).startsWith(tag) ? { arguments: { ...args, cursor: cursorIn(args).slice(tag.length) } } : undefined
