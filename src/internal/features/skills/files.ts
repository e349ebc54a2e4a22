/** What skills need of a file system. Every path but the first that is given is a real one, with no link in it. */

export interface Found {
  /** Where it really is, if its name was a link's. */
  readonly path: string
  readonly isFolder: boolean
  readonly size: number
  /** Differs once the file has been written. Undefined while the file is so new that another write might not show. */
  readonly stamp: string | undefined
}

export interface Files {
  readonly realPath: (path: string | URL) => Promise<string>
  /** The names in the path from `root` to `path`. They begin with `..` if it is outside. */
  readonly between: (root: string, path: string) => ReadonlyArray<string>
  /** The names in a folder, up to `most`. It fails if the folder's path now has a link in it. */
  readonly names: (folder: string, most: number) => Promise<Array<string>>
  /** Undefined for what is neither a file nor a folder, nor a link to one. */
  readonly inspect: (folder: string, name: string) => Promise<Found | undefined>
  /** It fails unless there is a plain file of exactly this size, with no link in its path. */
  readonly read: (path: string, size: number) => Promise<Uint8Array>
  /** In hexadecimal. */
  readonly sha256: (bytes: Uint8Array) => string
}
