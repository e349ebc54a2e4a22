/** A connection can stay open long after its body has been given up, and its lease has gone. */
import { IncomingMessage, ServerResponse } from "node:http"
import { Socket } from "node:net"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { expect, test } from "vitest"
import { NodeSockets } from "../../../../../src/internal/transport/http/node/socket.ts"
import { collectGarbage } from "../../../../support/garbage.ts"
import { eventually } from "../../../../support/wire.ts"

test.each(["is cut", "is too long"])("an open request keeps nothing of a body that %s", async (ending) => {
  const message = new IncomingMessage(new Socket())
  const socket = new NodeSockets({ core: {} }).socketOf({ source: message, response: new ServerResponse(message) })
  const read = async () => {
    const chunks = []
    const fiber = Effect.runFork(socket.read((chunk) => (chunks.push(chunk), ending === "is cut")))
    message.push("{")
    await eventually(() => chunks.length > 0)
    await Effect.runPromise(Fiber.interrupt(fiber))
    return new WeakRef(chunks)
  }
  const kept = await read()
  await eventually(async () => (await collectGarbage(), kept.deref() === undefined))
  expect(message.complete).toBe(false)
})
