/** The command's own sign-in to a server that wants OAuth. It is loaded only if it may be needed. */
import { spawn } from "node:child_process"
import { existsSync } from "node:fs"
import { nodeLoopback } from "#node-loopback"
import { messageOf } from "../base/mistake.ts"
import type { HttpResponse } from "../base/outbound.ts"
import { later } from "../base/platform.ts"
import { Disconnected } from "../client/errors.ts"
import type { Authorize } from "../client/http/remote.ts"
import { Accounts, type Definition, localOwner } from "../oauth/accounts.ts"
import * as OAuth from "../oauth/client.ts"
import { OAuthFailure } from "../oauth/fetch.ts"
import { notice } from "../oauth/page.ts"
import { type Challenge, challengeIn, NoMetadata, type Protected } from "../oauth/resource.ts"
import { vaultInFolder } from "../oauth/vault.ts"
import { commandSpace, identity } from "./identity.ts"
import { say } from "./terminal.ts"

const waitMillis = 5 * 60_000
/** Enough for no token, a stored one, a refreshed one, a new one, and one with more scopes. */
const maxAttempts = 5
/** Once a token from the browser has been refused, refusals are passed on for this long, and no tab is opened. */
const quietMillis = 10 * 60_000

/** The command's own accounts, or with `name`, those of a server on stdio. */
export const localAccounts = async (name: string = commandSpace): Promise<Accounts> =>
  new Accounts(await vaultInFolder(undefined, name, say))

const openers: Partial<Record<string, ReadonlyArray<string>>> = {
  darwin: ["open"],
  win32: ["rundll32", "url.dll,FileProtocolHandler"]
}

/** `BROWSER` may have arguments, and `%s` for the URL. No shell sees the URL, which is another server's text. */
const openBrowser = (url: string): void => {
  const given = process.env.BROWSER?.trim() ?? ""
  const words = existsSync(given)
    ? [given]
    : [...given.matchAll(/"([^"]*)"|'([^']*)'|(\S+)/g)].map((found) => found.slice(1).join(""))
  const [command, ...args] = words.length > 0 ? words : (openers[process.platform] ?? ["xdg-open"])
  const filled = args.some((arg) => arg.includes("%s"))
    ? args.map((arg) => arg.replace("%s", () => url))
    : [...args, url]
  // The link is on stderr too, for a machine with no browser.
  spawn(command!, filled, { stdio: "ignore", detached: true, windowsHide: true })
    .on("error", () => {})
    .unref()
}

/** One sign-in at a time: two at once would want the same port, and would leave the user to guess which tab is which. */
let queue: Promise<unknown> = Promise.resolve()

class SignIn {
  readonly #definition: Definition
  readonly #origin: string
  readonly #opensBrowser: boolean
  #accounts: Promise<Accounts> | undefined
  #token: string | undefined
  #renewing: Promise<void> | undefined
  /**
   * How each visit to the browser has ended, by its scopes, until the token that it gave is accepted. A proxy tries again
   * and again, and must not open a tab each time.
   */
  readonly #visits = new Map<string, Promise<void>>()
  #quietUntil = 0

  constructor(server: Protected, opensBrowser: boolean) {
    this.#opensBrowser = opensBrowser
    this.#origin = new URL(server.url).origin
    this.#definition = { ...server, kind: "mcp", name: "command", label: this.#origin }
  }

