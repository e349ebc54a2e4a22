import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { expect, test } from "vitest"
import * as Ask from "../../../src/Ask.ts"
import * as Call from "../../../src/Call.ts"
import { ToolError } from "../../../src/Errors.ts"
import { runTool, runWith } from "../../../src/internal/server/methods/tools.ts"
import * as Server from "../../../src/Server.ts"
import * as Tool from "../../../src/Tool.ts"

const order = Tool.make("order", {
  input: Schema.Struct({ count: Schema.Int }),
  output: Schema.Struct({ count: Schema.Int, by: Schema.String }),
  handler: Effect.fnUntraced(function* ({ count }) {
    if (count === 0) return yield* new ToolError({ message: "Order at least one" })
    yield* Call.progress(1, { message: "Checking" })
    yield* Ask.url("pay", { message: "Pay", url: "https://example.com/pay" })
    return { count, by: (yield* Call.Call).caller }
  })
})

/** Runs the tool against a port that only takes notes. */
const run = (args) =>
  Effect.runPromise(
    Effect.gen(function* () {
      const seen = []
      const note = (what) => Effect.sync(() => seen.push(what))
      const middleware = (next) => Effect.andThen(note("middleware"), next)
      const { core } = yield* Server.make({ items: [order], middleware })
      const port = {
        revision: "2026-07-28",
        caller: "ada",
        maxOutputBytes: 1000,
        report: (_, __, message) => seen.push(message),
        ask: note
      }
      const tool = core.catalog.collections.tools.get("order")
      const result = yield* runTool(core, tool, port, () => runWith(core, tool, port, args))
      return { seen, result: JSON.parse(`{${result.members}}`), leftOver: yield* Effect.serviceOption(Call.Call) }
    })
  )

test("a tool runs with no request, with middleware, repair, progress, an ask and its caller", async () => {
  const { seen, result, leftOver } = await run({ count: "2" })
  expect(result.structuredContent).toEqual({ count: 2, by: "ada" })
  expect(seen).toEqual(["middleware", "Checking", "pay"])
  expect(leftOver).toEqual(Option.none())
})

test.each([
  [{ count: 0 }, "Order at least one"],
  [{}, "Invalid arguments for order"]
])("%j gives a result that tells the model why", async (args, text) => {
  expect((await run(args)).result).toEqual({
    isError: true,
    content: [{ type: "text", text: expect.stringContaining(text) }]
  })
})
