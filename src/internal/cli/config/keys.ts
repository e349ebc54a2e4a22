/** The API keys of a config file and of its key file, while both may change. */
import { isObject } from "../../base/json.ts"
import { type Key, keysInFile, KeyTable, someKeys } from "../keys.ts"
import { Files } from "../reload.ts"
import type { Document, Field } from "./document.ts"
import { keysOf, pathIn } from "./options.ts"
import { type Config, surroundingsOf } from "./read.ts"
import { authKeys } from "./schema.ts"

const unlessBroken = <A>(read: () => A): A | undefined => {
  try {
    return read()
  } catch {
    return undefined
  }
}

export class FileKeys {
  readonly table: KeyTable
  /** Those who could come in at the start, where keys are the only way. */
  readonly callers: ReadonlySet<string | undefined> | undefined
  readonly #files: Files
  #keyFile: string | undefined

  /** Throws if a key cannot be used. The key file is noted among `files`. */
  constructor(config: Config, files: Files = new Files()) {
    const auth = config.own?.auth && config.document.root.get("auth")
    const hasLogin = auth?.get("login").present === true
    this.#files = files
    // A key's caller could otherwise have the sessions, the tasks or the roles of another.
    this.table = new KeyTable(({ caller }) => {
      if (caller === undefined) return "names no caller; write CALLER=KEY"
      return hasLogin && /[@:]/.test(caller) ? "stands beside a login, so its caller must have no @ or :" : undefined
    })
    this.prepare(config, false)()
    const hasOnlyKeys = auth !== undefined && !hasLogin && !auth.get("jwt").present
    this.callers = hasOnlyKeys ? new Set(someKeys(auth.place, this.table.all).map(({ caller }) => caller)) : undefined
  }

  /** Revokes the keys that are gone, wherever that can be told, whatever is wrong with the rest. */
  narrow(document: Document | undefined): void {
    const intact = document?.intact("auth")
    const auth = isObject(intact?.value) ? intact : undefined
    // Beside a key that is misspelt, one that is missing may be that one.
    const tells = (name: string): boolean =>
      auth !== undefined &&
      (name in (auth.value as object) || auth.members().every(({ key }) => authKeys.includes(key)))
    const around = surroundingsOf(document?.file ?? "", process.env)
    const keysBy = (caller: Field): Array<Key> => unlessBroken(() => keysOf(caller, around)) ?? []
    const inline = unlessBroken(() => (tells("keys") ? auth!.get("keys").members().flatMap(keysBy) : undefined))
    const file = unlessBroken(() => this.#read(tells("keyFile") ? pathIn(auth!.get("keyFile"), around) : this.#keyFile))
    this.table.narrow({ inline, file })
  }

  /** Checks the keys of a good version and of its key file, and gives the function that takes them up. */
  prepare({ own, document }: Config, mayBeCut: boolean): () => boolean {
    const { keys: inline = [], keyFile } = own ?? {}
    const file = document.root.at(["auth", "keyFile"]).reading(() => this.#read(keyFile))
    const put = this.table.prepare({ inline, file }, mayBeCut)
    return () => {
      this.#keyFile = keyFile
      return put()
    }
  }

  #read(keyFile: string | undefined): Array<Key> {
    return keyFile === undefined ? [] : keysInFile(this.#files.note(keyFile))
  }
}
