/** The results of steps, as the text in which they are kept. */

/** What is left of an `A` once it has been stored as JSON. A `Date`, for one, comes back as a string. */
export type Stored<A> = A extends string | number | boolean | null | undefined | void
  ? A
  : A extends { toJSON(): infer Json }
    ? Json
    : A extends bigint | symbol | ((...args: never) => unknown) | ReadonlyMap<unknown, unknown> | ReadonlySet<unknown>
      ? never
      : A extends object
        ? { [Key in keyof A]: Stored<A[Key]> }
        : A

/** JSON, or no text at all for `undefined`. */
export const toStored = (value: unknown): string => JSON.stringify(value) ?? ""

export const fromStored = (text: string): unknown => (text === "" ? undefined : JSON.parse(text))
