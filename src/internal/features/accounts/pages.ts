/**
 * The pages on which a user connects, sees and disconnects accounts. A link carries no authority: the visitor shows who they
 * are, and the link is looked for among that user's own.
 */
import { type Accounts, type Entry, localOwner, type Terms } from "../../oauth/accounts.ts"
import { Browser, type Visitor } from "../../oauth/browser.ts"
import * as OAuth from "../../oauth/client.ts"
import { OAuthFailure } from "../../oauth/fetch.ts"
import { type Html, json, markup, notice, page, type PageResponse, plain, redirect } from "../../oauth/page.ts"
import { type Applicant, descriptionOf } from "../../oauth/resource.ts"
import { type Vault, VaultFailure } from "../../oauth/vault.ts"
import type { ServerCore } from "../../server/core.ts"
import type { SiteRequest } from "../../transport/auth/auth.ts"
import type { Entrance } from "./entrance.ts"
import * as Views from "./views.ts"

export const localPath = "/accounts"

interface Setting {
  readonly core: ServerCore
  readonly vault: Vault
  readonly accounts: Accounts
  /** Absent on stdio. */
  readonly entrance: Entrance | undefined
  /** `ended` is the id of the connection that the caller had until now. */
  readonly onChange: (caller: string, ended: string | undefined) => void
}

/** What the browser keeps while the user is at the service. */
interface Flow {
  readonly visitor: Visitor
  readonly entry: string
  readonly terms: Terms
  readonly attempt: OAuth.Attempt
}

const maxSecretLength = 8192

/** One request for a page. */
class Visit {
  readonly #setting: Setting
  readonly #request: SiteRequest
  readonly #browser: Browser
  readonly #site: string
  /** The URL of the list of accounts, and that of this page. */
  readonly #home: string
  readonly #here: string
  readonly #link: string | null

  constructor(setting: Setting, request: SiteRequest, browser: Browser) {
    const { identity } = setting.core
    this.#setting = setting
    this.#request = request
    this.#browser = browser
    this.#site = plain(identity.title ?? identity.name)
    this.#home = request.root + (setting.entrance?.path ?? localPath)
    this.#link = request.query.get("connect")
    this.#here = this.#link === null ? this.#home : `${this.#home}?connect=${encodeURIComponent(this.#link)}`
  }

