import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { describe, expect, it } from "vitest"
import * as Ask from "../src/Ask.ts"
import * as Content from "../src/Content.ts"
import * as Prompt from "../src/Prompt.ts"
import * as Resource from "../src/Resource.ts"
import { accept, eras, open, running, valueOf } from "./support/peer.ts"

const number = (key = "n", message = key) =>
  Effect.map(Ask.form(key, { message, schema: Schema.Struct({ n: Schema.Int }) }), ({ n }) => n)
const page = Ask.url("page", { message: "Sign in", url: "https://example.com/a b" })
const model = (more = {}) => Ask.model("model", { messages: "Hi", maxTokens: 5, ...more })
const text = (value) => ({ type: "text", text: value })
const said = (content) => ({ role: "assistant", model: "m", content })
const internal = { code: -32603, message: expect.stringMatching(/^Internal error/) }

describe.each(eras)("asking in %s", (revision) => {
  const converse = async (effect, answer, more?) =>
    (await open(revision, { items: [running(effect)] }, more)).converse(answer)

  it("gives a form's answer decoded, mended and without stray keys", async () => {
    const ask = Ask.form("f", { message: "When?", schema: Schema.Struct({ at: Schema.Date, n: Schema.Int }) })
    const reply = await converse(
      Effect.map(ask, (answer) => ({ ...answer, at: answer.at.getTime() })),
      () => accept({ at: "1970-01-01T00:00:01Z", n: "2", stray: 1 })
    )
    expect(valueOf(reply)).toEqual({ at: 1000, n: 2 })
    expect(reply.asked).toMatchObject([{ method: "elicitation/create", params: { mode: "form", message: "When?" } }])
  })

  it("asks to open a page", async () => {
    const reply = await converse(Effect.as(page, "opened"), () => accept())
    const elicitationId = revision === "2026-07-28" ? undefined : expect.any(String)
    expect(valueOf(reply)).toBe("opened")
    expect(reply.asked[0].params).toEqual({
      mode: "url",
      message: "Sign in",
      url: "https://example.com/a%20b",
      elicitationId
    })
  })

  it("asks the model", async () => {
    const content = [text("a"), { type: "tool_use", id: "1", name: "t", input: {} }, text("b")]
    const reply = await converse(model({ systemPrompt: "Be brief" }), () => ({
      ...said(content),
      stopReason: "toolUse"
    }))
    expect(valueOf(reply)).toEqual({ text: "ab", content, model: "m", stopReason: "toolUse" })
    const messages = [{ role: "user", content: text("Hi") }]
    expect(reply.asked[0].params).toEqual({ messages, maxTokens: 5, systemPrompt: "Be brief" })
  })

  it("shows the model resources as text, and a list of blocks one by one if the client has no tools", async () => {
    const messages = [
      Content.resource({ uri: "n://a", text: "note" }),
      Content.link({ uri: "n://b", name: "b" }),
      [text("c"), text("d")]
    ].map((content) => ({ role: "user", content }))
    const { asked } = await converse(model({ messages }), () => said(text("")), { capabilities: { sampling: {} } })
    expect(asked[0].params.messages.map(({ content }) => content)).toEqual(
      ["n://a\nnote", "b: n://b", "c", "d"].map(text)
    )
  })

  it("keeps the results of tools in one message", async () => {
    const content = ["1", "2"].map((toolUseId) => ({ type: "tool_result", toolUseId, content: [] }))
    const { asked } = await converse(model({ messages: [{ role: "user", content }] }), () => said(text("")))
    expect(asked[0].params.messages).toEqual([{ role: "user", content }])
  })

  it("asks for the roots", async () => {
    const roots = [{ uri: "file:///a", name: "a" }, { uri: "file:///b" }]
    expect(valueOf(await converse(Ask.roots("roots"), () => ({ roots })))).toEqual(roots)
  })

  it("asks in a loop, under one key or keys that look alike", async () => {
    let next = 0
    const keys = ["n", "n", "n#2", "n", "__proto__"]
    for (const concurrency of [1, 5]) {
      const all = Effect.forEach(keys, (key, index) => number(key, `${index}`), { concurrency })
      const reply = await converse(all, ({ message }) => accept({ n: Number(message) + next }))
      expect([valueOf(reply), reply.asked.length]).toEqual([keys.map((_, index) => index + next), 5])
      next += 10
    }
  })

  it("asks again when the handler retries after an invalid answer", async () => {
    const answers = ["x", 7]
    const reply = await converse(Effect.retry(number(), { times: 1 }), () => accept({ n: answers.shift() }))
    expect(valueOf(reply)).toBe(7)
  })

  it("is not swallowed by a handler that catches every cause", async () => {
    const guarded = Effect.catchCause(number(), () => Effect.succeed("swallowed"))
    expect(valueOf(await converse(guarded, () => accept({ n: 1 })))).toBe(1)
  })

  it.each([
    ["decline", "The user declined the request"],
    ["cancel", "The user dismissed the request"]
  ])("turns %s into Declined, and uncaught into an isError result", async (action, message) => {
    const caught = Effect.catchTag(page, "Declined", (error) => Effect.succeed(error.action))
    expect(valueOf(await converse(caught, () => ({ action })))).toBe(action)
    const both = Effect.all([number(), page], { concurrency: 2 })
    expect((await converse(both, () => ({ action }))).result).toMatchObject({ isError: true, content: [text(message)] })
  })

  it.each([
    [number(), { elicitation: { url: {} } }, { elicitation: { form: {} } }],
    [page, { elicitation: {} }, { elicitation: { url: {} } }],
    [model(), {}, { sampling: {} }],
    [model({ tools: [] }), { sampling: {} }, { sampling: { tools: {} } }],
    [Ask.roots("roots"), {}, { roots: {} }]
  ])("names the capability that is missing (%#)", async (ask, capabilities, requiredCapabilities) => {
    const { error, asked } = await converse(ask, () => ({}), { capabilities })
    expect([error.code, error.data, asked]).toEqual([-32021, { requiredCapabilities }, []])
  })

  it.each([
    [number(), "hunter2"],
    [number(), { action: "hunter2" }],
    [number(), accept()],
    [number(), accept({ n: "hunter2" })],
    [number(), accept(["hunter2"])],
    [model(), said("hunter2")],
    [model(), said({ type: "text" })],
    [model(), { content: text("hunter2") }],
    [Ask.roots("roots"), { roots: ["hunter2"] }],
    [Ask.roots("roots"), {}]
  ])("refuses an invalid answer without quoting it (%#)", async (ask, answer) => {
    const { error } = await converse(ask, () => answer)
    expect(error).toEqual({ code: -32602, message: expect.stringContaining("answer is invalid") })
    expect(error.message).not.toContain("hunter2")
  })

  it.each([
    ["in an uninterruptible region", Effect.uninterruptible(number()), "uninterruptible"],
    ["for a malformed URL", Ask.url("u", { message: "", url: "nowhere" }), "Invalid URL"],
    ["with a nested form", Ask.form("f", { message: "", schema: Schema.Struct({ deep: Schema.Struct({}) }) }), '"deep"']
  ])("is a defect %s", async (_, ask, logged) => {
    const peer = await open(revision, { items: [running(ask)] })
    expect(await peer.converse(() => accept())).toMatchObject({ error: internal, asked: [] })
    expect(peer.logs.join()).toContain(logged)
  })

  it("fails with OutputLimit for a question longer than a frame", async () => {
    const failure = Effect.map(Effect.flip(number("n", "x".repeat(300_000))), ({ _tag }) => _tag)
    expect(valueOf(await converse(failure, () => accept()))).toBe("OutputLimit")
  })

  it("allows one handler 64 questions at once", async () => {
    const asking = (length) =>
      Effect.all(
        Array.from({ length }, () => number()),
        { concurrency: "unbounded" }
      )
    expect(valueOf(await converse(asking(64), () => accept({ n: 1 })))).toEqual(Array(64).fill(1))
    expect((await converse(asking(65), () => accept({ n: 1 }))).error.code).toBe(-31000)
  })

  it("works in a prompt and in a resource, whose result is then not cached", async () => {
    const handler = () => Effect.map(number(), String)
    const cache = { ttl: "1 hour", scope: "public" }
    const items = [Prompt.make("p", { handler }), Resource.make("n://a", { name: "a", cache, handler })]
    const { converse: ask } = await open(revision, { items })
    const prompt = await ask(() => accept({ n: 1 }), "prompts/get", { name: "p" })
    expect(prompt.result.messages[0].content.text).toBe("1")
    const { result } = await ask(() => accept({ n: 2 }), "resources/read", { uri: "n://a" })
    expect([result.contents[0].text, result.ttlMs ?? 0, result.cacheScope ?? "private"]).toEqual(["2", 0, "private"])
    const { error } = await ask(() => ({ action: "decline" }), "prompts/get", { name: "p" })
    expect(error).toEqual({ code: -32602, message: "The user declined the request" })
  })
})
