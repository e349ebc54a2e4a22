/** A host with apps: what it declares, and its window in Chromium. */
import { existsSync } from "node:fs"
import { describe, it, onTestFinished } from "vitest"
import { fromRoot } from "./process.ts"

export const ui = "io.modelcontextprotocol/ui"
export const mimeType = "text/html;profile=mcp-app"
export const withApps = { capabilities: { extensions: { [ui]: { mimeTypes: [mimeType] } } } }

const executablePath = [process.env.CHROMIUM, "/usr/bin/chromium"].find((path) => path && existsSync(path))

/** `describe`, where Chromium is installed. Elsewhere the tests are skipped, or fail under `REQUIRE_CHROMIUM=1`. */
export const describeChromium = (title: string, tests: () => void) =>
  !executablePath && process.env.REQUIRE_CHROMIUM
    ? it(title, () => Promise.reject(new Error("Chromium is not installed; set CHROMIUM to its path")))
    : describe.skipIf(!executablePath)(title, { timeout: 90_000 }, tests)

/** It reaches nothing but loopback, so its own background requests never leave the machine. */
export const launchChromium = async () => {
  const { chromium } = await import("playwright-core")
  const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
  const browser = await chromium.launch({ executablePath, args })
  onTestFinished(() => browser.close())
  return browser
}

/** Calls a tool with an official client, and shows its page. `calls` gets the page's own calls. */
export const showApp = async (client, name, { input = {}, theme = "light", width = 720, scale = 1 } = {}) => {
  const { build } = await import("rolldown")
  const { output } = await build({
    input: fromRoot("test/fixtures/app-host.mjs"),
    platform: "browser",
    write: false,
    output: { format: "iife" }
  })
  const browser = await launchChromium()
  const window = await browser.newPage({ viewport: { width, height: 800 }, deviceScaleFactor: scale })
  const [calls, errors] = [[], []]
  window.on("pageerror", (error) => errors.push(error.message))
  await window.exposeFunction("callTool", ({ name, arguments: args }) => {
    calls.push({ name, arguments: args })
    return client.callTool({ name, arguments: args })
  })
  await window.addScriptTag({ content: output[0].code })

  const tool = (await client.listTools()).tools.find((each) => each.name === name)
  const { contents } = await client.readResource({ uri: tool._meta.ui.resourceUri })
  const result = await client.callTool({ name, arguments: input })
  const shown = { html: contents[0].text, hostContext: { theme, toolInfo: { tool } }, result }
  await window.evaluate((given) => globalThis.show(given), shown)
  return { window, page: window.frameLocator("iframe"), calls, errors }
}
