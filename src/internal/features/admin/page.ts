/** The status page. It is whole without its script, which only fetches it again. */
import { KiB, MiB } from "../../base/bounds.ts"
import { colors, hashSource, Html, markup, type PageResponse, plain } from "../../oauth/page.ts"
import type { LastError } from "../../server/upstreams.ts"
import type { Refused } from "./refusals.ts"
import { states, type Status, type UpstreamStatus } from "./status.ts"

const style = `${colors}
:root{--warn:#8a5a00}
@media(prefers-color-scheme:dark){:root{--warn:#f0c060}}
*{box-sizing:border-box}
body{margin:0;padding:clamp(1rem,4vw,2.5rem) 1rem;background:var(--page);color:var(--text);font:.9375rem/1.45 system-ui,sans-serif;overflow-wrap:anywhere}
main,#stale{max-width:62rem;margin:auto}
#stale{margin-bottom:1rem;padding:.75rem 1rem;border-radius:.5rem;background:var(--note);font-weight:600}
#stale:not([hidden])+main{opacity:.55}
header,footer,small,dt,.quiet{color:var(--quiet)}
header{font-weight:600}
footer,small,dt{font-size:.8125rem}
footer{margin-top:1.5rem}
a{color:var(--accent)}
h1{margin:.25rem 0;font-size:clamp(1.375rem,4vw,1.875rem);line-height:1.25}
h2{margin:1.75rem 0 .5rem;font-size:1rem}
h3{margin:0;font-size:1rem}
p,dl,dd{margin:0}
ul,.box{margin:0;padding:0;list-style:none;background:var(--card);border:1px solid var(--line);border-radius:.625rem;overflow:hidden}
li,.box{display:grid;gap:.5rem 1rem;align-items:center;padding:.75rem 1rem}
li+li{border-top:1px solid var(--line)}
#upstreams li,.box{grid-template-columns:minmax(0,2fr) minmax(0,3fr)}
#upstreams li.down{box-shadow:inset .25rem 0 var(--bad);background:color-mix(in srgb,var(--bad) 6%,var(--card))}
#refusals li{grid-template-columns:minmax(0,2fr) minmax(0,4fr) 7rem;align-items:baseline;padding-block:.5rem}
#refusals li>small{text-align:end}
dl{display:grid;grid-template-columns:repeat(auto-fit,minmax(4.5rem,1fr));gap:.25rem .5rem}
dd{font-variant-numeric:tabular-nums}
.state{font-weight:700;color:var(--tone,var(--quiet))}
.state::before{content:"";display:inline-block;width:.6em;height:.6em;margin-right:.4em;border-radius:50%;background:currentColor}
h1.state{color:var(--tone,var(--text))}
.down{--tone:var(--bad)}.starting{--tone:var(--warn)}.up{--tone:var(--good)}
.why{grid-column:1/-1;color:var(--quiet);font-size:.8125rem}
.down .why{color:var(--text);font-size:inherit}
pre{margin:.375rem 0 0;padding:.5rem .75rem;border:1px solid var(--line);border-radius:.375rem;background:var(--page);font:.8125rem/1.45 ui-monospace,monospace;white-space:pre-wrap}
meter{display:block;width:100%;max-width:18rem}
@media(max-width:44rem){#upstreams li,#refusals li,.box{grid-template-columns:minmax(0,1fr)}#refusals li{gap:0}#refusals li>small{text-align:start}}
`

/** It leaves the page alone while text is selected. `fetch` refuses a URL with a password, as `location.href` may be. */
const script = `
const refresh = async () => {
  const stale = document.getElementById("stale")
  try {
    const response = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(5000) })
    const next = new DOMParser().parseFromString(await response.text(), "text/html")
    if (!response.ok) throw new Error()
    if (getSelection().isCollapsed) document.querySelector("main").replaceWith(next.querySelector("main"))
    document.title = next.title
    stale.hidden = true
  } catch {
    document.title = "No answer"
    stale.hidden = false
  }
  setTimeout(refresh, 3000)
}
setTimeout(refresh, 3000)
`

/** In a tagged template, the bundler would rewrite the closing tag with a helper that is not installed. */
const scriptElement = new Html(`<script>${script}</script>`)

const policy = `default-src 'none'; style-src ${hashSource(style)}; script-src ${hashSource(script)}; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'`

const kinds = { command: "command", url: "URL", server: "in this process", api: "REST API" }

const number = (value: number): string => value.toLocaleString("en")
const size = (bytes: number): string =>
  bytes < MiB ? `${Math.ceil(bytes / KiB)} KiB` : `${number(Math.round(bytes / MiB))} MiB`
const duration = (millis: number | undefined): string =>
  millis === undefined
    ? "–"
    : millis < 1000
      ? `${millis.toFixed(millis < 10 ? 1 : 0)} ms`
      : `${(millis / 1000).toFixed(1)} s`

const units = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
  ["s", 1]
] as const

