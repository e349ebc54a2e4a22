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
import { digest, inBackground, later } from "../base/platform.ts"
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
/** A write may hold the only good token, so it outlasts a short outage. */
const writeMillis = 10_000
const retryMillis = 250
const tidyMillis = 10 * 60_000

/** The store cannot be used at the moment. That is never a reason to sign anybody out. */
export class VaultFailure extends OAuthFailure {}

const pause = (millis: number): Promise<void> => new Promise((resolve) => void later(resolve, millis))

/** Tries until it works, or `millis` have passed. */
const persistently = async (millis: number, operation: () => Promise<void>, wait = pause): Promise<void> => {
  for (const giveUpAt = performance.now() + millis; ; await wait(retryMillis)) {
    try {
      return await operation()
    } catch (error) {
      if (performance.now() > giveUpAt) throw error
    }
  }
}

const pauseInBackground: typeof pause = (millis) => new Promise((resolve) => void inBackground(later(resolve, millis)))

const reaching = <A>(operation: Promise<A>): Promise<A> =>
  operation.catch((error: unknown) => {
    throw new VaultFailure(`The store of logins and accounts has failed: ${messageOf(error)}`)
  })

export class Vault {
  readonly #records: Records
  readonly #seal: Seal
  readonly #space: string
  readonly #warn: (line: string) => void
  /** For each key, this process's queue for its lock. */
  readonly #queues = new Map<string, { end: Promise<unknown>; length: number }>()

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
    if (/^state\d+\./.test(sealed) && !sealed.startsWith(`${format}.`))
      throw new VaultFailure("A stored login or account has a newer format")
    const value = this.unseal<A>(sealed, key)
    if (value === undefined) this.#warn("A stored login or account is ignored: it is damaged, or its key is gone")
    return value
  }

  /** With no `expiresAt`, in milliseconds since 1970, it is kept for good. */
  write(name: Name, value: unknown, expiresAt?: number): Promise<void> {
    const key = this.#keyOf(name)
    const sealed = this.seal(value, key)
    return reaching(persistently(writeMillis, () => this.#records.set(key, sealed, expiresAt)))
  }

  remove(name: Name): Promise<void> {
    return reaching(this.#records.remove(this.#keyOf(name)))
  }

  /** Runs `work` while no other work under this name runs, in any process. */
  locked<A>(name: Name, work: () => Promise<A>): Promise<A> {
    const key = this.#keyOf(name)
    const queue = this.#queues.get(key) ?? { end: Promise.resolve(), length: 0 }
    const result = queue.end.then(async () => {
      const holder = crypto.randomUUID()
      const giveUpAt = performance.now() + lockMillis + 1000
      while (!(await reaching(this.#records.lock(key, holder, lockMillis)))) {
        if (performance.now() > giveUpAt) throw new VaultFailure("A stored login or account has stayed locked")
        await pause(pollMillis)
      }
      const unlock = (): Promise<void> => this.#records.unlock(key, holder)
      // The work has been done, so its result does not wait for the store to come back.
      const unlockLater = (): void => void persistently(lockMillis, unlock, pauseInBackground).catch(() => {})
      return work().finally(() => unlock().catch(unlockLater))
    })
    queue.length++
    queue.end = result.catch(() => {}).then(() => --queue.length === 0 && this.#queues.delete(key))
    this.#queues.set(key, queue)
    return result
  }

  /** How much work of this process has a lock, or waits for it. */
  waiting(name: Name): number {
    return this.#queues.get(this.#keyOf(name))?.length ?? 0
  }

  /** Completes when the work that is under way has ended. A refresh that is cut off could lose the only good token. */
  async settled(): Promise<void> {
    await Promise.all([...this.#queues.values()].map(({ end }) => end))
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
