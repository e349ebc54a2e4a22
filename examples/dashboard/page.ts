/** The page. It has no data of its own and loads nothing: the host sends it results, by JSON-RPC over `postMessage`. */
import { formatBytes } from "./usage.ts"

const style = /* css */ `
  :root {
    color-scheme: light dark;
    /* A host may send its own colours and font under these names. */
    --text: var(--color-text-primary, light-dark(#1a1d23, #eceef2));
    --muted: var(--color-text-secondary, light-dark(#5d6572, #a0a7b4));
    --track: var(--color-background-secondary, light-dark(#eef0f4, #2a2e36));
    --folder: light-dark(#2f66e0, #74a2ff);
    --file: light-dark(#0e9384, #45c9b7);
    --rest: light-dark(#9aa2b0, #6f7785);
    background: var(--color-background-primary, light-dark(#fff, #1b1d22));
    color: var(--text);
    font: 14px/1.4 var(--font-sans, system-ui, sans-serif);
  }
  * { box-sizing: border-box }
  body { margin: 0; padding: 18px 20px 14px }
  button { all: unset; box-sizing: border-box; cursor: pointer; border-radius: 8px }
  button:focus-visible { outline: 2px solid var(--folder) }
  nav { display: flex; flex-wrap: wrap; gap: 0 6px; color: var(--muted); overflow-wrap: anywhere }
  nav > * { padding: 4px 0 }
  nav button { color: var(--folder) }
  nav button:hover { text-decoration: underline }
  h1 { margin: 0 0 10px; font-size: 28px; font-weight: 650; letter-spacing: -0.02em }
  h1 small { margin-left: 8px; font-size: 14px; font-weight: 400; letter-spacing: 0; color: var(--muted) }
  ol { margin: 0 -8px; padding: 0; list-style: none }
  ol[aria-busy="true"] { opacity: 0.55; transition: opacity 0.2s 0.1s }
  .row {
    display: grid; grid-template: "name bar size share" / minmax(0, 11em) 1fr 5.2em 2.8em;
    gap: 5px 12px; align-items: center; width: 100%; padding: 7px 8px; font-variant-numeric: tabular-nums;
  }
  button.row:hover { background: color-mix(in srgb, var(--folder) 10%, transparent) }
  .name { grid-area: name; overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
  .folder .name { font-weight: 600 }
  .folder .name::after { content: " ›"; color: var(--muted) }
  .bar { grid-area: bar; height: 14px; border-radius: 4px; background: var(--track) }
  .bar i { display: block; height: 100%; min-width: 3px; border-radius: inherit; background: var(--colour) }
  .size { grid-area: size; text-align: right; white-space: nowrap }
  .share { grid-area: share; text-align: right; color: var(--muted) }
  .folder { --colour: var(--folder) }
  .file { --colour: var(--file) }
  .rest { --colour: var(--rest); color: var(--muted) }
  footer { display: flex; flex-wrap: wrap; gap: 4px 14px; margin-top: 10px; font-size: 12px; color: var(--muted) }
  footer span::before {
    content: ""; display: inline-block; width: 8px; height: 8px; margin-right: 6px; border-radius: 2px; background: var(--colour);
  }
  #status { margin-left: auto }
  @media (max-width: 480px) {
    body { padding: 14px 16px }
    .row { grid-template: "name size share" "bar bar bar" / minmax(0, 1fr) auto 2.6em; column-gap: 6px }
    .bar { height: 8px }
  }
`