const ago = (time: string): Html => {
  const seconds = (Date.now() - Date.parse(time)) / 1000
  const [unit, length] = units.find(([, each]) => seconds >= each) ?? []
  const text = length === undefined ? "just now" : `${Math.floor(seconds / length)} ${unit} ago`
  return markup`<time datetime="${time}" title="${time}">${text}</time>`
}

const figures = (values: Readonly<Record<string, string>>): Html =>
  markup`<dl>${Object.entries(values).map(([name, value]) => markup`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`

const headlineOf = (upstreams: Status["upstreams"]): readonly [state: string, text: string] => {
  const [worst] = upstreams
  if (worst === undefined) return ["up", "The server is running"]
  if (worst.state === "up" || worst.state === "idle") return ["up", "No upstream is down"]
  const names = upstreams.filter(({ state }) => state === worst.state).map(({ name }) => plain(name, 40))
  const listed = new Intl.ListFormat("en").format(
    names.length > 4 ? [...names.slice(0, 3), `${names.length - 3} more`] : names
  )
  return [worst.state, `${listed} ${names.length > 1 ? "are" : "is"} ${worst.state}`]
}

const why = ({ time, message, stderr }: LastError, isPresent: boolean): Html => {
  const sentence = plain(message.replace(/^[a-z]/, "It $&"), 512)
  const words = stderr.length > 0 && markup`<pre>${stderr.map((line) => plain(line, 512)).join("\n")}</pre>`
  return isPresent
    ? markup`<div class="why"><p><strong>${sentence}</strong> <small>${ago(time)}</small></p>${words}</div>`
    : markup`<div class="why"><p>Last error, ${ago(time)}: ${sentence}</p>${words}</div>`
}

const noteOf = ({ state, kind, instances: { up, down } }: UpstreamStatus): string | false => {
  if (state === "idle") return kind === "api" ? ", not called yet" : ", starts when it is used"
  return up + down > 1 && `, ${up} of ${up + down} ${kind === "command" ? "processes" : "connections"} up`
}

const upstreamRow = (upstream: UpstreamStatus): Html => {
  const { name, state, kind, tools, withheld, calls, failures, latency, restarts, lastError } = upstream
  return markup`<li class="${state}">
<div><h3>${plain(name, 160)}</h3><span class="state">${state}</span> <small>${kinds[kind]}${noteOf(upstream)}</small></div>
${figures({
  Tools: number(tools),
  Calls: number(calls),
  Failed: number(failures),
  Mean: duration(latency?.mean),
  "95% within": duration(latency?.p95),
  Restarts: kind === "api" ? "–" : number(restarts)
})}
${withheld > 0 && markup`<div class="why"><p><strong>${number(withheld)} of its definitions ${withheld > 1 ? "are" : "is"} withheld.</strong> Run sluice-mcp pin to see what has changed.</p></div>`}
${lastError && why(lastError, state === "down")}
</li>`
}

const refusalRow = ({ time, count, error, request = "a request", caller, reason }: Refused): Html =>
  markup`<li>
<div><strong>${error}</strong>${count > 1 && markup` <small>${number(count)} times</small>`}</div>
<div>${plain(request, 200)}${caller && ` by ${plain(caller)}`}${reason && markup`<br><small>${plain(reason, 200)}</small>`}</div>
<small>${ago(time)}</small>
</li>`

export const statusPage = ({ name, version, time, upstreams, memory, requests, refusals }: Status): PageResponse => {
  const [tone, headline] = headlineOf(upstreams)
  const summary = states.flatMap((state) => {
    const { length } = upstreams.filter((upstream) => upstream.state === state)
    return length > 0 ? `${length} ${state}` : []
  })
  const body = markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${headline} &middot; ${name}</title>
<style>${new Html(style)}</style>
</head>
<body>
<p id="stale" role="alert" hidden>The server does not answer. This is what it said last.</p>
<main>
<header>${name} ${version}</header>
<h1 class="state ${tone}">${headline}</h1>
<p class="quiet">${summary.join(", ") || "It has no upstreams."}</p>
${upstreams.length > 0 && markup`<h2>Upstreams</h2><ul id="upstreams">${upstreams.map(upstreamRow)}</ul>`}
<h2>Load</h2>
<div class="box">
<label>Memory budget: ${size(memory.used)} of ${size(memory.limit)}<meter value="${String(memory.used / memory.limit)}" high="0.8" optimum="0"></meter></label>
${figures({ Running: number(requests.running), Waiting: number(requests.waiting), Asking: number(requests.asking), Listening: number(requests.listening) })}
</div>
<h2>Latest refusals</h2>
${refusals.length > 0 ? markup`<ul id="refusals">${refusals.map(refusalRow)}</ul>` : markup`<p class="quiet">Nothing has been refused.</p>`}
<footer>As of ${time.slice(0, 19).replace("T", " ")} UTC &middot; <a href="status.json">status.json</a> &middot; <a href="metrics">metrics</a></footer>
</main>
${scriptElement}
</body>
</html>
`.text
  return {
    status: 200,
    headers: { "content-type": "text/html; charset=utf-8", "content-security-policy": policy },
    body
  }
}
