/**
 * Where logins and accounts are kept: sealed records, in Redis or in files. A record's key is a digest of its name, and its
 * text is sealed for that key, so that one user's record cannot be put in the place of another's.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { nodeState } from "#node-state"
import { InvalidConfig } from "../../Errors.ts"
import { messageOf } from "../base/mistake.ts"
import { digest, later } from "../base/platform.ts"
import { Seal } from "../server/call/seal.ts"
import { readStateKeys } from "../server/config.ts"
import type { ServerCore } from "../server/core.ts"
import { Cluster, type Records } from "../store/cluster.ts"
import { OAuthFailure } from "./fetch.ts"

export type Name = ReadonlyArray<string>

const format = "state1"

/** The lock of a process that has died ends after this. Work under a lock must take less. */
export const lockMillis: number = 45_000
const pollMillis = 20
const tidyMillis = 10 * 60_000

/** The store cannot be used at the moment. That is never a reason to sign anybody out. */
export class VaultFailure extends OAuthFailure {}

const pause = (millis: number): Promise<void> => new Promise((resolve) => void later(resolve, millis))

const reaching = <A>(operation: Promise<A>): Promise<A> =>
  operation.catch((error: unknown) => {
    throw new VaultFailure(`The store of logins and accounts has failed: ${messageOf(error)}`)
  })

export class Vault {
  readonly #records: Records
  readonly #seal: Seal
  readonly #space: string
  readonly #warn: (line: string) => void
  /** For each key, the end of this process's queue for its lock. */
  readonly #queues = new Map<string, Promise<unknown>>()

  /** Two servers with different `space`s see nothing of each other's records. */
  constructor(records: Records, keys: ReadonlyArray<Uint8Array>, space: string, warn: (line: string) => void) {
    this.#records = records
    this.#seal = new Seal(keys)
    this.#space = space
    this.#warn = warn
  }

  /** Seals a value that is kept elsewhere, as in a cookie. */
  seal(value: unknown, binding: string): string {
    return this.#seal.close(format, JSON.stringify(value), `${this.#space} ${binding}`)
  }

  unseal<A>(sealed: string, binding: string): A | undefined {
    const text = this.#seal.open(format, sealed, `${this.#space} ${binding}`)
    return text === undefined ? undefined : (JSON.parse(text) as A)
  }

  async read<A>(name: Name): Promise<A | undefined> {
    const key = this.#keyOf(name)
    const sealed = await reaching(this.#records.get(key))
    if (sealed === undefined) return undefined
    if (!sealed.startsWith(`${format}.`)) throw new VaultFailure("A stored login or account has a newer format")
    const value = this.unseal<A>(sealed, key)
    if (value === undefined) this.#warn("A stored login or account was sealed with a key that is gone, and is ignored")
    return value
  }

  /** With no `expiresAt`, in milliseconds since 1970, it is kept for good. */
  write(name: Name, value: unknown, expiresAt?: number): Promise<void> {
    const key = this.#keyOf(name)
    return reaching(this.#records.set(key, this.seal(value, key), expiresAt))
  }

  remove(name: Name): Promise<void> {
    return reaching(this.#records.remove(this.#keyOf(name)))
  }

  /** Runs `work` while no other work under this name runs, in any process. */
  locked<A>(name: Name, work: () => Promise<A>): Promise<A> {
    const key = this.#keyOf(name)
    const result = (this.#queues.get(key) ?? Promise.resolve()).then(async () => {
      const holder = crypto.randomUUID()
      const giveUpAt = performance.now() + lockMillis + 1000
      while (!(await reaching(this.#records.lock(key, holder, lockMillis)))) {
        if (performance.now() > giveUpAt) throw new VaultFailure("A stored login or account has stayed locked")
        await pause(pollMillis)
      }
      // The work has been done, and the lock ends by itself.
      return work().finally(() => this.#records.unlock(key, holder).catch(() => {}))
    })
    const end: Promise<unknown> = result
      .catch(() => {})
      .then(() => this.#queues.get(key) === end && this.#queues.delete(key))
    this.#queues.set(key, end)
    return result
  }

  /** Completes when the work that is under way has ended. A refresh that is cut off could lose the only good token. */
  async settled(): Promise<void> {
    await Promise.all(this.#queues.values())
  }

  /** Seals with the first key whatever is sealed with another, and lets the store drop what has expired. */
  tidy(): Promise<void> {
    const reseal = (key: string, sealed: string): string | undefined => {
      const isCurrent = this.#seal.first.open(format, sealed, `${this.#space} ${key}`) !== undefined
      const value = isCurrent ? undefined : this.unseal(sealed, key)
      return value === undefined ? undefined : this.seal(value, key)
    }
    return reaching(this.#records.tidy(this.#seal.hasOthers ? reseal : undefined))
  }

  #keyOf(name: Name): string {
    return digest(JSON.stringify([this.#space, ...name]))
  }
}

/** The vault in a folder of `stateDir`, whose key is made on first use. */
export const vaultInFolder = async (
  stateDir: string | undefined,
  space: string,
  warn: (line: string) => void
): Promise<Vault> => {
  if (nodeState === undefined) throw new VaultFailure("Logins and accounts need Node's modules")
  const { records, key } = await reaching(nodeState.openFolder(stateDir, space))
  return new Vault(records, [key], space, warn)
}

/** A server's vault, which is tidied until the scope closes. It goes by the server's public URL, or else by its name. */
export const openVault: (
  core: ServerCore,
  publicUrl: string | undefined
) => Effect.Effect<Vault, InvalidConfig, Scope.Scope> = Effect.fnUntraced(function* (
  core: ServerCore,
  publicUrl: string | undefined
) {
  const space = publicUrl ?? core.config.name
  const warn = (line: string): void => core.monitor.log.warn(line)
  const cluster = Context.get(core.services, Cluster)
  const vault =
    cluster === undefined
      ? yield* Effect.tryPromise({
          try: () => vaultInFolder(core.options.stateDir, space, warn),
          catch: (error) => new InvalidConfig({ field: "stateDir", problem: `cannot be used. ${messageOf(error)}` })
        })
      : new Vault(yield* cluster.records, yield* readStateKeys(core.options.stateKeys), space, warn)
  const tidy = Effect.promise(() => vault.tidy().catch((error: unknown) => warn(messageOf(error))))
  // Nodes that still seal with the old key may outlast this one's start.
  yield* Effect.forkScoped(Effect.forever(Effect.andThen(tidy, Effect.sleep(tidyMillis))), { startImmediately: true })
  yield* Effect.addFinalizer(() =>
    Effect.timeoutOption(
      Effect.promise(() => vault.settled()),
      core.limits.drainTimeout
    )
  )
  return vault
})
