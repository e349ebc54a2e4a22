/** What the pages of a login say. */
import { cut } from "../../base/json.ts"
import { isLoopback } from "../../base/uri.ts"
import { type Html, markup, notice, page, type PageResponse, plain } from "../../oauth/page.ts"
import type { Asking } from "./authority.ts"

interface Consent extends Asking {
  readonly scopes: ReadonlyArray<string>
  /** The provider's host. */
  readonly provider: string
  readonly action: string
  readonly request: string
  readonly proof: Html
}

/** Where a URL leads, in the few words that a user should check. `URL` writes a look-alike name in its `xn--` form. */
const placeOf = (address: string): string => {
  const { protocol, host } = new URL(address)
  if (protocol === "https:") return host
  return protocol === "http:" && isLoopback(host)
    ? `A program on this computer (${host})`
    : `The app that opens ${protocol} links`
}

export const consent = (site: string, asking: Consent): PageResponse => {
  const { clientId, redirectUri, scopes } = asking
  const name = plain(asking.clientName ?? "") || "An application"
  const source = URL.canParse(clientId) ? `Described by ${new URL(clientId).host}` : "It chose this name itself"
  const access = scopes.length === 0 ? "All that you may do here" : markup`<code>${scopes.join(" ")}</code>`
  const content = markup`<p>It will be able to use ${site} as you.</p>
<dl>
<div><dt>Application</dt><dd><strong><bdi>${name}</bdi></strong><small>${source}</small></dd></div>
<div><dt>Returns to</dt><dd><strong>${placeOf(redirectUri)}</strong><small>${cut(new URL(redirectUri).href, 300)}</small></dd></div>
<div><dt>Access</dt><dd>${access}</dd></div>
</dl>
<p class="note">Allow this only if you have just asked this application to connect, and you know the place that it returns to.</p>
<form method="post" action="${asking.action}">
<input type="hidden" name="request" value="${asking.request}">
${asking.proof}
<div class="actions">
<button class="main" name="decision" value="allow">Allow</button>
<button name="decision" value="deny">Deny</button>
</div>
</form>
<p><small>Next you will sign in at ${asking.provider}.</small></p>`
  return page(site, `Allow ${name}?`, content)
}

const wayBack = (location: string | undefined): Html | undefined =>
  location === undefined
    ? undefined
    : markup`<div class="actions"><a class="button" href="${location}">Back to the application</a></div>
<p><small>That leads to: ${placeOf(location)}</small></p>`

export const badRequest = (site: string, why: string, location: string | undefined): PageResponse =>
  page(
    site,
    "This request cannot be allowed",
    markup`<p>The application's request to sign in is not valid: ${plain(why, 300)}.</p>
<p>If this happens again, remove this server from the application, and add it again.</p>${wayBack(location)}`,
    400
  )

export const otherBrowser = (site: string): PageResponse =>
  notice(
    site,
    "You have not been signed in",
    "This sign-in began in another browser, has been used already, or took longer than 15 minutes. " +
      "Go back to your application, and connect again. Cookies must be allowed.",
    403
  )

export const notAllowed = (site: string, who: string, provider: string, location: string | undefined): PageResponse =>
  page(
    site,
    "You may not use this server",
    markup`<p>You signed in as <strong><bdi>${plain(who, 254)}</bdi></strong>, which is not among its users, or is an address
that ${provider} has not verified.</p>
<p>Change to another account there and connect again, or ask the server's owner to add you.</p>${wayBack(location)}`,
    403
  )

export const failed = (site: string, why: string): PageResponse =>
  notice(site, "You have not been signed in", `${why} Go back to your application, and connect again.`, 502)
