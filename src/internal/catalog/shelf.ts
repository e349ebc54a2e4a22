/** The entries of one kind, in the order of their registration. */
import type { Entry } from "./entry.ts"
import type { PromptEntry } from "./prompts.ts"
import type { ResourceEntry, TemplateEntry } from "./resources.ts"
import type { ToolEntry } from "./tools.ts"

export class Shelf<E extends Entry> extends Map<string, E> {
  /** Whether it has ever held anything. A capability is not taken back from a client that has been told of it. */
  offered = false
  /** How many of its entries run user code to be listed. */
  dynamic = 0

  add(entry: E): void {
    this.set(entry.key, entry)
    this.offered = true
    if (entry.visible !== undefined) this.dynamic++
  }

  take(key: string): E | undefined {
    const entry = this.get(key)
    this.delete(key)
    if (entry?.visible !== undefined) this.dynamic--
    return entry
  }
}

export interface Shelves {
  readonly tools: Shelf<ToolEntry>
  readonly resources: Shelf<ResourceEntry>
  readonly templates: Shelf<TemplateEntry>
  readonly prompts: Shelf<PromptEntry>
}

/** The lists that a client can be told have changed. */
export type ListName = "tools" | "resources" | "prompts"

export const listOf = (shelf: keyof Shelves): ListName => (shelf === "templates" ? "resources" : shelf)
