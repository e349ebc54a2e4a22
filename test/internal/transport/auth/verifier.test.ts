import { inspect } from "node:util"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Redacted from "effect/Redacted"
import * as TestClock from "effect/testing/TestClock"
import { describe, expect, it } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import { Unauthorized } from "../../../../src/Errors.ts"
import { credentialsFrom } from "../../../../src/internal/transport/auth/verifier.ts"
import { listen, postStateless } from "../../../support/http.ts"
import { bearer } from "../../../support/issuer.ts"
import { makeTools } from "../../../support/site.ts"
import { call } from "../../../support/wire.ts"

const ada = { caller: "ada" }
const oauth = (verify) => Auth.make({ authorizationServers: ["https://login.example"], verify })
const ask = async (auth) => {
  const { root, logs } = await listen({ items: makeTools().items, auth })
  const { status } = await postStateless(root, call(1, "whoami"), { headers: bearer("hunter2") })
  return [status, logs.join()]
}

describe.each([
  ["Auth.make", oauth],
  ["Auth.apiKeys", (verify) => Auth.apiKeys({ verify })]
])("a verifier of %s", (_, make) => {
  it.each([
    ["returns a caller", () => ada, 200, ""],
    ["resolves to a caller", async () => ada, 200, ""],
    ["succeeds with a caller", () => Effect.succeed(ada), 200, ""],
    ["returns undefined", () => undefined, 401, ""],
    ["returns false", () => false, 401, ""],
    ["resolves to null", async () => null, 401, ""],
    ["succeeds with nothing", () => Effect.void, 401, ""],
    ["rejects with Unauthorized", () => Promise.reject(new Unauthorized()), 401, ""],
    ["rejects", () => Promise.reject(new Error("no row for hunter2")), 503, "no row for <redacted>"],
    ["returns true", () => true, 503, "must name the `caller`"],
    ["resolves to an Effect", async () => Effect.succeed(ada), 503, "not async"]
  ])("that %s", async (__, verify, status, logged) => {
    expect(await ask(make(verify))).toEqual([status, expect.stringContaining(logged)])
  })
})

it("gets a token that shows its text only when asked, or a key as a string", async () => {
  const given = []
  await ask(oauth((token) => void given.push(token)))
  await ask(Auth.apiKeys({ verify: (key) => void given.push(key) }))
  const [token, key] = given
  expect([token.value, Redacted.value(token), key]).toEqual(["hunter2", "hunter2", "hunter2"])
  expect([String(token), JSON.stringify(token), inspect(token), inspect({ ...token })].join()).not.toContain("hunter2")
})

it.each(["settles", "has had five seconds"])("keeps an interrupted request until its promise %s", (end) =>
  Effect.gen(function* () {
    let settle
    const promise = new Promise((resolve) => (settle = resolve))
    const fiber = yield* Effect.forkChild(
      credentialsFrom(promise, {}, () => new Unauthorized()),
      { startImmediately: true }
    )
    fiber.interruptUnsafe()
    yield* TestClock.adjust(4999)
    expect(fiber.pollUnsafe()).toBeUndefined()
    if (end === "settles") settle(ada)
    else yield* TestClock.adjust(1)
    expect((yield* Fiber.await(fiber))._tag).toBe("Failure")
  }).pipe(Effect.provide(TestClock.layer()), Effect.runPromise)
)
