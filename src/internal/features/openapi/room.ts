/** How long each schema may be, so that a client takes the whole list. */
import { fairShare } from "../../base/arrays.ts"
import { maxListPages } from "./bounds.ts"

/** The bytes of one tool in the list. */
export interface Size {
  /** Of all but its schema. */
  readonly fixed: number
  /** Of its whole schema. */
  readonly wanted: number
}

const sum = (values: ReadonlyArray<number>): number => values.reduce((total, value) => total + value, 0)

/** The longest that any tool may be, if together they are to fit `total`. */
export const shareOf = (sizes: ReadonlyArray<Size>, total: number): number =>
  fairShare(
    sizes.map(({ fixed, wanted }) => fixed + wanted),
    total
  )

/**
 * A page ends where the next tool does not fit. So any two pages hold more than one page's bytes, and if no tool is longer
 * than a quarter of a page, each is three quarters full. `taken` is what the list has already.
 */
export const listShareOf = (sizes: ReadonlyArray<Size>, pageBytes: number, taken: number): number => {
  // Sizes are estimates, and items may be added later.
  const bytes = (maxListPages - 4) * pageBytes
  const total = sum(sizes.map(({ fixed, wanted }) => Math.min(pageBytes, fixed + wanted))) + taken
  if (total <= bytes / 2) return pageBytes
  return Math.min(pageBytes / 4, shareOf(sizes, 0.75 * bytes - taken))
}

export const pagesOf = (lengths: ReadonlyArray<number>, pageBytes: number): number => {
  let [pages, room] = [0, 0]
  for (const length of lengths) {
    if (length > room) [pages, room] = [pages + 1, pageBytes]
    room -= length + 1
  }
  return pages
}
