import * as Effect from "effect/Effect"
import { expect, test } from "vitest"
import { Call } from "../../../../src/Call.ts"
import * as Gateway from "../../../../src/Gateway.ts"
import { older, serving } from "../../../support/gateway.ts"
import { fixture } from "../../../support/programs.ts"
import { textOf } from "../../../support/wire.ts"

const app = (NAME, REFRESH, options = {}) =>
  Gateway.mount(
    { command: process.execPath, args: [fixture("upstream-app")], env: { NAME, REFRESH } },
    { prefix: `${NAME}_`, ...options }
  )

const host = async (items, options = {}, extensions = { "io.modelcontextprotocol/ui": {} }) => {
  const peer = await serving("2026-07-28", items, options, { capabilities: { extensions } })
  await peer.names()
  return async (name) => {
    const reply = await peer.call(name)
    return reply.error?.message ?? textOf(reply)
  }
}

test("a page calls a tool by its upstream's own name, if that is unique, and middleware sees the served one", async () => {
  const names = []
  const middleware = (run) => Effect.flatMap(Call, ({ name }) => (names.push(name), run))
  const call = await host([app("a", "refresh"), app("b", "reload"), Gateway.mount(older(), { prefix: "c_" })], {
    middleware
  })
  expect([await call("refresh"), await call("reload")]).toEqual(["refresh of a", "reload of b"])
  expect(names).toEqual(["a_refresh", "b_reload"])
  // Two apps have the first, and the second is of an upstream without pages.
  for (const name of ["show", "seen"]) expect(await call(name)).toContain("Unknown tool")
})

test("it does not reach a tool that is left out or hidden, nor another app's in its place", async () => {
  const twins = await host([app("a", "refresh", { exclude: ["refresh"] }), app("b", "refresh")])
  const withoutApps = await host([app("a", "refresh")], {}, {})
  for (const call of [twins, withoutApps]) expect(await call("refresh")).toContain("Unknown tool")
})
