/** The server's own entries and those of its mounts, as one catalog. Where two have the same key, the earlier one has it. */
import { Collection, type Entries, type View } from "../../server/catalog/collection.ts"
import type { Entry } from "../../server/catalog/entry.ts"
import type { ToolEntry } from "../../server/catalog/tools.ts"

/** Has no entries, and keeps the later layers from having the keys of `others`. */
class Reserved<E extends Entry> extends Collection<E> {
  readonly others: Entries<E>

  constructor(others: Entries<E>) {
    super()
    this.others = others
  }
}

/** Gives the layers. With a `key`, it may leave out those that cannot have it. */
export type LayersFor<E extends Entry> = (key?: string) => ReadonlyArray<Entries<E>>

export class Layers<E extends Entry> implements Entries<E> {
  readonly #layers: LayersFor<E>

  constructor(layers: LayersFor<E>) {
    this.#layers = layers
  }

  get dynamic(): number {
    return this.#layers().reduce((sum, { dynamic }) => sum + dynamic, 0)
  }

  get limited(): number {
    return this.#layers().reduce((sum, { limited }) => sum + limited, 0)
  }

  get(key: string): E | undefined {
    for (const layer of this.#layers(key)) {
      const entry = layer.get(key)
      if (entry !== undefined || (layer instanceof Reserved && layer.others.get(key) !== undefined)) return entry
    }
    return undefined
  }

  *values(): Iterable<E> {
    const taken = new Set<string>()
    for (const layer of this.#layers()) {
      if (layer instanceof Reserved) for (const { key } of (layer as Reserved<E>).others.values()) taken.add(key)
      for (const entry of layer.values()) {
        if (taken.has(entry.key)) continue
        taken.add(entry.key)
        yield entry
      }
    }
  }

  *from(order: number): Iterable<E> {
    for (const layer of this.#layers()) yield* [...layer.from(order)].filter((entry) => this.get(entry.key) === entry)
  }
}

/** Gives the views, at each lookup. With the `name` of a tool or a prompt, it may leave out those that cannot have it. */
export type ViewsFor = (name?: string) => ReadonlyArray<View>

export const toolsIn =
  (views: ViewsFor): LayersFor<ToolEntry> =>
  (name) =>
    views(name).map(({ tools }) => tools)

export const lazilyLayered = (views: ViewsFor, tools: View["tools"] = new Layers(toolsIn(views))): View => ({
  tools,
  resources: new Layers(() => views().map(({ resources }) => resources)),
  templates: new Layers(() => views().map(({ templates }) => templates)),
  prompts: new Layers((name) => views(name).map(({ prompts }) => prompts))
})

export const layered = (views: ReadonlyArray<View>): View => lazilyLayered(() => views)

/** A mount that is withheld keeps its names, or a call that was meant for it would run on a later one. */
export const reserving = ({ tools, resources, templates, prompts }: View): View => ({
  tools: new Reserved(tools),
  resources: new Reserved(resources),
  templates: new Reserved(templates),
  prompts: new Reserved(prompts)
})

export const emptyView: View = layered([])
