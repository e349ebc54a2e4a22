/** What the pages for accounts say. */
import type { Definition, Entry } from "../../oauth/accounts.ts"
import type { Visitor } from "../../oauth/browser.ts"
import { type Html, markup, plain } from "../../oauth/page.ts"

/** Wraps fields in a form that posts to the page itself. */
export type Form = (content: Html) => Html

/** The label of a secret says what to paste, and is no name. */
export const titleOf = ({ kind, name, label }: Definition): string => plain(kind === "secret" ? name : label)

export const again = (url: string): Html => markup`<p><a href="${url}">Try again</a></p>`

export const notYours: Html = markup`<p>It was made for another user or another API key, or it is more than a day old.
Nothing was connected. If somebody sent it to you, do not use it: ask your own assistant for a link.</p>`

export const otherBrowser: Html = markup`<p>This began in another browser, has been used already, or took longer than
15 minutes. Open the link from your assistant again.</p>`

export const finished = (home: string): Html =>
  markup`<p>You can close this tab, and go back to your assistant.</p>
<p><a href="${home}">See your accounts</a></p>`

export const footer = ({ caller }: Visitor, form: Form): Html =>
  markup`<footer>${form(
    markup`<p>You are signed in as <strong><bdi>${plain(caller, 254)}</bdi></strong>.</p>
<button name="switch" value="user">Switch user</button>`
  )}</footer>`

const secretField = (name: string, label: string, problem: string | undefined): Html =>
  markup`<label for="${name}">${label}</label>
<input id="${name}" name="${name}" type="password" autocomplete="off" spellcheck="false" required autofocus${
    problem !== undefined && markup` aria-invalid="true" aria-describedby="problem"`
  }>
${problem !== undefined && markup`<p id="problem" class="bad" role="alert">${problem}</p>`}`

export const signIn = (form: Form, hasProvider: boolean, wasWrong: boolean): Html =>
  markup`<p>Your accounts are yours alone, so show that you are the one whom your assistant acts for.</p>
${hasProvider && form(markup`<div class="actions"><button class="main" name="provider" value="yes">Sign in</button></div>`)}
${form(
  markup`${secretField("key", "The API key that your assistant uses for this server", wasWrong ? "That key is not valid." : undefined)}
<div class="actions"><button class="${hasProvider ? "" : "main"}">Continue</button></div>`
)}`

const hostOf = (definition: Exclude<Definition, { kind: "secret" }>): string =>
  new URL(definition.kind === "mcp" ? definition.url : (definition.issuer ?? definition.authorizationUrl!)).host

export const connect = ({ definition, connection }: Entry, site: string, form: Form, problem?: string): Html => {
  const scopes = (definition.kind !== "secret" && definition.scopes) || []
  const fields =
    definition.kind === "secret"
      ? markup`${secretField("secret", plain(definition.label, 200), problem)}
<p><small>It is stored encrypted, and is not shown again.</small></p>`
      : markup`<dl><div><dt>Service</dt><dd><strong>${hostOf(definition)}</strong></dd></div>
${scopes.length > 0 && markup`<div><dt>Access</dt><dd><code>${scopes.join(" ")}</code></dd></div>`}</dl>`
  return markup`<p>${site} will act as you there, whenever your assistant asks it to. You can disconnect at any time.</p>
${connection !== undefined && markup`<p class="note">This account is connected already. Connecting it again replaces what is stored.</p>`}
${form(
  markup`${fields}
<div class="actions"><button class="main">Connect</button><button name="cancel" value="yes" formnovalidate>Cancel</button></div>`
)}`
}

const row = ({ id, definition, connection }: Entry, form: Form): Html => {
  const name = titleOf(definition)
  return connection === undefined
    ? markup`<li><span><strong>${name}</strong><small>Not connected</small></span>
<a class="button" href="?connect=${id}" aria-label="Connect ${name}">Connect</a></li>`
    : markup`<li><span><strong>${name}</strong>
<small class="good">Connected since ${new Date(connection.since).toISOString().slice(0, 10)}</small></span>
${form(markup`<button name="disconnect" value="${id}" aria-label="Disconnect ${name}">Disconnect</button>`)}</li>`
}

export const list = (entries: ReadonlyArray<Entry>, form: Form): Html =>
  entries.length === 0
    ? markup`<p>You have connected none. Your assistant gives you a link when a tool needs one.</p>`
    : markup`<ul>${entries
        .toSorted((a, b) => a.definition.name.localeCompare(b.definition.name))
        .map((entry) => row(entry, form))}</ul>`
