/** A server in this process, on a connection in memory. It is stopped when the test ends. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as ManagedRuntime from "effect/ManagedRuntime"
import * as Queue from "effect/Queue"
import * as Sink from "effect/Sink"
import * as Stream from "effect/Stream"
import { onTestFinished } from "vitest"
import * as Server from "../../src/Server.ts"
import { Inbox, toText } from "./wire.ts"

/** A logger that keeps its lines in `logs`. */
export const captureLogs = (logs: Array<string>) =>
  Logger.layer([Logger.make(({ message }) => void logs.push([message].flat().join(" ")))])

export const connect = async (options, services = Layer.empty) => {
  const logs: Array<string> = []
  const runtime = ManagedRuntime.make(
    Layer.provideMerge(Layer.effect(Server.Server, Server.make(options)), Layer.merge(services, captureLogs(logs)))
  )
  const server = await runtime.runPromise(Server.Server)
  const input = Effect.runSync(Queue.unbounded<Uint8Array>())
  const inbox = new Inbox()
  const output = Sink.forEach((chunk: Uint8Array) => Effect.sync(() => inbox.feed(chunk)))
  const fiber = runtime.runFork(server.serve({ input: Stream.fromQueue(input), output }))
  onTestFinished(() => runtime.dispose())

  /** Sends messages, or raw lines, in one write. */
  const send = (...messages) => void Queue.offerUnsafe(input, Buffer.from(`${messages.map(toText).join("\n")}\n`))
  return {
    server,
    runtime,
    logs,
    inbox,
    send,
    ask: (message) => {
      send(message)
      return inbox.reply(message.id)
    },
    /** Ends the input, and gives the exit of `serve`. */
    end: () => {
      Queue.endUnsafe(input)
      return Effect.runPromise(Fiber.await(fiber))
    }
  }
}
