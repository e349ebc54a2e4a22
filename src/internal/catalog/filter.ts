/** Which of a source's items are served. */

export interface Filter {
  readonly allows: (name: string) => boolean
  readonly excludes: (name: string) => boolean
}

/** Without a regular expression, which a client's URI could make backtrack. */
const matches = (pattern: string, text: string): boolean => {
  const [first = "", ...inner] = pattern.split("*")
  const last = inner.pop()
  if (last === undefined) return text === first
  if (!text.startsWith(first)) return false
  let from = first.length
  for (const part of inner) {
    const at = text.indexOf(part, from)
    if (at === -1) return false
    from = at + part.length
  }
  return text.length - last.length >= from && text.endsWith(last)
}

export const filterOf = (include: ReadonlyArray<string> = ["*"], exclude: ReadonlyArray<string> = []): Filter => {
  const excludes = (name: string): boolean => exclude.some((pattern) => matches(pattern, name))
  return { excludes, allows: (name) => include.some((pattern) => matches(pattern, name)) && !excludes(name) }
}
