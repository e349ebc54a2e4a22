/**
 * The logins that are stored. A login is one user's consent to one client, and its record has the hashes of all its codes and
 * tokens. Each of those begins with the login's id, so one read finds it, and one removal ends them all.
 */
import { digest, encodeBase64 } from "../../base/platform.ts"
import type { Credentials } from "../../dispatch/contract.ts"
import { OAuthFailure } from "../../oauth/fetch.ts"
import type { Vault } from "../../oauth/vault.ts"
import type { User } from "./provider.ts"

export const accessSeconds: number = 60 * 60
export const refreshSeconds: number = 30 * 24 * 60 * 60
export const codeSeconds = 60
/** How long a refresh token that has been used still works, for the other requests that its client made at the same time. */
export const graceMillis = 30_000

/** Of each kind in one login. Used refresh tokens count apart, and are kept only so that the theft of one is noticed. */
const maxTokens = 64
export const maxLoginsPerUser = 100
/** How many requests about one login may be under way, so that a slow provider does not let one fill every place. */
export const maxWaiting = 32

export type TokenKind = "code" | "access" | "refresh"

export interface Token {
  readonly kind: TokenKind
  readonly hash: string
  /** In milliseconds since 1970, as all times here are. */
  readonly expiresAt: number
  usedAt?: number
}

export interface Login {
  readonly id: string
  /** The provider's id, and the URL of the endpoint that the tokens are for. */
  readonly provider: string
  readonly resource: string
  readonly clientId: string
  /** The scopes that the client asked for. With none, it gets all that the user may have. */
  readonly asked: ReadonlyArray<string>
  user: User
  /** What `allow` last gave. */
  allowed: Credentials
  tokens: ReadonlyArray<Token>
  /** What the code is bound to. */
  code?: { readonly redirectUri: string; readonly challenge: string }
  usedAt: number
  /** When a request was last refused for a scope that the user may have, and that the client has not asked for. */
  lackedAt?: number | undefined
}

const idLength = 22

export const newLoginId = (): string => encodeBase64(crypto.getRandomValues(new Uint8Array(16)), "base64url")

/** The id of the login that a token would belong to. The 43 characters after it are 256 random bits. */
export const loginIdOf = (token: string): string | undefined =>
  /^[\w-]{65}$/.test(token) ? token.slice(0, idLength) : undefined

export const tokenIn = ({ tokens }: Login, text: string, kind?: TokenKind): Token | undefined => {
  const hash = digest(text)
  return tokens.find((token) => token.hash === hash && token.kind === (kind ?? token.kind))
}

export const scopesOf = ({ asked, allowed }: Login): ReadonlyArray<string> =>
  asked.length === 0 ? allowed.scopes : asked.filter((scope) => allowed.scopes.includes(scope))

export const ownerOf = (provider: string, { claims }: User): string =>
  `user ${digest(JSON.stringify([provider, claims.sub]))}`

/** Without those that have expired, and the oldest beyond the bound. */
const pruned = (tokens: ReadonlyArray<Token>): ReadonlyArray<Token> => {
  const groupOf = ({ kind, usedAt }: Token): string => (usedAt === undefined ? kind : `used ${kind}`)
  const live = tokens.filter(({ expiresAt }) => Date.now() < expiresAt)
  return [...new Set(live.map(groupOf))].flatMap((group) =>
    live.filter((token) => groupOf(token) === group).slice(-maxTokens)
  )
}

const hasBegun = ({ tokens }: Login): boolean => tokens.some(({ kind }) => kind !== "code")

export class Logins {
  readonly #vault: Vault
  readonly #provider: string
  readonly #resource: string
  readonly #onChange: (id: string) => void

  /** `onChange` hears of each login whose tokens may have lost something. */
  constructor(vault: Vault, provider: string, resource: string, onChange: (id: string) => void) {
    this.#vault = vault
    this.#provider = provider
    this.#resource = resource
    this.#onChange = onChange
  }

  async find(id: string): Promise<Login | undefined> {
    const login = await this.#vault.read<Login>(["login", id])
    return login?.provider === this.#provider && login.resource === this.#resource ? login : undefined
  }

  /** Stores a new login. Past the bound, one of the same user's makes room: first one that was never used, then the stalest. */
  add(login: Login): Promise<void> {
    const name = ["logins of", ownerOf(login.provider, login.user)]
    return this.#vault.locked(name, async () => {
      let ids = (await this.#vault.read<ReadonlyArray<string>>(name)) ?? []
      if (ids.length >= maxLoginsPerUser) {
        const all = (await Promise.all(ids.map((id) => this.find(id)))).filter((each) => each !== undefined)
        all.sort((a, b) => Number(hasBegun(b)) - Number(hasBegun(a)) || b.usedAt - a.usedAt)
        for (const { id } of all.splice(maxLoginsPerUser - 1))
          await this.#vault.locked(["login", id], () => this.#remove(id))
        ids = all.map(({ id }) => id)
      }
      await this.#vault.write(name, [...ids, login.id], Date.now() + 12_000 * refreshSeconds)
      await this.#save(login)
    })
  }

  /**
   * Runs `work` on the login that has this token, while nothing else changes it. What `work` does to it is stored, and one that
   * is left with no token has ended. Only one who has a token can make anybody wait.
   */
  async change<A>(token: string, work: (login: Login | undefined) => Promise<A>): Promise<A> {
    const id = loginIdOf(token)
    const seen = id === undefined ? undefined : await this.find(id)
    if (seen === undefined || tokenIn(seen, token) === undefined) return work(undefined)
    const name = ["login", seen.id]
    if (this.#vault.waiting(name) >= maxWaiting) throw new OAuthFailure("too many requests are about one login")
    return this.#vault.locked(name, async () => {
      const login = await this.find(seen.id)
      if (login === undefined) return work(undefined)
      const before = JSON.stringify(login)
      try {
        return await work(login)
      } finally {
        // The provider may have replaced its refresh token before something else failed.
        if (JSON.stringify(login) !== before) await this.#save(login)
      }
    })
  }

  async #save(login: Login): Promise<void> {
    const tokens = pruned(login.tokens)
    if (tokens.length === 0) return this.#remove(login.id)
    await this.#vault.write(
      ["login", login.id],
      { ...login, tokens },
      Math.max(...tokens.map(({ expiresAt }) => expiresAt))
    )
    this.#onChange(login.id)
  }

  async #remove(id: string): Promise<void> {
    await this.#vault.remove(["login", id])
    this.#onChange(id)
  }
}
