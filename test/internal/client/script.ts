/** A transport whose server is the test itself. */
import * as Effect from "effect/Effect"
import { ClientConnection } from "../../../src/internal/client/connection.ts"
import { Collector, split } from "../../../src/internal/protocol/collector.ts"

export const maxFrameBytes = 1000
export const limits = {
  maxDepth: 8,
  maxQuestions: 2,
  maxUnsentMessages: 2,
  maxRounds: 3,
  maxListPages: 3,
  maxListBytes: 100
}

/** `serve` runs as part of sending each message. If it gives an object, that is the result of the request. */
export const scripted = Effect.fnUntraced(function* (serve: (message) => unknown = () => undefined, options = {}) {
  const [sent, notifications, dropped] = [[], [], []]
  const collector = new Collector(maxFrameBytes)
  let receiver
  const say = (message, requestId?: number) => {
    const line = typeof message === "string" ? message : JSON.stringify({ jsonrpc: "2.0", ...message })
    for (const frames of split([Buffer.from(`${line}\n`)], collector)) {
      for (const frame of frames) receiver.receive(frame, requestId?.toString())
    }
  }
  const send = (message) =>
    Effect.suspend(() => {
      sent.push(JSON.parse(JSON.stringify(message)))
      const result = serve(message)
      if (Effect.isEffect(result)) return result
      if (result !== undefined && message.id !== undefined) say({ id: message.id, result })
      return Effect.void
    })
  const connection = yield* ClientConnection.open((given) => Effect.sync(() => ((receiver = given), send)), {
    limits,
    onNotification: (notification) => notifications.push(notification),
    onDropped: (problem, text) => dropped.push(text ?? problem),
    ...options
  })
  return { connection, sent, notifications, dropped, say, end: receiver.end }
})

export const start = (effect) => Effect.forkChild(effect, { startImmediately: true })