const script = /* js */ `
  const formatBytes = ${formatBytes.toString()}
  const [trail, total, chart, status] = ["trail", "total", "chart", "status"].map((id) => document.getElementById(id))

  const pending = new Map()
  let lastId = 0
  const send = (message) => parent.postMessage({ jsonrpc: "2.0", ...message }, "*")
  const request = (method, params) =>
    new Promise((resolve, reject) => {
      pending.set(++lastId, { resolve, reject })
      send({ id: lastId, method, params })
    })

  // append() makes a text node of a string, so a file's name is never read as markup.
  const element = (tag, properties, ...children) => {
    const made = Object.assign(document.createElement(tag), properties)
    made.append(...children)
    return made
  }

  const rowFor = (row, usage) => {
    const share = (100 * row.bytes) / (usage.bytes || 1)
    const fill = element("i", {})
    fill.style.width = (100 * row.bytes) / Math.max(1, ...usage.rows.map(({ bytes }) => bytes)) + "%"
    const onclick = row.kind === "folder" ? () => openFolder([...usage.trail, row.name]) : null
    return element("li", {}, element(onclick ? "button" : "div", { className: "row " + row.kind, title: row.name, onclick },
      element("span", { className: "name" }, row.name),
      element("span", { className: "bar" }, fill),
      element("span", { className: "size" }, formatBytes(row.bytes)),
      element("span", { className: "share" }, share > 0 && share < 1 ? "<1%" : Math.round(share) + "%")))
  }

  const draw = ({ isError, content, structuredContent: usage }) => {
    chart.ariaBusy = false
    if (isError || !usage) return status.replaceChildren(content?.[0]?.text ?? "There is no result")
    const above = usage.trail.slice(0, -1).flatMap((name, index) => [
      element("button", { onclick: () => openFolder(usage.trail.slice(0, index + 1)) }, name),
      element("span", { ariaHidden: true }, "/")
    ])
    trail.replaceChildren(...above, element("span", { tabIndex: -1, style: "outline: 0" }, usage.trail.at(-1)))
    const files = "in " + usage.files.toLocaleString() + (usage.files === 1 ? " file" : " files")
    total.replaceChildren((usage.complete ? "" : "At least ") + formatBytes(usage.bytes), element("small", {}, files))
    chart.replaceChildren(...usage.rows.map((row) => rowFor(row, usage)))
    status.replaceChildren(usage.rows.some(({ kind }) => kind === "folder") ? "Select a folder to open it" : "")
  }

  let prefix = ""
  let latest
  const openFolder = async (names) => {
    chart.ariaBusy = true
    const call = (latest = request("tools/call", { name: prefix + "open_folder", arguments: { path: names.slice(1).join("/") } }))
    const result = await call.catch(({ message }) => ({ isError: true, content: [{ text: message }] }))
    if (call !== latest) return
    draw(result)
    // The button that had the focus is gone.
    trail.lastChild.focus({ preventScroll: true })
  }

  const adopt = ({ theme, styles, toolInfo }) => {
    const { style } = document.documentElement
    if (theme) style.colorScheme = theme
    for (const [name, value] of Object.entries(styles?.variables ?? {})) style.setProperty(name, value ?? "")
    // A gateway may have put a prefix before the names of the server's tools.
    prefix = /^(.*)(?:disk_usage|open_folder)$/.exec(toolInfo?.tool.name)?.[1] ?? prefix
  }

  addEventListener("message", ({ source, data }) => {
    if (source !== parent || data?.jsonrpc !== "2.0") return
    const { id, method, params, result, error } = data
    if (method === undefined) {
      pending.get(id)?.[error ? "reject" : "resolve"](error ?? result)
      pending.delete(id)
    } else if (method === "ui/notifications/tool-result") draw(params)
    else if (method === "ui/notifications/tool-cancelled") status.replaceChildren("Cancelled")
    else if (method === "ui/notifications/host-context-changed") adopt(params)
    else if (method === "ping" || method === "ui/resource-teardown") send({ id, result: {} })
    else if (id !== undefined) send({ id, error: { code: -32601, message: "Method not found" } })
  })

  const appInfo = { name: "Disk usage", version: "1.0.0" }
  const { hostContext } = await request("ui/initialize", { appInfo, appCapabilities: {}, protocolVersion: "2026-01-26" })
  adopt(hostContext ?? {})
  send({ method: "ui/notifications/initialized" })
  new ResizeObserver(() => {
    send({ method: "ui/notifications/size-changed", params: { height: Math.ceil(document.body.getBoundingClientRect().height) } })
  }).observe(document.body)
`

export const html = /* html */ `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Disk usage</title>
<style>${style}</style>
<nav id="trail" aria-label="Folder"></nav>
<h1 id="total">Disk usage</h1>
<ol id="chart" aria-label="Largest first"></ol>
<footer><span class="folder">Folders</span><span class="file">Files</span><output id="status">Measuring…</output></footer>
<script type="module">${script}</script>
</html>`
