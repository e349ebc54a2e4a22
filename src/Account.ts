/**
 * Lets a tool, an API or an upstream act as the caller at another service. Each user connects their own account once, on a page
 * of this server, and the server stores its token encrypted. Over HTTP, the server needs `Auth.login` or `Auth.apiKeys`.
 */
import type * as Effect from "effect/Effect"
import type { AskError } from "./Ask.ts"
import type { Call } from "./Call.ts"
import { InvalidConfig, type ToolError } from "./Errors.ts"
import { objectionToOptions, type Types } from "./internal/base/options.ts"
import { accountOf } from "./internal/features/accounts/account.ts"
import { objectionToService, type ServiceOptions, serviceTypes } from "./internal/oauth/options.ts"
import type { Account, TokenOptions } from "./internal/server/call/accounts.ts"
import { NotAwaitable } from "./internal/server/call/awaited.ts"

export type { Account, TokenOptions }

/** The options of `Account.oauth`. Give either `issuer`, or `authorizationUrl` and `tokenUrl`. */
export interface OAuthOptions extends ServiceOptions {
  /** What the pages call the account. The default is its name. */
  readonly label?: string | undefined
}

const check = (owner: string, name: string, options: unknown, types: Types): void => {
  if (typeof name !== "string" || !/^[a-z\d][\w.-]{0,55}$/i.test(name))
    throw new InvalidConfig({ field: owner, problem: "needs a name of up to 56 letters, digits, _, - and ." })
  const objection = objectionToOptions(options, types, owner)
  if (objection !== undefined) throw objection
}

/**
 * Makes an account that is connected by OAuth. Register `<publicUrl>/mcp/accounts/<name>/callback` as its redirect URI, with the
 * server's own `path` in the place of `/mcp`. It throws `InvalidConfig` for a mistake in the options.
 *
 * @example
 * ```ts
 * import * as Account from "sluice-mcp/Account"
 *
 * const github = Account.oauth("github", {
 *   authorizationUrl: "https://github.com/login/oauth/authorize",
 *   tokenUrl: "https://github.com/login/oauth/access_token",
 *   clientId: process.env.GITHUB_CLIENT_ID!,
 *   clientSecret: process.env.GITHUB_CLIENT_SECRET!,
 *   scopes: ["repo"]
 * })
 * ```
 */
export const oauth = (name: string, options: OAuthOptions): Account => {
  check("Account.oauth", name, options, { ...serviceTypes, label: "string" })
  const objection = objectionToService(options, "Account.oauth")
  if (objection !== undefined) throw objection
  return accountOf({ ...options, kind: "oauth", name, label: options.label ?? name })
}

/**
 * Makes an account whose user pastes a key. It throws `InvalidConfig` for a mistake in the options.
 *
 * @example
 * ```ts
 * import * as Account from "sluice-mcp/Account"
 *
 * const linear = Account.secret("linear", { label: "Your Linear API key" })
 * ```
 */
export const secret = (
  name: string,
  options: {
    /** Says what to paste. The default is the name. */
    readonly label?: string | undefined
  } = {}
): Account => {
  check("Account.secret", name, options, { label: "string" })
  return accountOf({ kind: "secret", name, label: options.label ?? name })
}

/**
 * Gives the caller's token, which is refreshed when it has to be. With none, it sends the user to a page and waits, or fails
 * with a `ToolError` that has the link, if the client cannot open one. In `execute`, use `call.token`.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Tool } from "sluice-mcp"
 * import * as Account from "sluice-mcp/Account"
 *
 * declare const issuesOf: (key: string) => Effect.Effect<string>
 *
 * const linear = Account.secret("linear")
 * const issues = Tool.make("my_issues", { handler: () => Effect.flatMap(Account.token(linear), issuesOf) })
 * ```
 */
export const token = (account: Account, options?: TokenOptions): Effect.Effect<string, ToolError | AskError, Call> =>
  new NotAwaitable("Account.token", account.token({ ...options }) as Effect.Effect<string, ToolError | AskError, Call>)
