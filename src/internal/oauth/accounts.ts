/** Users' accounts at other services, as they are stored: one record for each owner. A token is refreshed once, under its lock. */
import { canonical } from "../base/json.ts"
import { digest } from "../base/platform.ts"
import * as OAuth from "./client.ts"
import { OAuthFailure } from "./fetch.ts"
import type { ClientOptions, ServiceOptions } from "./options.ts"
import { type Applicant, type Challenge, type Protected, serviceOf } from "./resource.ts"
import type { Vault } from "./vault.ts"

/** How an account is connected. It is stored with each owner's, so that any node can serve the pages. */
export type Definition = { readonly name: string; readonly label: string } & (
  | { readonly kind: "secret" }
  | (Protected & Pick<ClientOptions, "scopes"> & { readonly kind: "mcp" })
  | (ServiceOptions & { readonly kind: "oauth" })
)

/** What a user is about to be asked for, or has agreed to. */
export interface Terms {
  readonly service: OAuth.Service
  readonly scopes: ReadonlyArray<string>
}

export interface Connection extends Partial<Terms> {
  /** New each time that the user connects. */
  readonly id: string
  readonly since: number
  readonly tokens: OAuth.Tokens
  /** When the tokens were last refreshed because the service had rejected them. */
  readonly mendedAt?: number | undefined
}

export interface Entry {
  /** Random. It names the entry in a link, and finds nothing in another owner's record. */
  readonly id: string
  readonly definition: Definition
  readonly wantedAt: number
  readonly challenge?: Challenge | undefined
  /** Set when the user says no at the service, or on our page. */
  readonly declinedAt?: number | undefined
  readonly connection?: Connection | undefined
}

/** A token that a service has not taken, and what it said. */
export interface Rejection {
  readonly tokens: ReadonlyArray<string>
  readonly challenge?: Challenge | undefined
}

type Entries = Readonly<Record<string, Entry>>

/** The one user of a server on stdio, and of the command. */
export const localOwner = "local"

/** How long a link works, and how many that were never used are kept for one owner. */
const linkMillis = 24 * 60 * 60_000
const maxLinks = 32
/** A token that is rejected this soon after a refresh is not mended by another. */
const mendMillis = 10_000

/** A token is never found for another service, or for another client, than the one that it was given for. */
const keyOf = (definition: Definition): string => {
  const { kind, name } = definition
  if (kind === "secret") return digest(JSON.stringify([kind, name]))
  const service = kind === "mcp" ? [definition.url] : [definition.issuer, definition.tokenUrl]
  return digest(JSON.stringify([kind, name, definition.clientId, ...service]))
}

const wantedScopes = (definition: Definition, challenge: Challenge | undefined): ReadonlyArray<string> => [
  ...((definition.kind !== "secret" && definition.scopes) || []),
  ...(challenge?.scopes ?? [])
]

const covers = ({ scopes = [] }: Connection, wanted: ReadonlyArray<string>): boolean =>
  wanted.every((scope) => scopes.includes(scope))

/** The secret of a client may have been replaced since the user connected. */
const withSecretOf = (definition: Definition, service: OAuth.Service): OAuth.Service =>
  definition.kind === "secret" || definition.clientId === undefined
    ? service
    : { ...service, client: { ...service.client, secret: definition.clientSecret } }

export class Accounts {
  readonly #vault: Vault
  /** So that the calls which wait for one refresh also share its failure. */
  readonly #refreshing = new Map<string, Promise<Connection | undefined>>()

  constructor(vault: Vault) {
    this.#vault = vault
  }

