/** An application may put the routes under any prefix, and most frameworks do not say which. */

const pathEnd = /\/?(?:[?#]|$)/

/**
 * Gives what cuts the prefix off a URL, by the longest of `paths` that its path ends in. A URL whose prefix would be longer
 * than `maxLength` stays whole.
 */
export const prefixCutter = (paths: ReadonlyArray<string>): ((url: string, maxLength: number) => string) => {
  const endings = paths.map((path) => path.replace(/\/$/, "").toLowerCase()).sort((a, b) => b.length - a.length)
  return (url, maxLength) => {
    const path = url.slice(0, url.search(pathEnd))
    const ending = endings.find((each) => path.slice(path.length - each.length).toLowerCase() === each)
    const length = ending === undefined ? 0 : path.length - ending.length
    // A client looks for metadata at a well-known path that ends like the endpoint's own.
    if (length === 0 || length > maxLength || path.slice(0, length).includes("/.well-known/")) return url
    return url[length] === "/" ? url.slice(length) : `/${url.slice(length)}`
  }
}
