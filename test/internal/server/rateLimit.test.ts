import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as S from "effect/Schema"
import * as TestClock from "effect/testing/TestClock"
import { describe, expect, it } from "vitest"
import * as Ask from "../../../src/Ask.ts"
import * as Auth from "../../../src/Auth.ts"
import { listen, postStateless } from "../../support/http.ts"
import { serve, tool } from "../../support/tools.ts"
import { call as callOf, textOf } from "../../support/wire.ts"

const RateLimited = -31001
const perMinute = (limit) => ({ limit, window: "1 minute" })
const question = (key) => Ask.form(key, { message: "?", schema: S.Struct({}) })
const yes = { action: "accept", content: {} }

const limited = async (options, revision?) => {
  const peer = await serve(options, { revision, capabilities: { elicitation: {} }, services: TestClock.layer() })
  return { ...peer, wait: (duration) => peer.runtime.runPromise(TestClock.adjust(duration)) }
}

describe("rateLimit", () => {
  it("admits the limit at once, and then says exactly when the next call passes", async () => {
    const peer = await limited({ items: [tool("t", { rateLimit: perMinute(2) })] })
    expect([textOf(await peer.call("t")), textOf(await peer.call("t"))]).toEqual(["ok", "ok"])
    expect((await peer.call("t")).error).toMatchObject({ code: RateLimited, data: { retryAfterMs: 30_000 } })
    await peer.wait(29_999)
    expect((await peer.call("t")).error.data.retryAfterMs).toBe(1)
    await peer.wait(1)
    expect(textOf(await peer.call("t"))).toBe("ok")
  })

  it("counts each tool apart", async () => {
    const peer = await limited({ items: ["a", "b"].map((name) => tool(name, { rateLimit: perMinute(1) })) })
    expect([textOf(await peer.call("a")), textOf(await peer.call("b"))]).toEqual(["ok", "ok"])
  })

  it("counts each caller apart, and anonymous ones as one", async () => {
    const caller = Effect.map(HttpServerRequest, ({ headers }) => headers["x-user"] ?? Auth.anonymous)
    const { root } = await listen({ items: [tool("t", { rateLimit: { limit: 1, window: "1 hour" } })], caller })
    const codes = []
    for (const user of ["a", "b", undefined, "null", "a", undefined]) {
      const response = await postStateless(root, callOf(1, "t"), { headers: user && { "x-user": user } })
      codes.push((await response.json()).error?.code)
    }
    expect(codes).toEqual([undefined, undefined, undefined, undefined, RateLimited, RateLimited])
  })

  it("counts a call that misses its schema", async () => {
    const peer = await limited({ items: [tool("t", { input: S.Struct({ n: S.Number }), rateLimit: perMinute(1) })] })
    await peer.call("t", {})
    expect((await peer.call("t", { n: 1 })).error.code).toBe(RateLimited)
  })
})

describe.each([
  ["no middleware", undefined],
  ["middleware", (run) => run]
])("a call that asks, with %s", (_, middleware) => {
  const asking = async (keys, replay = true) => {
    const handler = () => Effect.as(Effect.forEach(keys, question), "done")
    const peer = await limited(
      { items: [tool("t", { rateLimit: perMinute(1), handler })], middleware, replay },
      "2026-07-28"
    )
    const retry = ({ result }, inputResponses) =>
      peer.call("t", {}, { requestState: result.requestState, inputResponses })
    return { ...peer, retry }
  }

  it.each([false, true])("counts once (replay: %s)", async (replay) => {
    const { call, retry } = await asking(["a", "b"], replay)
    expect(textOf(await retry(await retry(await call("t"), { a: yes }), { b: yes }))).toBe("done")
    expect((await call("t")).error.code).toBe(RateLimited)
  })

  it("under replay, counts again each time that its state is reused", async () => {
    const { call, retry, wait } = await asking(["a"])
    const asked = await call("t")
    await retry(asked, { a: yes })
    expect((await retry(asked, { a: yes })).error.code).toBe(RateLimited)
    await wait("1 minute")
    expect(textOf(await retry(asked, { a: yes }))).toBe("done")
    expect((await call("t", {}, { inputResponses: { a: yes } })).error.code).toBe(RateLimited)
  })

  it("under replay, cannot be kept running by retries without an answer", async () => {
    const { call, retry } = await asking(["a"])
    let reply = await call("t")
    for (let retries = 0; retries < 3 && reply.error === undefined; retries++) reply = await retry(reply, {})
    expect(reply.error.code).toBe(RateLimited)
  })
})

describe("the retry of a call that asks", () => {
  it.each([undefined, (run) => run])(
    "passes however soon after another's it comes, with middleware %s",
    async (middleware) => {
      const handler = () => Effect.as(question("a"), "done")
      const peer = await limited({ items: [tool("t", { rateLimit: perMinute(1), handler })], middleware }, "2026-07-28")
      const first = await peer.call("t")
      await peer.wait("1 minute")
      for (const { result } of [first, await peer.call("t")]) {
        expect(
          textOf(await peer.call("t", {}, { requestState: result.requestState, inputResponses: { a: yes } }))
        ).toBe("done")
      }
    }
  )

  it("is counted when it was middleware that asked", async () => {
    const middleware = (run) => Effect.andThen(question("a"), run)
    const peer = await limited({ items: [tool("t", { rateLimit: perMinute(1) })], middleware }, "2026-07-28")
    const approved = async () => {
      const { requestState } = (await peer.call("t")).result
      return peer.call("t", {}, { requestState, inputResponses: { a: yes } })
    }
    expect(textOf(await approved())).toBe("ok")
    expect((await approved()).error.code).toBe(RateLimited)
  })
})
