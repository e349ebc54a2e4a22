/** The URIs that an upstream's results have named, so that a read of one goes to that upstream and to no other. */
import { arrayOrEmpty } from "../base/arrays.ts"
import { type JsonObject, objectOrEmpty } from "../base/json.ts"
import { digest } from "../base/platform.ts"

export const maxNamedUris = 4096

export class NamedUris {
  /** Digests, oldest first. */
  readonly #known = new Set<string>()

  has(uri: string): boolean {
    return this.#known.size > 0 && this.#known.has(digest(uri))
  }

  learn({ content, messages, contents }: JsonObject): void {
    for (const block of arrayOrEmpty(content)) this.#note(block)
    for (const message of arrayOrEmpty(messages)) this.#note(objectOrEmpty(message).content)
    for (const part of arrayOrEmpty(contents)) this.#note(part)
  }

  #note(block: unknown): void {
    const { resource, uri = objectOrEmpty(resource).uri } = objectOrEmpty(block)
    if (typeof uri === "string") this.add(uri)
  }

  add(uri: string): void {
    const key = digest(uri)
    this.#known.delete(key)
    const [oldest] = this.#known.add(key)
    if (this.#known.size > maxNamedUris) this.#known.delete(oldest!)
  }
}
