/** Choices that follow from a seed, so that a case can be run again. */
export class Random {
  #state: number

  constructor(seed: number) {
    this.#state = seed
  }

  /** A whole number from 0 up to, and without, `bound`. It steps a counter and scrambles its bits. */
  below(bound: number): number {
    let bits = (this.#state = (this.#state + 0x9e3779b9) >>> 0)
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b)
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35)
    return Math.floor((((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32) * bound)
  }

  oneIn(cases: number): boolean {
    return this.below(cases) === 0
  }

  pick<A>(choices: ReadonlyArray<A>): A {
    return choices[this.below(choices.length)]!
  }

  upTo<A>(most: number, make: () => A): Array<A> {
    return Array.from({ length: this.below(most + 1) }, make)
  }

  shuffle<A>(items: ReadonlyArray<A>): Array<A> {
    const shuffled: Array<A> = []
    for (const item of items) shuffled.splice(this.below(shuffled.length + 1), 0, item)
    return shuffled
  }
}
