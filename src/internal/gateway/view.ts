/** The server's own entries and those of its mounts, as one catalog. Where two have the same key, the earlier one has it. */
import type { Entries, View } from "../catalog/collection.ts"
import type { Entry } from "../catalog/entry.ts"

export class Layers<E extends Entry> implements Entries<E> {
  readonly #layers: ReadonlyArray<Entries<E>>

  constructor(layers: ReadonlyArray<Entries<E>>) {
    this.#layers = layers
  }

  get dynamic(): number {
    return this.#layers.reduce((sum, { dynamic }) => sum + dynamic, 0)
  }

  get limited(): number {
    return this.#layers.reduce((sum, { limited }) => sum + limited, 0)
  }

  get(key: string): E | undefined {
    for (const layer of this.#layers) {
      const entry = layer.get(key)
      if (entry !== undefined) return entry
    }
    return undefined
  }

  *values(): Iterable<E> {
    const taken = new Set<string>()
    for (const layer of this.#layers) {
      for (const entry of layer.values()) {
        if (taken.has(entry.key)) continue
        taken.add(entry.key)
        yield entry
      }
    }
  }
}

export const layered = (views: ReadonlyArray<View>): View => ({
  tools: new Layers(views.map(({ tools }) => tools)),
  resources: new Layers(views.map(({ resources }) => resources)),
  templates: new Layers(views.map(({ templates }) => templates)),
  prompts: new Layers(views.map(({ prompts }) => prompts))
})

export const emptyView: View = layered([])
