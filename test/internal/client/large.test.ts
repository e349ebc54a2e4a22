import * as Effect from "effect/Effect"
import { expect, test } from "vitest"
import * as Server from "../../../src/Server.ts"
import * as Testing from "../../../src/Testing.ts"
import { large, largeItems } from "../../support/large.ts"

test("the client for tests takes the result of a large item", async () => {
  const { content } = await Server.make({ items: largeItems }).pipe(
    Effect.flatMap((server) => Testing.connect(server)),
    Effect.flatMap((client) => client.call("query", { bytes: large.query })),
    Effect.scoped,
    Effect.runPromise
  )
  expect(content[0].text.length).toBeGreaterThan(2_000_000)
})
