/** Text, bytes, a template, and a resource that changes. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as Resource from "sluice-mcp/Resource"
import { pixel } from "./media.ts"

export const resources = [
  Resource.make("test://static-text", {
    name: "text",
    description: "Text that never changes",
    mimeType: "text/plain",
    cache: { ttl: "1 hour", scope: "public" },
    handler: () => Effect.succeed("Some text")
  }),
  Resource.make("test://static-binary", {
    name: "pixel",
    description: "An image of one pixel",
    mimeType: pixel.mimeType,
    handler: () => Effect.succeed(pixel.data)
  }),
  Resource.template("test://template/{id}/data", {
    name: "record",
    description: "A record for any id",
    mimeType: "application/json",
    handler: ({ id }) => Effect.succeed(JSON.stringify({ id }))
  }),
  Resource.make("test://watched-resource", {
    name: "clock",
    description: "The time, announced every three seconds",
    mimeType: "text/plain",
    handler: () => Effect.map(Clock.currentTimeMillis, (now) => new Date(now).toISOString()),
    changes: Stream.drop(Stream.tick("3 seconds"), 1)
  })
]
