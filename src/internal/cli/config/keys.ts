/** The API keys of a config file and of its key file, while both may change. */
import { isObject } from "../../base/json.ts"
import { type Key, keysInFile, KeyTable, someKeys } from "../keys.ts"
import { Files } from "../reload.ts"
import type { Document } from "./document.ts"
import { keysOf } from "./options.ts"
import { type Config, surroundingsOf } from "./read.ts"

/** The keys that a file still gives, if they can be read, whatever is wrong with the rest of it. */
const keysLeftIn = (document: Document): ReadonlyArray<Key> | undefined => {
  const auth = document.intact("auth")
  if (!isObject(auth?.value) || !("keys" in auth.value) || !isObject(auth.value.keys ?? {})) return undefined
  const around = surroundingsOf(document.file, process.env)
  return auth
    .get("keys")
    .members()
    .flatMap((caller) => {
      try {
        return keysOf(caller, around)
      } catch {
        return []
      }
    })
}

export class FileKeys {
  readonly table: KeyTable
  readonly files: Files = new Files()
  /** Those who could come in at the start, where keys are the only way. */
  readonly callers: ReadonlySet<string | undefined> | undefined
  #keyFile: string | undefined

  /** Throws if a key cannot be used. */
  constructor(config: Config) {
    const auth = config.own?.auth && config.document.root.get("auth")
    const hasLogin = auth?.get("login").present === true
    // A key's caller could otherwise have the sessions, the tasks or the roles of another.
    this.table = new KeyTable(({ caller }) => {
      if (caller === undefined) return "names no caller; write CALLER=KEY"
      return hasLogin && /[@:]/.test(caller) ? "stands beside a login, so its caller must have no @ or :" : undefined
    })
    this.prepare(config)()
    const hasOnlyKeys = auth !== undefined && !hasLogin && !auth.get("jwt").present
    this.callers = hasOnlyKeys ? new Set(someKeys(auth.place, this.table.all).map(({ caller }) => caller)) : undefined
  }

  /** Revokes the keys that a version lacks, be it good or not, and says if there were any. */
  narrow(document: Document): boolean {
    const left = keysLeftIn(document)
    return left !== undefined && this.table.narrow("inline", left)
  }

  /** Checks the keys of a good version, and gives the function that takes them up. */
  prepare({ own, document }: Config): () => void {
    const { keys: inline = [], keyFile } = own ?? {}
    const read = (): Array<Key> =>
      keyFile === undefined
        ? []
        : document.root.at(["auth", "keyFile"]).reading(() => keysInFile(this.files.note(keyFile)))
    const put = this.table.prepare({ inline, ...(keyFile !== this.#keyFile && { file: read() }) })
    return () => {
      this.#keyFile = keyFile
      put()
    }
  }

  /** Reads the key file again, and says if its keys have changed. */
  reread(mayBeCut: boolean): boolean {
    return (
      this.#keyFile !== undefined && this.table.reread("file", keysInFile(this.files.note(this.#keyFile)), mayBeCut)
    )
  }
}
