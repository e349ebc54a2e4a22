/** Files that several processes share, of which none may ever read one half written. */
import { randomUUID } from "node:crypto"
import { constants, readFileSync, statSync } from "node:fs"
import { access, chmod, realpath, rename, rm, stat, writeFile } from "node:fs/promises"
import { dirname, resolve } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { objectOrEmpty } from "../base/json.ts"

export const unless =
  <A>(code: string, fallback: A) =>
  (error: unknown): A => {
    if (objectOrEmpty(error).code === code) return fallback
    throw error
  }

/** Each call that wants a token reads a small file. That takes a fraction of the time that the thread pool would. */
export const textIn = (path: string): Promise<string | undefined> =>
  new Promise<string>((resolve) => resolve(readFileSync(path, "utf8"))).catch(unless("ENOENT", undefined))

export const ageOf = (path: string): Promise<number> =>
  stat(path).then(({ mtimeMs }) => Date.now() - mtimeMs, unless("ENOENT", 0))

/** Nobody reads a file half written, and it is on the disk before `place` gives it its name. */
export const writeWhole = async (
  path: string,
  text: string,
  place: (draft: string, path: string) => Promise<void>,
  mode = 0o600
): Promise<void> => {
  const draft = `${path}.${randomUUID()}.draft`
  try {
    await writeFile(draft, text, { mode, flush: true })
    await place(draft, path)
  } finally {
    await rm(draft, { force: true })
  }
}

/** False if another has the lock. One that is older than `millis` is removed, for the next attempt. */
export const lock = async (path: string, holder: string, millis: number): Promise<boolean> => {
  const isTaken = await writeFile(path, holder, { flag: "wx", mode: 0o600 }).then(() => true, unless("EEXIST", false))
  // A lock from a machine whose clock is ahead would otherwise last until that time.
  if (!isTaken && Math.abs(await ageOf(path)) > millis) await rm(path, { force: true })
  return isTaken
}

export const unlock = async (path: string, holder: string): Promise<void> => {
  if ((await textIn(path)) === holder) await rm(path, { force: true })
}

/** No update takes this long, so the holder of such a lock has died. */
const lockMillis = 10_000
const retryMillis = 20

/** A text file that people may edit, commit and mount as well. */
export class SharedFile {
  /** Absolute. */
  readonly path: string

  constructor(path: string) {
    this.path = resolve(path)
  }

  /** Differs whenever the file may. It is empty if there is none. */
  get stamp(): string {
    try {
      const { ino, size, mtimeMs, ctimeMs } = statSync(this.path)
      return [ino, size, mtimeMs, ctimeMs].join()
    } catch {
      return ""
    }
  }

  /** Undefined if there is none. */
  async read(): Promise<string | undefined> {
    return (await textIn(this.path))?.replace(/^\ufeff/, "")
  }

  /** Fails if the folder does not let the file be made. */
  checkFolder(): Promise<void> {
    return access(dirname(this.path), constants.W_OK)
  }

  /**
   * Replaces the text while no other process does, and gives the new stamp. `change` gives undefined to leave the file as it is,
   * and null to remove it.
   */
  async update(change: (text: string | undefined) => string | null | undefined): Promise<string> {
    // To rename onto a link would replace the link, and onto a read-only file would succeed.
    const path = await realpath(this.path).catch(unless("ENOENT", this.path))
    const mode = (await stat(path).catch(unless("ENOENT", undefined)))?.mode
    if (mode !== undefined && (mode & 0o222) === 0) throw new Error("it is read-only")
    const [lockPath, holder] = [`${path}.lock`, randomUUID()]
    while (!(await lock(lockPath, holder, lockMillis))) await sleep(retryMillis)
    try {
      const text = change(await this.read())
      const place = async (draft: string): Promise<void> => {
        if (mode !== undefined) await chmod(draft, mode)
        await rename(draft, path)
      }
      if (text === null) await rm(path, { force: true })
      else if (text !== undefined) await writeWhole(path, text, place, mode ?? 0o666)
      return this.stamp
    } finally {
      await unlock(lockPath, holder)
    }
  }
}
