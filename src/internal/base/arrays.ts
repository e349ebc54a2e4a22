/** Reads a value that should be an array, as `objectOrEmpty` reads one that should be an object. */

export const arrayOrEmpty = (value: unknown): ReadonlyArray<unknown> => (Array.isArray(value) ? value : [])
