import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { expect, it } from "vitest"
import * as Prompt from "../../../../src/Prompt.ts"
import * as Resource from "../../../../src/Resource.ts"
import * as Server from "../../../../src/Server.ts"
import { connect } from "../../../support/memory.ts"
import { tool } from "../../../support/tools.ts"

const handler = () => Effect.succeed("ok")
const resource = (options) => Resource.make("r://r", { name: "r", handler, ...options })
const template = (uri, options) => Resource.template(uri, { name: "r", handler, ...options })
const topic = Schema.Struct({ topic: Schema.String })
const messageOf = async (options) => (await Effect.runPromise(Effect.flip(Server.make(options)))).message

it.each([
  ["t.annotations.readonlyHint is not one of title, readOnlyHint", tool("t", { annotations: { readonlyHint: true } })],
  [
    "t.annotations.readOnlyHint must be of type boolean, not string",
    tool("t", { annotations: { readOnlyHint: "true" } })
  ],
  ["t.rateLimit.windw is not one of limit, window", tool("t", { rateLimit: { limit: 1, window: 1000, windw: 2 } })],
  ["t.icons[0].size is not one of", tool("t", { icons: [{ src: "a:b", size: ["48x48"] }] })],
  ["t.icons[0] needs an object", tool("t", { icons: ["a:b"] })],
  ["r://r.cache.scop is not one of ttl, scope", resource({ cache: { ttl: 1000, scop: "public" } })],
  ['r://r.cache.scope must be "private" or "public"', resource({ cache: { ttl: 1000, scope: "Public" } })],
  ["r://r.annotations.audiance is not one of audience", resource({ annotations: { audiance: ["user"] } })],
  ["r://{name}.complete.nmae is not one of name", template("r://{name}", { complete: { nmae: handler } })],
  ["p.complete.topics is not one of topic", Prompt.make("p", { input: topic, complete: { topics: handler }, handler })]
])("does not start, and says that %s", async (message, item) => {
  expect(await messageOf({ items: [item] })).toContain(message)
})

it("checks the server's own icons", async () => {
  expect(await messageOf({ icons: [{ url: "a:b" }] })).toContain("icons[0].url is not one of src")
})

it("says nothing of options that are right", async () => {
  const items = [
    tool("t", { annotations: { readOnlyHint: true, title: undefined }, icons: [{ src: "a:b", theme: "dark" }] }),
    resource({ cache: { ttl: 1000, scope: "public" }, annotations: { priority: 1 } }),
    template("r://{name}{/path*}{?q}", { complete: { q: handler } }),
    Prompt.make("p", { input: topic, complete: { topic: handler }, handler })
  ]
  expect((await connect({ items, port: 1 })).logs).toEqual([])
})
