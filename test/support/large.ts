/** A server with a 2 MB query, a 1 MB image and a 600 KB upload, and a tool that keeps the default bounds. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { onTestFinished } from "vitest"
import * as Content from "../../src/Content.ts"
import * as Limits from "../../src/Limits.ts"
import { tool } from "./tools.ts"

export const MiB = 1024 * 1024
export const large = { query: 2 * MiB, image: 1.5 * MiB, upload: 800 * 1024 }

/** Arguments whose JSON is exactly this long. */
export const argumentsOf = (bytes) => ({ pad: "x".repeat(bytes - '{"pad":""}'.length) })

/** A tool whose encoded result is exactly as long as its argument `bytes` says. */
export const sized = (name, limits?, before = Effect.void) =>
  tool(name, {
    limits,
    handler: ({ bytes = 50 }) => Effect.as(before, "x".repeat(bytes - '{"content":[{"type":"text","text":""}]}'.length))
  })

export const largeItems = [
  sized("plain"),
  sized("query", Limits.raised({ maxOutputBytes: large.query })),
  sized("upload", Limits.raised({ maxInputBytes: large.upload })),
  tool("image", {
    limits: Limits.raised({ maxOutputBytes: large.image }),
    handler: () => Effect.succeed(Content.image({ data: new Uint8Array(1_000_000), mimeType: "image/png" }))
  })
]

/** A tool whose calls run until `release`. */
export const held = (limits, before = Effect.void) => {
  const latch = Latch.makeUnsafe()
  const release = () => void latch.openUnsafe()
  onTestFinished(release)
  return { item: sized("held", Limits.raised(limits), Effect.andThen(before, latch.await)), release }
}

/** Arguments of about this length that take a hundred times as much once parsed. */
export const costly = (bytes) => ({ pad: Array(bytes >> 6).fill(JSON.parse("[".repeat(31) + "]".repeat(31))) })

/** Arguments with a table of ordinary data. */
export const rows = (count) => ({
  rows: Array.from({ length: count }, (_, id) => ({
    id,
    name: `Customer ${id}`,
    email: `customer${id}@example.com`,
    country: "NZ",
    since: "2024-03-01",
    orders: id % 17,
    total: id * 1.25,
    active: true
  }))
})
