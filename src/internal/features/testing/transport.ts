/** A transport over `server.serve`, in memory. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Sink from "effect/Sink"
import * as Stream from "effect/Stream"
import type { Server } from "../../../Server.ts"
import { IsTestClient } from "../../server/extensions.ts"
import { RewriteAsk } from "../../server/call/request.ts"
import { type Label, labelKey, labelled } from "./answers.ts"
import { objectOrEmpty } from "../../base/json.ts"
import { toUtf8 } from "../../base/platform.ts"
import { Collector, split } from "../../protocol/collector.ts"
import type { Frame, Refusal } from "../../protocol/messages.ts"
import type { Transport } from "../../client/transport.ts"

/** Unlike a queue, this wakes the server at once: a forked call has reached its handler when the clock is moved. */
class Pipe {
  #unread = ""
  #wake: (() => void) | undefined

  readonly read: Effect.Effect<Uint8Array> = Effect.callback((resume) => {
    this.#wake = () => {
      const bytes = toUtf8(this.#unread)
      this.#unread = ""
      this.#wake = undefined
      resume(Effect.succeed(bytes))
    }
    if (this.#unread !== "") this.#wake()
  })

  write(text: string): void {
    this.#unread += text
    this.#wake?.()
  }
}

/** The request that a labelled question was asked for. */
const requestIdOf = (frame: Frame | Refusal): string | undefined => {
  if (frame._tag === "Refusal" || !frame.text.includes(labelKey)) return undefined
  const { params } = objectOrEmpty(JSON.parse(frame.text))
  return (objectOrEmpty(objectOrEmpty(params)._meta)[labelKey] as Label | undefined)?.request
}

export const inMemory =
  (server: Server["Service"]): Transport =>
  ({ receive, end }) =>
    Effect.suspend(() => {
      const pipe = new Pipe()
      const collector = new Collector(server.core.limits.maxMessageBytes)
      const feed = (bytes: Uint8Array): void => {
        for (const frames of split([bytes], collector)) for (const frame of frames) receive(frame, requestIdOf(frame))
      }
      const input = Stream.fromEffectRepeat(pipe.read)
      const output = Sink.forEach((bytes: Uint8Array) => Effect.sync(() => feed(bytes)))
      return server.serve({ input, output }).pipe(
        Effect.provideService(RewriteAsk, labelled),
        Effect.provideService(IsTestClient, true),
        Effect.catchCause((cause) => Effect.sync(() => end(Cause.squash(cause)))),
        Effect.ensuring(Effect.sync(() => end())),
        Effect.forkScoped({ startImmediately: true }),
        Effect.as((message: unknown) => Effect.sync(() => pipe.write(`${JSON.stringify(message)}\n`)))
      )
    })
