/** The calls of `proxy` and `openapi` only wait for another server, so many of them run side by side. */
import { describe, expect, test } from "vitest"
import { makeFolder } from "../../support/folder.ts"
import { postStateless, replyIn } from "../../support/http.ts"
import { bearer } from "../../support/issuer.ts"
import { bin, start, startStdio } from "../../support/process.ts"
import { fixture } from "../../support/programs.ts"
import { documentOf, listen } from "../../support/restApi.ts"
import { call, eventually, stateless, textOf } from "../../support/wire.ts"

/** Each serves `hold`, which ends only once `release` is called, and `seen`, from which `held` tells how many have begun. */
const ways = {
  proxy: () => {
    const upstream = { command: process.execPath, args: [fixture("upstream-older")] }
    const { cwd } = makeFolder({ "hosts.json": JSON.stringify({ mcpServers: { a: upstream, b: upstream } }) })
    const args = [bin, "proxy", "--isolation", "shared", "--config", "hosts.json"]
    return { cwd, args, prefix: "a_", held: (seen) => JSON.parse(seen).calls.filter((name) => name === "hold").length }
  },
  openapi: async () => {
    const held = []
    const { baseUrl } = await listen(({ url }, response) => {
      if (url === "/hold") return held.push(response)
      if (url === "/release") for (const each of held) each.end('"released"')
      return response.end(String(held.length))
    })
    const { cwd } = makeFolder({ "api.json": JSON.stringify(documentOf({ hold: {}, release: {}, seen: {} })) })
    return { cwd, args: [bin, "openapi", "--base-url", baseUrl, "api.json"], prefix: "", held: Number }
  }
}

describe.each(Object.keys(ways))("through %s", (way) => {
  /** The calls can end only if all of them have begun, and the one that asks about them has been answered. */
  const sideBySide = async (calls, ask, held) => {
    await eventually(async () => held(await ask("seen")) === calls.length)
    await ask("release")
    expect(await Promise.all(calls)).toEqual(calls.map(() => '"released"'))
  }

  test("20 slow calls of one client run side by side", async () => {
    const { args, cwd, prefix, held } = await ways[way]()
    const program = startStdio(args, { cwd })
    let id = 0
    const ask = async (name) => textOf(await program.ask(stateless(call(++id, prefix + name))))
    await sideBySide(Array(20).fill("hold").map(ask), ask, held)
  })

  test("a ninth caller is answered beside 8 who have 4 slow calls each", async () => {
    const { args, cwd, prefix, held } = await ways[way]()
    const keys = Array.from("abcdefghi", (letter) => letter.repeat(16))
    const env = { SLUICE_MCP_API_KEYS: keys.map((key) => `${key[0]}=${key}`).join() }
    const program = start([...args, "-t", "http", "--address", "127.0.0.1:0"], { cwd, env })
    const root = await eventually(() => /listening on (http:\/\/[\d.:]+)/.exec(program.stderr)?.[1])
    const [ninth, ...busy] = keys.map(
      (key) => async (name) =>
        textOf(await replyIn(await postStateless(root, call(1, prefix + name), { headers: bearer(key) })))
    )
    const calls = busy.flatMap((ask) => Array(4).fill("hold").map(ask))
    await sideBySide(calls, ninth, held)
  })
})
