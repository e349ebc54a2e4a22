/**
 * Collections for what each request enters and soon leaves. A long-lived `Map` or `Set` is costly for that: V8 replaces its
 * table as entries come and go, and the old tables keep their entries alive until the next full collection. Under load, that
 * carries every finished request into the old generation, which makes each minor collection several times as long.
 */

/** A set in order of arrival. Removing searches from the oldest, so it suits the members of a bounded pool. */
export class TransientSet<A> {
  readonly #members: Array<A> = []

  get size(): number {
    return this.#members.length
  }

  has(member: A): boolean {
    return this.#members.includes(member)
  }

  /** A copy, oldest first. */
  values(): Array<A> {
    return this.#members.slice()
  }

  /** The member must not be present. */
  add(member: A): void {
    this.#members.push(member)
  }

  delete(member: A): boolean {
    const members = this.#members
    const index = members.indexOf(member)
    if (index === 0) members.shift()
    else if (index > 0) members.splice(index, 1)
    return index >= 0
  }
}

/** A map whose values are boxed, so that an old table is left with an empty box. */
export class TransientMap<K, V> {
  readonly #boxes = new Map<K, { value: V | undefined }>()

  get size(): number {
    return this.#boxes.size
  }

  has(key: K): boolean {
    return this.#boxes.has(key)
  }

  get(key: K): V | undefined {
    return this.#boxes.get(key)?.value
  }

  keys(): Iterable<K> {
    return this.#boxes.keys()
  }

  values(): Array<V> {
    return Array.from(this.#boxes.values(), ({ value }) => value as V)
  }

  /** The key must not be present. */
  add(key: K, value: V): void {
    this.#boxes.set(key, { value })
  }

  delete(key: K): boolean {
    const box = this.#boxes.get(key)
    if (box !== undefined) box.value = undefined
    return this.#boxes.delete(key)
  }
}
