/** An application may put the routes under any prefix, and most frameworks do not say which. */
import { metadataPath } from "../../auth/metadata.ts"

const pathEnd = /\/?(?:[?#]|$)/

const pathOf = (url: string): string => url.slice(0, url.search(pathEnd))

export class Paths {
  /** In lower case, without a closing slash, and the longest first. */
  readonly #endings: ReadonlyArray<string>
  /** The paths that have all below them too, with a closing slash. */
  readonly #folders: ReadonlyArray<string>

  /** A path that ends in `/*` stands for all below it. */
  constructor(given: ReadonlyArray<string>) {
    const paths = given.map((path) => path.replace(/\/$/, "").toLowerCase()).sort((a, b) => b.length - a.length)
    this.#endings = paths.filter((path) => !path.endsWith("*"))
    this.#folders = paths.filter((path) => path.endsWith("*")).map((path) => path.slice(0, -1))
  }

  /** Whether a URL is for one of the routes, under a prefix of at most `maxLength`. */
  has(url: string, maxLength: number): boolean {
    const path = pathOf(this.withoutPrefix(url, maxLength)).toLowerCase()
    return this.#endings.includes(path) || this.#folders.some((folder) => path.startsWith(folder))
  }

  /** Cuts the prefix off a URL, by the longest path that its own ends in. A URL whose prefix would be too long stays whole. */
  withoutPrefix(url: string, maxLength: number): string {
    const path = pathOf(url)
    const ending = this.#endings.find((each) => path.slice(path.length - each.length).toLowerCase() === each)
    const folderAt = this.#folders.map((folder) => path.toLowerCase().indexOf(folder)).find((at) => at !== -1)
    const length = folderAt ?? (ending === undefined ? 0 : path.length - ending.length)
    // A client looks for metadata at a well-known path that ends like the endpoint's own.
    if (
      length === 0 ||
      length > maxLength ||
      path
        .slice(0, length + 1)
        .toLowerCase()
        .includes("/.well-known/")
    )
      return url
    return url[length] === "/" ? url.slice(length) : `/${url.slice(length)}`
  }

  /**
   * RFC 9728 puts the prefix in the middle of the metadata's path. This moves it to the front, if the application has mounted
   * the server under `/.well-known`, and has so said that such a request is not for another one.
   */
  withPrefixFirst(url: string, mountedAt = ""): string {
    if (!mountedAt.startsWith("/.well-known") || !url.startsWith(`${metadataPath}/`) || this.has(url, 0)) return url
    const rest = pathOf(url).slice(metadataPath.length)
    const endpoint = this.#endings
      .filter((each) => each.startsWith(`${metadataPath}/`))
      .map((each) => each.slice(metadataPath.length))
      .find((each) => rest.toLowerCase().endsWith(each))
    return endpoint === undefined ? url : `${rest.slice(0, -endpoint.length)}${metadataPath}${endpoint}`
  }
}
