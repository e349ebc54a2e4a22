import { rmSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import * as Gateway from "../../src/Gateway.ts"
import { describeChromium, showApp, withApps } from "../support/apps.ts"
import { connectClient, httpClients, stdioClients } from "../support/clients.ts"
import { example, makeFolder } from "../support/examples.ts"
import { listen } from "../support/http.ts"

const markup = `<img src=x onerror="document.title='run'"><b>&amp;`
const args = [example("dashboard")]
const project = () =>
  makeFolder({
    "media/film.bin": "x".repeat(6000),
    [`media/${markup}/a.txt`]: "x".repeat(1500),
    "notes.txt": "x".repeat(2500),
    "../outside/secret": "x"
  })
const soon = (read) => expect.poll(read, { timeout: 15_000 })

it.each(stdioClients)("gives a host without apps one tool, and a text, with $name", async (kind) => {
  const { client, call } = await connectClient(kind, { args, cwd: project() })
  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(["disk_usage"])
  expect((await call("disk_usage")).content[0].text).toBe(
    'root holds 10.0 kB in 3 files.\n- "media/": 7.5 kB (75%)\n- "notes.txt": 2.5 kB (25%)'
  )
  await expect(call("open_folder")).rejects.toThrow("Unknown tool")
})

it("measures only folders in the project, and sums up the smallest rows", async () => {
  const cwd = makeFolder(Object.fromEntries("a b c d e f g h i ../outside/j".split(" ").map((name) => [name, "xx"])))
  symlinkSync(join(cwd, "../outside"), join(cwd, "link"))
  const { call } = await connectClient(stdioClients[1], { args, cwd })
  for (const path of ["..", "../outside", "link", "a", "missing"]) {
    const text = `"${path}" is not a folder in the project`
    expect(await call("disk_usage", { path })).toMatchObject({ isError: true, content: [{ text }] })
  }
  const { bytes, rows } = (await call("disk_usage")).structuredContent
  expect([bytes, rows.length, rows[7]]).toEqual([18, 8, { name: "2 more", kind: "rest", bytes: 4, files: 2 }])
})

describeChromium("the page, in Chromium", () => {
  const namesIn = (page) => soon(() => page.locator(".name").allTextContents())
  const barsIn = (page) => page.locator(".bar i").evaluateAll((bars) => bars.map((bar) => parseInt(bar.style.width)))

  it("draws the result, opens a folder that is clicked, and keeps markup as text", async () => {
    const cwd = project()
    const { client } = await connectClient(stdioClients[2], { args, cwd, ...withApps })
    const { window, page, calls, errors } = await showApp(client, "disk_usage", { width: 360 })
    await namesIn(page).toEqual(["media", "notes.txt"])
    expect(await barsIn(page)).toEqual([100, 33])

    await page.getByRole("button", { name: "media" }).click()
    await namesIn(page).toEqual(["film.bin", markup])
    expect(await barsIn(page)).toEqual([100, 25])
    expect(calls).toEqual([{ name: "open_folder", arguments: { path: "media" } }])
    expect(await page.locator("img, b").count()).toBe(0)

    await page.getByRole("button", { name: markup }).click()
    await namesIn(page).toEqual(["a.txt"])
    expect(await page.locator("nav").textContent()).toBe(`root/media/${markup}`)
    expect(await page.locator("img, b").count()).toBe(0)
    expect(await page.locator("html").evaluate((root) => root.scrollWidth)).toBe(360)

    rmSync(join(cwd, "media"), { recursive: true })
    await page.getByRole("button", { name: "media" }).click()
    await soon(() => page.locator("output").textContent()).toBe('"media" is not a folder in the project')

    const background = () => page.locator("html").evaluate((root) => getComputedStyle(root).backgroundColor)
    expect(await background()).toBe("rgb(255, 255, 255)")
    await window.evaluate(() => globalThis.bridge.setHostContext({ theme: "dark" }))
    await soon(background).toBe("rgb(27, 29, 34)")
    expect(errors).toEqual([])
  })

  it("works through a gateway with a prefix", async () => {
    const mount = Gateway.mount({ command: process.execPath, args, cwd: project() }, { prefix: "disk_" })
    const { root } = await listen({ items: [mount] })
    const { client } = await connectClient(httpClients[1], { root, ...withApps })
    const { page, calls } = await showApp(client, "disk_disk_usage")
    await page.getByRole("button", { name: "media" }).click()
    await namesIn(page).toEqual(["film.bin", markup])
    expect(calls.map(({ name }) => name)).toEqual(["disk_open_folder"])
  })
})
