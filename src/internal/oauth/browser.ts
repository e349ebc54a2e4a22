/**
 * What ties the steps of a sign-in to one browser. All of it is in that browser's own cookies, sealed, so an unfinished sign-in
 * costs the server nothing, and cannot be finished anywhere else.
 */
import * as Cookies from "effect/http/Cookies"
import { digest } from "../base/platform.ts"
import { type Html, markup, type PageRequest, type PageResponse } from "./page.ts"
import type { Vault } from "./vault.ts"

/** Who is at the pages for accounts. */
export interface Visitor {
  readonly owner: string
  readonly caller: string
}

/** How long a user has at another server's pages, and how long a visitor stays known. */
const cookieSeconds = 15 * 60
/** Browsers drop a cookie of more than 4 KiB, and many proxies refuse a header line of more than 8. */
const partLength = 3500
const maxFlowsLength = 7000

const flowName = (state: string): string => `flow-${digest(state).slice(0, 8)}`

export class Browser {
  readonly #request: PageRequest
  readonly #vault: Vault
  /** A `__Host-` cookie cannot be planted from another subdomain. Servers on one host must not share names. */
  readonly #prefix: string
  /** By name without the prefix, the oldest first. */
  readonly #cookies: Map<string, string>
  readonly #changes: Array<string> = []

  constructor(request: PageRequest, vault: Vault) {
    const { root, headers } = request
    const prefix = `${root.startsWith("https:") ? "__Host-" : ""}mcp-${digest(root).slice(0, 6)}-`
    const ours = Object.entries(Cookies.parseHeader(headers.cookie ?? "")).filter(([name]) => name.startsWith(prefix))
    this.#request = request
    this.#vault = vault
    this.#prefix = prefix
    this.#cookies = new Map(ours.map(([name, value]) => [name.slice(prefix.length), value]))
  }

  /** The hidden field of a form about `subject`. No other site can know its value. */
  proof(subject: string): Html {
    if (!this.#cookies.get("id")) this.#set("id", crypto.randomUUID(), false)
    return markup`<input type="hidden" name="proof" value="${this.#proofFor(subject)}">`
  }

  /** Whether this browser has sent the form from our own page. */
  hasSent(form: URLSearchParams, subject: string): boolean {
    const { headers, root } = this.#request
    const isOurs = headers.origin === undefined || headers.origin === new URL(root).origin
    return (
      isOurs && Boolean(this.#cookies.get("id")) && digest(form.get("proof") ?? "") === digest(this.#proofFor(subject))
    )
  }

  /** Keeps what is needed when the browser comes back from another server with this `state`. Older flows make room. */
  leave(kind: string, state: string, flow: unknown): void {
    const own = flowName(state)
    let room = maxFlowsLength - this.#keep(own, `${kind} ${state}`, flow)
    for (const [name, value] of [...this.#cookies].reverse())
      if (name.startsWith("flow-") && !name.startsWith(own) && (room -= value.length) < 0) this.#set(name, "")
  }

  /** What `leave` has kept, once. */
  comeBack<Flow>(kind: string, state: string): Flow | undefined {
    const name = flowName(state)
    const flow = this.#kept<Flow>(name, `${kind} ${state}`)
    this.#forget(name)
    return flow
  }

  get visitor(): Visitor | undefined {
    return this.#kept("visitor", "visitor")
  }

  set visitor(visitor: Visitor | undefined) {
    this.#forget("visitor")
    if (visitor !== undefined) this.#keep("visitor", "visitor", visitor)
  }

  /** A response, with the cookies that have changed. */
  with(response: PageResponse): PageResponse {
    return { ...response, cookies: this.#changes }
  }

  #proofFor(subject: string): string {
    return digest(`${this.#cookies.get("id")} ${subject}`)
  }

  #partsOf(name: string): Array<string> {
    return [...this.#cookies.keys()].filter((each) => each.startsWith(`${name}.`)).sort()
  }

  /** Gives the length that it takes. */
  #keep(name: string, binding: string, value: unknown): number {
    const sealed = this.#vault.seal([Date.now() + 1000 * cookieSeconds, value], `cookie ${binding}`)
    for (let part = 0; part * partLength < sealed.length; part++)
      this.#set(`${name}.${part}`, sealed.slice(part * partLength, (part + 1) * partLength))
    return sealed.length
  }

  #kept<A>(name: string, binding: string): A | undefined {
    const parts = this.#partsOf(name).map((part) => this.#cookies.get(part))
    const [expiresAt = 0, value] = this.#vault.unseal<[number, A]>(parts.join(""), `cookie ${binding}`) ?? []
    return Date.now() < expiresAt ? value : undefined
  }

  #forget(name: string): void {
    for (const part of this.#partsOf(name)) this.#set(part, "")
  }

  /** An empty value deletes it. One that does not expire lasts until the browser is closed. */
  #set(name: string, value: string, expires = true): void {
    if (!/^[\w.-]+$/.test(name)) return
    if (value === "") this.#cookies.delete(name)
    else this.#cookies.set(name, value)
    const age = expires ? `; Max-Age=${value === "" ? 0 : cookieSeconds}` : ""
    const secure = this.#prefix.startsWith("__Host-") ? "; Secure" : ""
    this.#changes.push(`${this.#prefix}${name}=${value}; Path=/; HttpOnly; SameSite=Lax${age}${secure}`)
  }
}
