import * as Effect from "effect/Effect"
import { expect, onTestFinished, test } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import * as Http from "../../../../src/Http.ts"
import * as Tool from "../../../../src/Tool.ts"
import { captureLogs } from "../../../support/memory.ts"
import { mirrorsOf } from "../../../support/http.ts"
import { call, stateless } from "../../../support/wire.ts"

const items = [Tool.make("who", { execute: (_, { caller, auth }) => JSON.stringify([caller, auth?.scopes]) })]

const whoIs = async (options, identified = {}) => {
  const logs = []
  const { handlerFor, dispose } = Http.toWebHandler({ items, ...options }, captureLogs(logs))
  onTestFinished(dispose)
  const message = call(1, "who")
  const headers = { ...mirrorsOf(message), "content-type": "application/json", "x-api-key": "a-key-of-ada" }
  const body = JSON.stringify(stateless(message))
  const response = await handlerFor(identified)(new Request("http://localhost/mcp", { method: "POST", headers, body }))
  return response.ok ? JSON.parse((await response.json()).result.content[0].text) : logs.join()
}
const keyOf = (caller) => ({ auth: Auth.apiKeys({ verify: () => ({ caller, scopes: ["admin"] }) }) })

test("a caller from the application has the scopes of a token only if it is theirs", async () => {
  expect(await whoIs(keyOf("ada"), { caller: "ada" })).toEqual(["ada", ["admin"]])
  expect(await whoIs(keyOf("ada"), { caller: "bob" })).toEqual(["bob", null])
})

test.each([keyOf, (caller) => ({ caller: Effect.succeed(caller) })])(
  "a numeric caller is its digits, and an object is refused",
  async (optionsFor) => {
    expect((await whoIs(optionsFor(7)))[0]).toBe("7")
    expect(await whoIs(optionsFor({ id: 7 }))).toContain("A caller must be a string, not object")
  }
)
