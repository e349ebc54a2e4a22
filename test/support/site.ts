/** Tools whose end a test decides, and HTTP below the level of `fetch`. */
import { once } from "node:events"
import { request as nodeRequest } from "node:http"
import { connect } from "node:net"
import { text } from "node:stream/consumers"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Schema from "effect/Schema"
import { onTestFinished } from "vitest"
import * as Ask from "../../src/Ask.ts"
import * as Call from "../../src/Call.ts"
import * as Tool from "../../src/Tool.ts"
import { mirrorsOf } from "./http.ts"
import { eventually, stateless, toText } from "./wire.ts"

/** With this, `hold` reports progress, which makes its reply a stream at once. */
export const tracked = { _meta: { progressToken: "p" } }

/** `hold` runs until `release` is called, and `seen` counts what became of it. */
export const makeTools = () => {
  const latch = Latch.makeUnsafe()
  const seen = { running: 0, peak: 0, finished: 0, interrupted: 0 }
  const hold = Tool.make("hold", {
    handler: ({ text: given }) =>
      Effect.acquireUseRelease(
        Effect.sync(() => (seen.peak = Math.max(seen.peak, ++seen.running))),
        () =>
          Call.progress(1).pipe(
            Effect.andThen(latch.await),
            Effect.andThen(Call.progress(2)),
            Effect.as(given ?? "released")
          ),
        (_, exit) =>
          Effect.sync(() => {
            seen.running--
            seen[exit._tag === "Success" ? "finished" : "interrupted"]++
          })
      )
  })
  const items = [
    hold,
    Tool.make("echo", { input: Schema.Struct({ text: Schema.String }), handler: (args) => Effect.succeed(args.text) }),
    Tool.make("blob", { handler: ({ bytes }) => Effect.succeed("x".repeat(bytes)) }),
    Tool.make("whoami", { handler: () => Effect.map(Call.Call, ({ caller }) => caller ?? "nobody") }),
    Tool.make("confirm", {
      handler: () =>
        Effect.map(
          Ask.form("confirm", { message: "Go ahead?", schema: Schema.Struct({ ok: Schema.Boolean }) }),
          ({ ok }) => `ok=${ok}`
        )
    })
  ]
  const release = () => void latch.openUnsafe()
  return { items, seen, release, running: (count: number) => eventually(() => seen.running === count) }
}

/** A request with headers that `fetch` would not send as they are. */
export const send = async (url: string, { body, ...options } = {}) => {
  const [response] = await once(nodeRequest(url, { agent: false, ...options }).end(body), "response")
  return { status: response.statusCode, headers: response.headers, text: await text(response) }
}

/** The bytes of a stateless POST. */
export const rawPost = (message, headers = {}) => {
  const body = toText(stateless(message))
  const all = { host: "localhost", "content-length": Buffer.byteLength(body), ...mirrorsOf(message), ...headers }
  const lines = Object.entries(all).flatMap(([name, value]) => (value === undefined ? [] : `${name}: ${value}\r\n`))
  return `POST /mcp HTTP/1.1\r\n${lines.join("")}\r\n${body}`
}

/** A connection that keeps what it is sent, until the test ends. */
export const openSocket = async (root: string) => {
  const socket = connect(Number(new URL(root).port), "127.0.0.1").on("error", () => {})
  onTestFinished(() => void socket.destroy())
  await once(socket, "connect")
  const peer = {
    socket,
    text: "",
    statuses: () => [...peer.text.matchAll(/HTTP\/1\.1 (\d+)/g)].map(([, status]) => Number(status)),
    hears: (part: string) => eventually(() => peer.text.includes(part))
  }
  socket.setEncoding("utf8").on("data", (chunk) => (peer.text += chunk))
  return peer
}