  async answer(): Promise<PageResponse> {
    const { method, root, path, body } = this.#request
    const [, name, leaf] = /^\/([\w.-]+)\/(callback|client\.json)$/.exec((root + path).slice(this.#home.length)) ?? []
    if (leaf === "client.json") return this.#document(name!)
    if (leaf === "callback") return this.#comeBack(name!)
    if (root + path !== this.#home) return notice(this.#site, "There is no such page", "Check the link.", 404)
    const form = method === "POST" ? new URLSearchParams(body) : undefined
    if (form !== undefined && !this.#browser.hasSent(form, "accounts"))
      return this.#page("This page has expired", Views.again(this.#here), 403)
    const visitor = await this.#visitor()
    if (visitor === undefined || form?.has("switch") || form?.has("key")) return this.#signIn(form)

    const entries = await this.#setting.accounts.all(visitor.owner)
    const id = form?.get("disconnect") ?? this.#link
    const entry = entries.find((each) => each.id === id)
    if (id === null) return this.#page("Your accounts", Views.list(entries, this.#form), 200, visitor)
    if (entry === undefined) return this.#page("This link is not for you", Views.notYours, 403, visitor)
    if (form === undefined) return this.#offer(visitor, entry)
    if (form.has("disconnect")) return this.#disconnect(visitor, entry)
    if (form.has("cancel")) return this.#decline(visitor, entry)
    return entry.definition.kind === "secret" ? this.#keep(visitor, entry, form) : this.#leave(visitor, entry)
  }

  failed(error: OAuthFailure): PageResponse {
    this.#setting.core.monitor.log.warn(`An account could not be connected: ${error.message}`, "account")
    const why = error instanceof VaultFailure ? "The server cannot reach its store." : `${plain(error.message, 600)}.`
    return this.#page("Something went wrong", markup`<p>${why}</p>${Views.again(this.#here)}`, 502)
  }

  /** On stdio there is one user, and only that user's own files and client have the id in a link. */
  async #visitor(): Promise<Visitor | undefined> {
    const { entrance, accounts } = this.#setting
    if (entrance !== undefined || !(await accounts.all(localOwner)).some(({ id }) => id === this.#link))
      return this.#browser.visitor
    return (this.#browser.visitor = { owner: localOwner, caller: "" })
  }

  async #signIn(form: URLSearchParams | undefined): Promise<PageResponse> {
    const { entrance } = this.#setting
    const browser = this.#browser
    if (entrance === undefined) return notice(this.#site, "This link has expired", "Ask for a new one.", 403)
    const { takesKeys, signIn } = entrance
    const key = takesKeys ? form?.get("key") : undefined
    browser.visitor = key ? await this.#request.holderOf?.(key) : undefined
    if (browser.visitor !== undefined) return redirect(this.#here)
    if (signIn !== undefined && (!takesKeys || form?.has("provider")))
      return signIn(browser, this.#here, form?.has("switch") === true)
    return this.#page("Who are you?", Views.signIn(this.#form, signIn !== undefined, Boolean(key)), key ? 403 : 200)
  }

  #offer(visitor: Visitor, entry: Entry, problem?: string): PageResponse {
    const { definition } = entry
    const content = Views.connect(entry, this.#site, this.#form, problem)
    const title = `Connect ${Views.titleOf(definition)}`
    return this.#page(title, content, problem === undefined ? 200 : 400, visitor)
  }

  async #keep(visitor: Visitor, entry: Entry, form: URLSearchParams): Promise<PageResponse> {
    // What is copied from a page or a mail often brings white space, invisible marks or quotes along.
    const access = (form.get("secret") ?? "")
      .replace(/\p{Cf}/gu, "")
      .trim()
      .replace(/^["'“‘](.*)["'”’]$/s, "$1")
      .replace(/^Bearer +/i, "")
    if (!/^[ -~]+$/.test(access) || access.length > maxSecretLength)
      return this.#offer(visitor, entry, "Paste the key alone. It is one line, of ASCII letters, digits and signs.")
    await this.#setting.accounts.connect(visitor.owner, entry, { access })
    return this.#connected(visitor, entry)
  }

  async #leave(visitor: Visitor, entry: Entry): Promise<PageResponse> {
    const { definition } = entry
    const applicant = this.#applicant(definition.name)
    const terms = await this.#setting.accounts.termsOf(entry, applicant)
    const attempt = OAuth.attemptFor(applicant.redirectUri)
    this.#browser.leave(`account ${definition.name}`, attempt.state, { visitor, entry: entry.id, terms, attempt })
    const parameters = definition.kind === "oauth" ? definition.parameters : undefined
    return redirect(await OAuth.authorizationUrl(terms.service, attempt, terms.scopes, parameters))
  }

  /** A flow is found only at its own account's callback, so one service cannot pass its user on to another. */
  async #comeBack(name: string): Promise<PageResponse> {
    const { accounts } = this.#setting
    const { query } = this.#request
    const flow = this.#browser.comeBack<Flow>(`account ${name}`, query.get("state") ?? "")
    const entry = flow && (await accounts.all(flow.visitor.owner)).find(({ id }) => id === flow.entry)
    if (flow === undefined || entry === undefined) return this.#page("Nothing was connected", Views.otherBrowser, 400)
    const { visitor, terms, attempt } = flow
    try {
      await accounts.connect(visitor.owner, entry, (await OAuth.exchange(terms.service, attempt, query)).tokens, terms)
    } catch (error) {
      if (error instanceof OAuth.Refused && error.code === "access_denied") return this.#decline(visitor, entry)
      throw error
    }
    return this.#connected(visitor, entry)
  }

  #connected(visitor: Visitor, { definition, connection }: Entry): PageResponse {
    this.#setting.onChange(visitor.caller, connection?.id)
    return this.#page(`${Views.titleOf(definition)} is connected`, Views.finished(this.#home), 200, visitor)
  }

  async #decline(visitor: Visitor, entry: Entry): Promise<PageResponse> {
    await this.#setting.accounts.decline(visitor.owner, entry)
    return this.#page("Nothing was connected", Views.finished(this.#home), 200, visitor)
  }

  async #disconnect(visitor: Visitor, { definition, connection }: Entry): Promise<PageResponse> {
    await this.#setting.accounts.disconnect(visitor.owner, definition)
    this.#setting.onChange(visitor.caller, connection?.id)
    return redirect(this.#home)
  }

  #applicant(name: string): Applicant {
    const folder = `${this.#home}/${name}`
    return { name: this.#site, redirectUri: `${folder}/callback`, documentUrl: `${folder}/client.json` }
  }

  #document(name: string): PageResponse {
    const applicant = this.#applicant(name)
    return json({ client_id: applicant.documentUrl, ...descriptionOf(applicant), token_endpoint_auth_method: "none" })
  }

  readonly #form: Views.Form = (content) =>
    markup`<form method="post" action="${this.#here}">${this.#browser.proof("accounts")}${content}</form>`

  #page(title: string, content: Html, status: number, visitor?: Visitor): PageResponse {
    const footer = visitor?.caller && Views.footer(visitor, this.#form)
    return page(this.#site, title, markup`${content}${footer}`, status)
  }
}

export const servePage = async (setting: Setting, request: SiteRequest): Promise<PageResponse> => {
  const browser = new Browser(request, setting.vault)
  const visit = new Visit(setting, request, browser)
  try {
    return browser.with(await visit.answer())
  } catch (error) {
    if (error instanceof OAuthFailure) return browser.with(visit.failed(error))
    throw error
  }
}
