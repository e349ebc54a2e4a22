/** The pages that users see while they sign in or connect an account. They have no script, and cannot be framed. */
import { cut } from "../base/json.ts"
import { decodeBase64, digest, encodeBase64 } from "../base/platform.ts"

export interface PageRequest {
  readonly method: string
  /** From the server's root, without a query or a closing slash. */
  readonly path: string
  readonly query: URLSearchParams
  readonly headers: Readonly<Record<string, string | undefined>>
  readonly body: string
  /** The URL of the server's root as the user sees it, with no closing slash. */
  readonly root: string
  /** Whether its client is known to have gone. */
  readonly isAbandoned?: () => boolean
}

export interface PageResponse {
  readonly status: number
  /** By name, in lower case. */
  readonly headers: Readonly<Record<string, string>>
  readonly body: string
  /** The value of each `Set-Cookie` header. */
  readonly cookies?: ReadonlyArray<string>
}

export type Pages = (request: PageRequest) => Promise<PageResponse>

/** Markup, as opposed to text, which is always escaped. */
export class Html {
  readonly text: string

  constructor(text: string) {
    this.text = text
  }
}

type Part = Html | string | false | undefined | ReadonlyArray<Part>

const markupOf = (part: Part): string => {
  if (part instanceof Html) return part.text
  if (typeof part === "string") return part.replace(/[&<>"']/g, (character) => entities[character]!)
  return part ? part.map(markupOf).join("") : ""
}

const entities: Readonly<Record<string, string>> = {
  "&": "&amp;",
  "<": "&lt;",
  ">": "&gt;",
  '"': "&quot;",
  "'": "&#39;"
}

export const markup = (strings: TemplateStringsArray, ...parts: ReadonlyArray<Part>): Html =>
  new Html(strings.reduce((text, next, at) => text + markupOf(parts[at - 1]) + next))

/** A name that somebody else has chosen, without the characters that would hide or reorder the words around it. */
export const plain = (text: string, length = 80): string =>
  cut(
    text
      .replace(/\s+/g, " ")
      .replace(/[\p{Cc}\p{Cf}]|(?<=\p{M}{3})\p{M}/gu, "")
      .trim(),
    length
  )

export const colors = `
:root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--text:#1b1f24;--quiet:#565f6b;--line:#d9dde3;--field:#8a929d;--accent:#1f5fd6;--on-accent:#fff;--note:#fff6dc;--bad:#b3261e;--good:#1a7240}
@media(prefers-color-scheme:dark){:root{--page:#101317;--card:#1a1e24;--text:#e8ebef;--quiet:#a3acb8;--line:#323943;--field:#717b88;--accent:#7aa9ff;--on-accent:#0c1526;--note:#362e17;--bad:#ff9c94;--good:#6fd398}}`

const style = `${colors}
*{box-sizing:border-box}
body{margin:0;padding:clamp(1rem,10vh,6rem) 1rem 2rem;background:var(--page);color:var(--text);font:1rem/1.5 system-ui,sans-serif;overflow-wrap:anywhere}
main{max-width:29rem;margin:auto;padding:clamp(1.25rem,5vw,2rem);background:var(--card);border:1px solid var(--line);border-radius:.875rem}
header{color:var(--quiet);font-size:.875rem;font-weight:600}
h1{margin:.375rem 0 .75rem;font-size:1.375rem;line-height:1.3}
p{margin:.75rem 0}
main>:last-child{margin-bottom:0}
a{color:var(--accent)}
small,dt,footer{color:var(--quiet);font-size:.875rem}
small{display:block}
footer{margin-top:1.5rem;padding-top:1rem;border-top:1px solid var(--line)}
dl,ul{margin:1rem 0;padding:0;border:1px solid var(--line);border-radius:.5rem}
dl>div,li{padding:.625rem .875rem}
dl>div+div,li+li{border-top:1px solid var(--line)}
dd{margin:0}
li{display:flex;flex-wrap:wrap;gap:.5rem 1rem;align-items:center;justify-content:space-between}
code{font:.875rem ui-monospace,monospace}
label{display:block;margin:1rem 0 .25rem;font-weight:600}
input,button,.button{min-height:2.75rem;padding:.5rem 1rem;border:1px solid var(--field);border-radius:.5rem;background:none;color:inherit;font:inherit}
input{width:100%}
button,.button{display:inline-grid;place-items:center;font-weight:600;text-decoration:none;cursor:pointer}
button:hover,.button:hover{border-color:var(--text)}
:focus-visible{outline:3px solid var(--accent);outline-offset:2px}
.actions{display:flex;flex-wrap:wrap;gap:.75rem;margin-top:1.25rem}
.actions>*{flex:1 1 8rem}
.main{border-color:var(--accent);background:var(--accent);color:var(--on-accent)}
.note{padding:.625rem .875rem;border-radius:.5rem;background:var(--note);font-size:.875rem}
.bad{color:var(--bad)}
.good{color:var(--good)}
`

/** What lets a content security policy allow one inline style or script. */
export const hashSource = (text: string): string => `'sha256-${encodeBase64(decodeBase64(digest(text)))}'`

/** With `no-referrer`, a form's `Origin` would be null. `form-action` is left out, since it would also bind the redirects. */
export const guards: Readonly<Record<string, string>> = {
  "cache-control": "no-store",
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "x-frame-options": "DENY",
  "content-security-policy": `default-src 'none'; style-src ${hashSource(style)}; base-uri 'none'; frame-ancestors 'none'`
}

/** `site` is the name of the server. */
export const page = (site: string, title: string, content: Html, status = 200): PageResponse => ({
  status,
  headers: { ...guards, "content-type": "text/html; charset=utf-8" },
  body: markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title>
<style>${new Html(style)}</style>
</head>
<body>
<main>
<header>${site}</header>
<h1>${title}</h1>
${content}
</main>
</body>
</html>
`.text
})

/** A page that has one thing to say. */
export const notice = (site: string, title: string, text: string, status = 200): PageResponse =>
  page(site, title, markup`<p>${text}</p>`, status)

export const redirect = (location: string): PageResponse => ({
  status: 303,
  headers: { ...guards, location },
  body: ""
})

export const json = (value: unknown, status = 200): PageResponse => ({
  status,
  headers: { "content-type": "application/json", "cache-control": "no-store" },
  body: JSON.stringify(value)
})
