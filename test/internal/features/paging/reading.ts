/** Reads a paged result as a client does. */
export const cursorOf = (result) => result._meta?.["sluice-mcp/nextCursor"]

/** `call` takes a tool's name and its arguments, and gives a promise of the result. */
export const pagesFrom = async (first, call) => {
  const pages = [first]
  while (cursorOf(pages.at(-1))) pages.push(await call("read_more", { cursor: cursorOf(pages.at(-1)) }))
  return pages
}

export const joined = (pages) => pages.map(({ content }) => content[0].text).join("")
