import * as Effect from "effect/Effect"
import { expect, test } from "vitest"
import * as Task from "../../../../src/Task.ts"
import * as Tool from "../../../../src/Tool.ts"
import { through } from "../../../support/gateway.ts"
import { listen } from "../../../support/http.ts"

test("the notice of an upstream's task names the tool to wait with as it is served", async () => {
  let finish
  const result = new Promise<string>((resolve) => (finish = resolve))
  const slow = Tool.make("slow", { task: { wait: 1 }, handler: () => Effect.promise(() => result) })
  const { root } = await listen({ items: [slow] }, Task.layer({ url: "memory:" }))
  const peer = await through("2025-11-25", { url: `${root}/mcp` }, { prefix: "up_" })
  const [, name, args] = /call (\S+) with (.*)$/.exec((await peer.call("up_slow")).result.content[0].text)
  finish("done")
  expect([name, (await peer.call(name, JSON.parse(args))).result.content[0].text]).toEqual(["up_wait_for_task", "done"])
})
