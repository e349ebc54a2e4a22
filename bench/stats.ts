/** The value that the share `q` of an ascending list does not exceed. */
export const quantile = (sorted: ArrayLike<number>, q: number) =>
  sorted[Math.max(0, Math.ceil(q * sorted.length) - 1)] ?? NaN

export const median = (values: ReadonlyArray<number>) => {
  const sorted = Float64Array.from(values).sort()
  const middle = (sorted.length - 1) / 2
  return ((sorted[Math.floor(middle)] ?? NaN) + (sorted[Math.ceil(middle)] ?? NaN)) / 2
}
