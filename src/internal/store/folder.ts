/**
 * Records in a folder that only its owner can read, one file each. Several processes may share it. `package.json` maps
 * `#node-state` to this file where Node's modules exist.
 */
import { randomBytes, randomUUID } from "node:crypto"
import { existsSync } from "node:fs"
import { chmod, link, mkdir, opendir, readFile, rename, rm } from "node:fs/promises"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as UserDirectories from "effect/persistence/UserDirectories"
import { objectOrEmpty, parseOrUndefined } from "../base/json.ts"
import { digest } from "../base/platform.ts"
import type { Records } from "./cluster.ts"
import { ageOf, lock, SharedFile, textIn, unless, unlock, writeWhole } from "./file.ts"

/** A lock or a half-written file of this age was left by a process that has died. */
const abandonedMillis = 10 * 60_000

type Stored = { readonly sealed?: string; readonly expiresAt?: number }

/** In hexadecimal, since some file systems ignore case. */
const nameOf = (key: string): string => Buffer.from(key, "base64url").toString("hex")

const recordsIn = (folder: string): Records => {
  const pathOf = (key: string, kind: "json" | "lock"): string => join(folder, `${nameOf(key)}.${kind}`)
  /** Gives null for one that has expired, and no text for one that is damaged. */
  const read = async (key: string): Promise<string | null | undefined> => {
    const text = await textIn(pathOf(key, "json"))
    if (text === undefined) return undefined
    const { sealed = "", expiresAt = Infinity } = objectOrEmpty(parseOrUndefined(text)) as Stored
    return expiresAt > Date.now() ? sealed : null
  }
  const records: Records = {
    get: async (key) => (await read(key)) ?? undefined,
    set: (key, sealed, expiresAt) => writeWhole(pathOf(key, "json"), JSON.stringify({ sealed, expiresAt }), rename),
    remove: (key) => rm(pathOf(key, "json"), { force: true }),
    lock: (key, holder, millis) => lock(pathOf(key, "lock"), holder, millis),
    unlock: (key, holder) => unlock(pathOf(key, "lock"), holder),
    // The folder has one key for good, so nothing is sealed anew.
    tidy: async () => {
      for await (const { name } of await opendir(folder)) {
        const [path, key, holder] = [join(folder, name), Buffer.from(name, "hex").toString("base64url"), randomUUID()]
        if (/\.(?:draft|lock)$/.test(name) && (await ageOf(path)) > abandonedMillis) await rm(path, { force: true })
        if (!name.endsWith(".json") || (await read(key).catch(() => undefined)) !== null) continue
        if (!(await records.lock(key, holder, abandonedMillis))) continue
        if ((await read(key)) === null) await records.remove(key)
        await records.unlock(key, holder)
      }
    }
  }
  return records
}

const folderOf = async (stateDir: string | undefined, space: string): Promise<string> => {
  const root =
    stateDir ||
    process.env.SLUICE_MCP_STATE_DIR ||
    (await Effect.runPromise(UserDirectories.make().state("sluice-mcp")))
  const label = space.replace(/^https?:\/\//, "").replace(/[^a-z\d.-]+/gi, "_")
  return join(root, `${label.slice(0, 64)}-${nameOf(digest(space)).slice(0, 8)}`)
}

const hasFolder = (space: string): Promise<boolean> => folderOf(undefined, space).then(existsSync, () => false)

const openFolder = async (
  stateDir: string | undefined,
  space: string
): Promise<{ readonly records: Records; readonly key: Uint8Array }> => {
  const folder = await folderOf(stateDir, space)
  await mkdir(folder, { recursive: true, mode: 0o700 })
  // A copy or a restored backup may have lost its mode.
  await chmod(folder, 0o700)
  const path = join(folder, "key")
  // Unlike `rename`, `link` keeps the key of a process that was faster.
  if ((await textIn(path)) === undefined)
    await writeWhole(path, randomBytes(32).toString("base64"), link).catch(unless("EEXIST", undefined))
  const key = Buffer.from(await readFile(path, "utf8"), "base64")
  if (key.length !== 32) throw new Error(`${path} is damaged; restore it, or delete its folder to sign everybody out`)
  return { records: recordsIn(folder), key }
}

export const nodeState:
  | {
      readonly openFolder: typeof openFolder
      readonly hasFolder: typeof hasFolder
      readonly SharedFile: typeof SharedFile
    }
  | undefined = { openFolder, hasFolder, SharedFile }
