import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/testing/TestClock"
import { negotiate } from "../../../src/internal/client/negotiate.ts"
import { scripted, start } from "./script.ts"

const discovered = { supportedVersions: ["2026-07-28", "2025-11-25"], capabilities: {} }

it.effect.each([
  ["still answers statelessly", { result: discovered }, "2026-07-28"],
  ["is bound by the handshake", { error: { code: -32601, message: "Method not found" } }, "2025-11-25"]
])("a slow server of both eras that %s", ([, reply, revision]) =>
  Effect.gen(function* () {
    const { connection, say } = yield* scripted(({ id, method }) => {
      if (id === 3 && method === "server/discover") say({ id, ...reply })
    })
    const negotiating = yield* start(
      negotiate(connection, { clientInfo: { name: "a", version: "1" }, capabilities: {} })
    )
    yield* TestClock.adjust("3 seconds")
    say({ id: 1, result: discovered })
    say({ id: 2, result: { protocolVersion: "2025-11-25", capabilities: {} } })
    expect((yield* Fiber.join(negotiating)).session.revision).toBe(revision)
  })
)