  async all(owner: string): Promise<ReadonlyArray<Entry>> {
    return Object.values(await this.#read(owner))
  }

  async find(owner: string, definition: Definition): Promise<Entry | undefined> {
    return (await this.#read(owner))[keyOf(definition)]
  }

  /** The connection, with a token to use. There is none if the user has to connect, or to connect again. */
  async usable(owner: string, definition: Definition, rejection?: Rejection): Promise<Connection | undefined> {
    const connection = (await this.find(owner, definition))?.connection
    if (connection === undefined || !covers(connection, wantedScopes(definition, undefined))) return undefined
    const { access, refresh, staleAt = Infinity, expiresAt = Infinity } = connection.tokens
    const isRejected = rejection?.tokens.includes(access) === true
    if (isRejected && rejection.challenge?.lacksScopes) {
      if (!covers(connection, wantedScopes(definition, rejection.challenge))) return undefined
      throw new OAuthFailure("it has been asked for the scopes that it needs, and has not granted them")
    }
    const isUsable = !isRejected && Date.now() < expiresAt
    if (refresh === undefined || (isUsable && Date.now() < staleAt)) return isUsable ? connection : undefined
    if (isRejected && Date.now() < (connection.mendedAt ?? 0) + mendMillis) return undefined
    try {
      return await this.#refreshOnce(owner, definition, connection, isRejected)
    } catch (error) {
      if (isUsable) return connection
      throw error
    }
  }

  /** Notes that the user is being asked to connect. A connection that exists stays until another replaces it. */
  async want(owner: string, definition: Definition, challenge: Challenge | undefined): Promise<Entry> {
    const known = await this.find(owner, definition)
    const same = (entry: Entry): boolean =>
      canonical([entry.definition, entry.challenge]) ===
      canonical(JSON.parse(JSON.stringify([definition, challenge ?? entry.challenge])))
    if (known !== undefined && Date.now() < known.wantedAt + linkMillis / 2 && same(known)) return known
    return (await this.#change(owner, definition, (entry) => ({
      ...(entry ?? { id: crypto.randomUUID() }),
      definition,
      challenge: challenge ?? entry?.challenge,
      wantedAt: Date.now()
    })))!
  }

  /** Finds the service of an account that is connected by OAuth. Earlier scopes are asked for again, so that none is lost. */
  async termsOf({ definition, challenge, connection }: Entry, applicant: Applicant): Promise<Terms> {
    if (definition.kind === "secret") throw new OAuthFailure("This account is not connected by OAuth")
    const wanted = wantedScopes(definition, challenge)
    if (definition.kind === "mcp") {
      const scopes = challenge?.lacksScopes ? [...(connection?.scopes ?? []), ...wanted] : wanted
      return serviceOf(definition, challenge ?? {}, scopes, applicant, this.#vault)
    }
    return { service: (await OAuth.serviceFor(definition)).service, scopes: [...new Set(wanted)] }
  }

  async connect(owner: string, { definition }: Entry, tokens: OAuth.Tokens, terms?: Terms): Promise<void> {
    const connection = { ...terms, tokens, id: crypto.randomUUID(), since: Date.now() }
    await this.#change(owner, definition, (entry) => ({
      ...(entry ?? { id: crypto.randomUUID(), definition, wantedAt: Date.now() }),
      connection
    }))
  }

  async decline(owner: string, { definition }: Entry): Promise<void> {
    await this.#change(owner, definition, (entry) => entry && { ...entry, declinedAt: Date.now() })
  }

  /** Forgets the tokens, and tells their service. False if there were none. */
  async disconnect(owner: string, definition: Definition): Promise<boolean> {
    let ended: Connection | undefined
    await this.#change(owner, definition, (entry) => {
      ended = entry?.connection
      return entry && { ...entry, connection: undefined, wantedAt: Date.now() }
    })
    if (ended?.service !== undefined) await OAuth.revoke(withSecretOf(definition, ended.service), ended.tokens)
    return ended !== undefined
  }

  /** For a program that has no server to do it. */
  tidy(): Promise<void> {
    return this.#vault.tidy()
  }

  #refreshOnce(
    owner: string,
    definition: Definition,
    seen: Connection,
    isRejected: boolean
  ): Promise<Connection | undefined> {
    const renewed = async (entry: Entry | undefined): Promise<Entry | undefined> => {
      const connection = entry?.connection
      // Another process has been faster.
      if (connection === undefined || canonical(connection.tokens) !== canonical(seen.tokens)) return entry
      try {
        const { tokens } = await OAuth.refresh(withSecretOf(definition, connection.service!), connection.tokens)
        return { ...entry!, connection: { ...connection, tokens, mendedAt: isRejected ? Date.now() : undefined } }
      } catch (error) {
        const wasOurs = definition.kind === "mcp" && definition.clientId === undefined
        const isForgotten = wasOurs && error instanceof OAuth.Refused && error.code === "invalid_client"
        if (OAuth.hasEnded(error) || isForgotten) return { ...entry!, connection: undefined, wantedAt: Date.now() }
        throw error
      }
    }
    const key = `${owner} ${seen.id}`
    let refreshing = this.#refreshing.get(key)
    if (refreshing === undefined) {
      refreshing = this.#change(owner, definition, renewed)
        .then((entry) => entry?.connection)
        .finally(() => this.#refreshing.delete(key))
      this.#refreshing.set(key, refreshing)
    }
    return refreshing
  }

  async #read(owner: string): Promise<Entries> {
    return (await this.#vault.read<Entries>(["accounts", owner])) ?? {}
  }

  #change(
    owner: string,
    definition: Definition,
    change: (entry: Entry | undefined) => Entry | undefined | Promise<Entry | undefined>
  ): Promise<Entry | undefined> {
    const [name, key] = [["accounts", owner], keyOf(definition)]
    return this.#vault.locked(name, async () => {
      const before = await this.#read(owner)
      const entry = await change(before[key])
      if (entry === undefined || entry === before[key]) return entry
      const all = Object.entries({ ...before, [key]: entry })
      const connected = all.filter(([, { connection }]) => connection !== undefined)
      const links = all
        .filter(([, { connection, wantedAt }]) => connection === undefined && Date.now() < wantedAt + linkMillis)
        .sort(([, a], [, b]) => b.wantedAt - a.wantedAt)
      const kept = Object.fromEntries([...connected, ...links.slice(0, maxLinks)])
      await this.#vault.write(name, kept, connected.length > 0 ? undefined : Date.now() + linkMillis)
      return entry
    })
  }
}