  /** Takes the stored token, since a server may answer without one, but with less. A failure here shows at the first refusal. */
  async recall(): Promise<void> {
    const stored = (this.#accounts ??= localAccounts()).then((accounts) =>
      accounts.usable(localOwner, this.#definition)
    )
    this.#token = (await stored.catch(() => undefined))?.tokens.access
  }

  readonly authorize: Authorize = async (send) => {
    for (let attempt = 1; ; attempt++) {
      await this.#renewing
      const token = this.#token
      const response = await send(token)
      const challenge = challengeIn(response.header("www-authenticate"))
      if (response.status !== 401 && !(response.status === 403 && challenge.lacksScopes))
        return this.#accepted(token, response)
      if (attempt === maxAttempts) return response
      try {
        if (token === this.#token)
          await (this.#renewing ??= this.#renew(token, challenge).finally(() => (this.#renewing = undefined)))
      } catch (error) {
        if (error instanceof NoMetadata) return response
        response.discard()
        const reason = `Signing in to ${this.#origin} failed: ${messageOf(error)}`
        throw new Disconnected({ reason, status: response.status })
      }
      if (token === this.#token) return response
      response.discard()
    }
  }

  #accepted(token: string | undefined, response: HttpResponse): HttpResponse {
    if (token !== undefined && token === this.#token && Date.now() > this.#quietUntil) this.#visits.delete("sign in")
    return response
  }

  async #renew(rejected: string | undefined, challenge: Challenge): Promise<void> {
    const accounts = await (this.#opensBrowser ? (this.#accounts ??= localAccounts()) : this.#accounts)
    const rejection = { tokens: rejected === undefined ? [] : [rejected], challenge }
    const stored = await accounts?.usable(localOwner, this.#definition, rejection)
    if (stored !== undefined) return void (this.#token = stored.tokens.access)
    if (accounts === undefined || !this.#opensBrowser) {
      if (challenge.metadataUrl === undefined) return
      throw new OAuthFailure("that needs a browser. Run the command once without --no-sign-in")
    }
    const purpose = challenge.lacksScopes ? `scopes ${challenge.scopes?.join(" ")}` : "sign in"
    if (this.#visits.has(purpose)) {
      this.#quietUntil = Date.now() + quietMillis
      return this.#visits.get(purpose)
    }
    const visit = queue.then(() => this.#visit(accounts, challenge, () => this.#visits.set(purpose, visit)))
    queue = visit.catch(() => {})
    return visit
  }

  async #visit(accounts: Accounts, challenge: Challenge, onOpen: () => void): Promise<void> {
    let finish: (query: URLSearchParams) => Promise<void> | undefined = () => undefined
    const { root, close } = await nodeLoopback!.listen(async ({ path, query }) => {
      const finishing = path === "/callback" ? finish(query) : undefined
      if (finishing === undefined) return notice(identity.name, "This link has expired", "Run the command again.", 404)
      return finishing.then(
        () => notice(identity.name, "You are signed in", "You can close this tab."),
        (error: unknown) => notice(identity.name, "You have not been signed in", `${messageOf(error)}.`, 400)
      )
    })
    let timer: ReturnType<typeof later> | undefined
    try {
      const redirectUri = `${root}/callback`
      const known = await accounts.find(localOwner, this.#definition)
      const entry = { id: "", wantedAt: 0, ...known, definition: this.#definition, challenge }
      const terms = await accounts.termsOf(entry, { name: identity.name, redirectUri })
      const attempt = OAuth.attemptFor(redirectUri)
      const url = await OAuth.authorizationUrl(terms.service, attempt, terms.scopes)
      const exchange = async (query: URLSearchParams): Promise<void> => {
        const { tokens } = await OAuth.exchange(terms.service, attempt, query)
        await accounts.connect(localOwner, entry, tokens, terms)
        this.#token = tokens.access
      }
      onOpen()
      accounts.tidy().catch(() => {})
      await new Promise<void>((resolve, reject) => {
        let finishing: Promise<void> | undefined
        finish = (query) => {
          if (query.get("state") !== attempt.state) return undefined
          // The browser gets its page before the command goes on, and perhaps exits.
          const settle = (end: () => void): void => void setImmediate(end)
          finishing ??= exchange(query)
          finishing.then(
            () => settle(resolve),
            (error: unknown) => settle(() => reject(error))
          )
          return finishing
        }
        timer = later(
          () => reject(new OAuthFailure(`the browser did not come back in ${waitMillis / 60_000} minutes`)),
          waitMillis
        )
        say(`Sign in to ${this.#origin} in your browser. If none opens, go to ${url}`)
        openBrowser(url)
      })
    } finally {
      clearTimeout(timer)
      close()
    }
  }
}

export const authorizerFor = async (server: Protected, recalls: boolean, opensBrowser: boolean): Promise<Authorize> => {
  const signIn = new SignIn(server, opensBrowser)
  if (recalls) await signIn.recall()
  return signIn.authorize
}
