import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import * as Gateway from "../../../../src/Gateway.ts"
import { administered, crashing } from "../../../support/admin.ts"
import { describeChromium, launchChromium } from "../../../support/apps.ts"
import { older } from "../../../support/gateway.ts"
import { eventually } from "../../../support/wire.ts"

const key = "an-admin-key-for-tests"
const name = '<img src=x onerror="alert(1)">'
const error = `</pre><script>alert(2)</script><b>${"long".repeat(50)}`

/** The contrast of an element's text with the page, as WCAG defines it, and the page's own luminance. */
const lookOf = (selector: string) => {
  // It is found in the same step, since a refresh replaces it.
  const element = document.querySelector(selector)
  const [text, page] = [getComputedStyle(element).color, getComputedStyle(document.body).backgroundColor].map((color) =>
    [0.2126, 0.7152, 0.0722].reduce(
      (sum, weight, at) => sum + weight * ((Number(color.match(/\d+/g)[at]) / 255 + 0.055) / 1.055) ** 2.4,
      0.05
    )
  )
  return { isReadable: Math.max(text / page, page / text) >= 4.5, isDark: page < 0.5 }
}

describeChromium("the status page", () => {
  it("says which server is down and why, as text, in both schemes, and keeps itself current", async () => {
    const broken = Gateway.mount(crashing(JSON.stringify(error)), { name })
    const items = [Gateway.mount(older(), { name: "files" }), broken]
    const { url, becomes, server, close } = await administered({ items, listChanged: true }, { key })
    await Promise.all([becomes("files", "up"), becomes(name, "down")])
    const page = await (await launchChromium()).newPage()
    const complaints = []
    page.on("dialog", (dialog) => complaints.push(dialog.message()))
    page.on("pageerror", ({ message }) => complaints.push(message))
    page.on("console", (message) => complaints.push(message.text()))
    await page.goto(url.replace("//", `//admin:${key}@`))

    for (const [colorScheme, width] of [
      ["light", 1200],
      ["dark", 320]
    ]) {
      await page.emulateMedia({ colorScheme })
      await page.setViewportSize({ width, height: 640 })
      expect(await page.textContent("h1")).toBe(`${name} is down`)
      expect(await page.locator("h3").allTextContents()).toEqual([name, "files"])
      expect(await page.textContent(".down .why")).toMatch(/It did not start: .* exited with code 1/)
      expect(await page.textContent(".down pre")).toContain(`Error: ${error}`)
      expect(await page.locator("img, b, main script").count()).toBe(0)
      for (const part of ["h1", ".down pre", ".up .state", "dt"])
        expect(await page.evaluate(lookOf, part)).toEqual({ isReadable: true, isDark: colorScheme === "dark" })
      expect(
        await page.evaluate(() => document.querySelector(".down .why strong").getBoundingClientRect().bottom)
      ).toBeLessThan(640)
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(width)
    }

    await page.evaluate(() => (document.querySelector("main").id = "first"))
    await page.waitForSelector("main:not(#first)")
    expect([await page.textContent("h1"), await page.locator("img, b").count()]).toEqual([`${name} is down`, 0])
    await Effect.runPromise(server.registry.remove(broken))
    await eventually(async () => (await page.textContent("h1")) === "No upstream is down")
    expect([complaints, await page.isVisible("#stale")]).toEqual([[], false])
    await close()
    await page.waitForSelector("text=The server does not answer")
  })
})
