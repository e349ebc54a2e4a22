/** What a call knows of accounts: how it gets a token, and how a request that it makes with one is tried again with a better one. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { ToolError } from "../../../Errors.ts"

/** The options of `call.token` and `Account.token`. */
export interface TokenOptions {
  /** A token that the service has just refused. It is refreshed, or else the user is asked to connect again. */
  readonly rejected?: string | undefined
}

/** A user's account at another service, as `Account.oauth` and `Account.secret` make it. */
export interface Account {
  readonly name: string
  /** @internal It must run as part of a call. */
  readonly token: (options: TokenOptions & { readonly mayAsk?: boolean }) => Effect.Effect<string, unknown>
}

export const isAccount = (value: unknown): value is Account => typeof (value as Account | null)?.token === "function"

/** Headers with the caller's token added, if there is one to add. */
export const bearerOf = (
  account: Account,
  others: Effect.Effect<Readonly<Record<string, string>>, unknown>
): Effect.Effect<Readonly<Record<string, string>>, unknown> =>
  Effect.zipWith(others, account.token({}), (headers, token) =>
    token === "" ? headers : { ...headers, authorization: `Bearer ${token}` }
  )

/** An account cannot be used, at least for now. */
export class AccountError extends ToolError {
  readonly account: string

  constructor(message: string, account: string) {
    super({ message })
    this.account = account
  }
}

/** The caller has to connect it first. The message has the link. */
export class NotConnected extends AccountError {}

/** A token, and the id of the connection that it is from. Both are empty for going without. */
export interface Given {
  readonly token: string
  readonly connection: string
  /** Fails with `problem`, and with the link at which the user can connect the account anew. */
  readonly blame?: ((problem: string) => Effect.Effect<never, unknown>) | undefined
}

/** One request to another server, whose headers or variables may take tokens from accounts. */
export interface Sending {
  /** Whether it goes over a connection that other callers use too. */
  readonly isShared: boolean
  /** What this attempt has been given. */
  given: Array<Given>
  readonly rejected: Array<string>
  /** The `WWW-Authenticate` header of the last refusal. */
  challenge?: string
}

export const Sending: Context.Reference<Sending | undefined> = Context.Reference<Sending | undefined>(
  "sluice-mcp/Sending",
  { defaultValue: () => undefined }
)

/** Gives the test client's tokens, by the name of the account, in the place of stored ones. */
export const GivenTokens: Context.Reference<Readonly<Record<string, string>> | undefined> = Context.Reference<
  Readonly<Record<string, string>> | undefined
>("sluice-mcp/GivenTokens", { defaultValue: () => undefined })

const givens = new WeakMap<object, ReadonlyArray<Given>>()

/** The tokens of accounts that went into these headers or variables, if any were asked for. */
export const tokensIn = (values: object | undefined): ReadonlyArray<string> | undefined =>
  values && givens.get(values)?.map(({ token }) => token)

/** The ids of the connections that those tokens are from. An id outlasts a refresh, but not a new sign-in. */
export const connectionsIn = (values: object | undefined): ReadonlyArray<string> =>
  (values && givens.get(values)?.map(({ connection }) => connection)) ?? []

/** Fails with a problem that the first account in these values may have caused, if there is one. */
export const blameAccount = (values: object, problem: string): Effect.Effect<never, unknown> | undefined =>
  givens.get(values)?.find(({ blame }) => blame !== undefined)?.blame!(problem)

const listeners = new WeakMap<object, Set<(connection: string) => void>>()

/** Those who hear the id of each connection that a user of this server ends or replaces. */
export const disconnectListeners = (core: object): Set<(connection: string) => void> =>
  listeners.get(core) ?? listeners.set(core, new Set()).get(core)!

/** Enough for no token, a stale one, a refreshed one, and one with more scopes. */
const maxAttempts = 4

/**
 * Gets `values` and sends them. `send` calls `reject` if the server has refused their credentials, and so has done nothing.
 * It runs again if an account then has another token.
 */
export const withTokens = <V extends object, A>(
  values: Effect.Effect<V, unknown>,
  send: (values: V, reject: (challenge: string) => void) => Effect.Effect<A, unknown>,
  isShared = false
): Effect.Effect<A, unknown> =>
  Effect.suspend(() => {
    const sending: Sending = { isShared, given: [], rejected: [] }
    const attempt = (count: number, last?: Effect.Effect<A, unknown>): Effect.Effect<A, unknown> =>
      Effect.flatMap(Effect.provideService(values, Sending, sending), (each) => {
        const { given, rejected } = sending
        if (last !== undefined && given.every(({ token }) => rejected.includes(token))) return last
        if (given.length === 0) return send(each, () => {})
        givens.set(each, given)
        let challenge: string | undefined
        return Effect.flatMap(Effect.exit(send(each, (said) => (challenge = said))), (exit) => {
          if (challenge === undefined || count === maxAttempts) return exit
          rejected.push(...given.map(({ token }) => token))
          Object.assign(sending, { given: [], challenge })
          return attempt(count + 1, exit)
        })
      })
    return attempt(1)
  })
