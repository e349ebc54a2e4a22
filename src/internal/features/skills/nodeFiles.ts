/** The file system, for skills. Effect's own cannot open a file without following a link. */
import { createHash } from "node:crypto"
import { constants, type Stats } from "node:fs"
import { type FileHandle, lstat, open, opendir, readlink, realpath } from "node:fs/promises"
import { isAbsolute, join, relative, sep } from "node:path"
import type { Files, Found } from "./files.ts"

/** The coarsest clock that a file system keeps, which is FAT's. */
const tickMillis = 2000

/** Without the last, a named pipe in a file's place would never open. Windows has only the first. */
const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK

const foundOf = (path: string, stats: Stats): Found | undefined => {
  const { size, ino, mtimeMs, ctimeMs } = stats
  const stamp = Math.abs(Date.now() - ctimeMs) > tickMillis ? `${ino} ${size} ${mtimeMs} ${ctimeMs}` : undefined
  return stats.isFile() || stats.isDirectory() ? { path, isFolder: stats.isDirectory(), size, stamp } : undefined
}

/** Whether the file that is open is the one at `path`, with no link on the way. Linux can say so in one step. */
const isAt = async (handle: FileHandle, { dev, ino }: Stats, path: string): Promise<boolean> => {
  const opened = await readlink(`/proc/self/fd/${handle.fd}`).catch(() => undefined)
  if (opened !== undefined) return opened === path
  if ((await realpath(path)) !== path) return false
  const there = await lstat(path)
  return there.dev === dev && there.ino === ino
}

const changed = (): Error => new Error("it changed while it was being read")

export const files: Files = {
  realPath: (path) => realpath(typeof path === "string" && path.startsWith("file:") ? new URL(path) : path),

  between: (root, path) => {
    const way = relative(root, path)
    // On Windows, no way leads to another drive.
    return isAbsolute(way) ? [".."] : way.split(sep)
  },

  names: async (folder, most) => {
    const names: Array<string> = []
    for await (const { name } of await opendir(folder, { bufferSize: 256 })) if (names.push(name) >= most) break
    if ((await realpath(folder)) !== folder) throw new Error("it has been replaced by a link")
    return names
  },

  inspect: async (folder, name) => {
    try {
      const path = join(folder, name)
      const stats = await lstat(path)
      if (!stats.isSymbolicLink()) return foundOf(path, stats)
      const target = await realpath(path)
      return foundOf(target, await lstat(target))
    } catch (error) {
      if (["ENOENT", "ELOOP", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "")) return undefined
      throw error
    }
  },

  read: async (path, size) => {
    const handle = await open(path, flags)
    try {
      const stats = await handle.stat()
      if (!stats.isFile() || stats.size !== size || !(await isAt(handle, stats, path))) throw changed()
      const bytes = new Uint8Array(size)
      for (let filled = 0; filled < size;) {
        const { bytesRead } = await handle.read(bytes, filled, size - filled, filled)
        if (bytesRead === 0) throw changed()
        filled += bytesRead
      }
      return bytes
    } finally {
      await handle.close()
    }
  },

  sha256: (bytes) => createHash("sha256").update(bytes).digest("hex")
}
