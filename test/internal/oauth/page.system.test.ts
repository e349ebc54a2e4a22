/** The pages in a real browser, by keyboard alone. With `SCREENSHOTS`, each is saved into that folder. */
import { createServer } from "node:http"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { describeChromium, launchChromium } from "../../support/apps.ts"
import { callAs, hostAt, linkIn, service } from "../../support/login.ts"
import { startLogin } from "../../support/loginNodes.ts"
import { bind } from "../../support/process.ts"

const looks = [
  ["light", 1100],
  ["dark", 1100],
  ["light", 320],
  ["dark", 320]
]

/** It runs in the page. It gives the lowest contrast of any text, and the least height of a control. */
const measure = () => {
  const { document, getComputedStyle, innerWidth } = globalThis
  const luminance = (color) => {
    const [r, g, b] = color
      .match(/[\d.]+/g)
      .map((value) => (value <= 10 ? value / 3294 : (value / 269 + 0.0521) ** 2.4))
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05
  }
  const behind = (element) => {
    const { backgroundColor } = getComputedStyle(element)
    return backgroundColor === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : backgroundColor
  }
  const contrasts = [...document.querySelectorAll("main *")].map((element) => {
    const ratio = luminance(getComputedStyle(element).color) / luminance(behind(element))
    return Math.max(ratio, 1 / ratio)
  })
  const controls = [...document.querySelectorAll("button, .button, input:not([type=hidden])")]
  return {
    isReadable: Math.min(...contrasts) >= 4.5,
    isTouchable: controls.every((control) => control.offsetHeight >= 44),
    fits: document.documentElement.scrollWidth <= innerWidth,
    isDark: luminance(behind(document.body)) < 0.2
  }
}

const started = async (name = "Claude") => {
  const github = await service()
  const { root } = await startLogin({ env: { SERVICE: JSON.stringify(github.oauth) } })
  const listener = createServer((_, response) => response.end("Back at the host"))
  const back = `http://127.0.0.1:${await bind(listener)}/host-callback`
  onTestFinished(() => listener.close().closeAllConnections())
  const host = await hostAt(root, {
    client_name: name,
    redirect_uris: [back, "https://claude.ai/api/mcp/auth_callback"]
  })
  const page = await (await launchChromium()).newPage()
  const problems = []
  page.on("console", (message) => /Content.Security/i.test(message.text()) && problems.push(message.text()))
  page.on("dialog", (dialog) => (problems.push(dialog.message()), dialog.dismiss()))

  const look = async (label, title) => {
    await page.getByRole("heading", { name: title }).waitFor()
    for (const [colorScheme, width] of looks) {
      await page.emulateMedia({ colorScheme })
      await page.setViewportSize({ width, height: 720 })
      expect(await page.evaluate(measure)).toEqual({
        isReadable: true,
        isTouchable: true,
        fits: true,
        isDark: colorScheme === "dark"
      })
      const folder = process.env.SCREENSHOTS
      if (folder) await page.screenshot({ path: join(folder, `${label}-${colorScheme}-${width}.png`), fullPage: true })
    }
    expect(problems).toEqual([])
  }
  /** Tabs to a button, which must show that it has the focus, and presses Enter. */
  const press = async (label) => {
    const focused = page.getByRole("button", { name: label, exact: true }).and(page.locator(":focus-visible"))
    for (let tabs = 0; (await focused.count()) === 0; tabs++) {
      expect(tabs).toBeLessThan(8)
      await page.keyboard.press("Tab")
    }
    expect(await focused.evaluate((button) => globalThis.getComputedStyle(button).outlineStyle)).not.toBe("none")
    await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")])
  }
  const type = async (text) => {
    await page.locator("input:focus").waitFor()
    await page.keyboard.type(text)
    await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")])
  }
  return { root, host, github, page, look, press, type, query: () => new URL(page.url()).searchParams }
}

describeChromium("in Chromium, a user", () => {
  it("allows a host, connects two accounts, and disconnects each", async () => {
    const { root, host, github, page, look, press, type, query } = await started()
    await page.goto(host.authorizationUrl({ redirect_uri: "https://claude.ai/api/mcp/auth_callback", scope: "read" }))
    await look("consent", "Allow Claude?")
    await page.goto(host.authorizationUrl())
    await press("Allow")
    await type("ada")
    const tokens = await host.exchange(query().get("code"))
    const use = (tool) => callAs(root, tokens, tool)
    expect(await use("whoami")).toBe("ada@example.com")

    await page.goto(linkIn(await use("github")))
    await type("ada")
    await look("connect", "Connect GitHub")
    await press("Connect")
    await type("ada")
    await look("connected", "is connected")
    expect(github.tokens.get(await use("github"))).toBe("ada")

    await page.goto(linkIn(await use("linear")))
    await type("ключ")
    await look("paste", "Connect linear")
    await type("lin_api_123")
    expect(await use("linear")).toBe("lin_api_123")

    await page.getByRole("link", { name: "See your accounts" }).click()
    await page.getByRole("heading", { name: "Your accounts" }).waitFor()
    await press("Disconnect linear")
    await look("accounts", "Your accounts")
    expect([await use("linear"), github.tokens.get(await use("github"))]).toEqual([
      expect.stringContaining("is not connected"),
      "ada"
    ])
    await press("Disconnect GitHub")
    expect(await use("github")).toContain("is not connected")
  })

  it("refuses a host whose name is markup, and is told when the server refuses them", async () => {
    const name = `<script>alert(1)</script>${"W".repeat(50)}`
    const { host, page, look, press, type, query } = await started(name)
    await page.goto(host.authorizationUrl())
    await look("hostile", name)
    await press("Deny")
    expect([query().get("error"), query().has("code")]).toEqual(["access_denied", false])
    await page.goto(host.authorizationUrl())
    await press("Allow")
    await type("eve")
    await look("refused", "You may not use this server")
  })

  it("is not shown the consent page inside another", async () => {
    const { host, page } = await started()
    await page.goto(host.client.redirect_uris[0])
    await page.setContent(`<iframe src="${host.authorizationUrl()}"></iframe>`)
    expect(page.frames().map((frame) => frame.url().split(":")[0])).toEqual(["http", "chrome-error"])
  })
})
