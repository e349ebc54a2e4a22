/** A server's mounts, in the order of their registration, which decides who has a name. It finds those that a request concerns. */
import { connectorName, keptOf } from "./concerns.ts"
import type { Settings } from "./settings.ts"

interface Index<M> {
  /** For each prefix, the mounts that have it or a beginning of it. */
  readonly byPrefix: ReadonlyMap<string, ReadonlyArray<M>>
  /** The lengths of the prefixes, longest first. */
  readonly lengths: ReadonlyArray<number>
  readonly perCaller: ReadonlyArray<M>
}

const connectors = connectorName("")

const indexOf = <M extends { readonly settings: Settings }>(mounts: ReadonlyArray<M>): Index<M> => {
  const owning = (name: string): ReadonlyArray<M> =>
    mounts.filter(({ settings }) => name.startsWith(keptOf(settings.prefix)))
  const prefixes = [...new Set(mounts.map(({ settings }) => keptOf(settings.prefix)))]
  return {
    byPrefix: new Map(prefixes.map((prefix) => [prefix, owning(prefix)])),
    lengths: [...new Set(prefixes.map(({ length }) => length))].sort((a, b) => b - a),
    perCaller: mounts.filter(({ settings }) => settings.isolation !== "shared" || settings.values !== undefined)
  }
}

export class MountSet<M extends { readonly settings: Settings }> extends Set<M> {
  #index: Index<M> | undefined

  override add(mount: M): this {
    this.#index = undefined
    return super.add(mount)
  }

  override delete(mount: M): boolean {
    this.#index = undefined
    return super.delete(mount)
  }

  /** Those whose instances or lists may depend on who calls. */
  get perCaller(): ReadonlyArray<M> {
    return this.#indexed().perCaller
  }

  /** Those that may have a tool or a prompt of this name, for any caller. Only a connector lacks its mount's prefix. */
  mayHave(name: unknown): Iterable<M> {
    if (typeof name !== "string") return []
    if (name.startsWith(connectors)) return this
    const { byPrefix, lengths } = this.#indexed()
    for (const length of lengths) {
      const mounts = byPrefix.get(name.slice(0, length))
      if (mounts !== undefined) return mounts
    }
    return []
  }

  #indexed(): Index<M> {
    return (this.#index ??= indexOf([...this]))
  }
}
