/** The client's end of HTTP+SSE: one stream brings every message, and names the URL to post ours to. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { stringify } from "../../base/json.ts"
import type { HttpResponse } from "../../base/outbound.ts"
import { type ClientError, Disconnected, knowing } from "../errors.ts"
import type { UrlTarget } from "../target.ts"
import type { Send, Transport } from "../transport.ts"
import { isEventStream } from "./bodies.ts"
import { Remote, type RemoteOptions } from "./remote.ts"

export const sseTransport =
  (target: UrlTarget, options: RemoteOptions): Transport<ClientError> =>
  ({ receive, lease, retire, end }) =>
    Effect.gen(function* () {
      const remote = yield* Remote.make(target, options)
      const endpoint = Deferred.makeUnsafe<URL, ClientError>()

      const stream = async (signal: AbortSignal): Promise<never> => {
        const response = await remote.fetch({ method: "GET", headers: { accept: "text/event-stream" }, signal })
        if (!response.ok || !isEventStream(response)) throw (await remote.refused(response)).failure
        await remote.bodies.events(response, lease(), {}, ({ type, data }) => {
          if (type === "message") receive(data)
          else if (type === "endpoint" && data._tag === "Frame") {
            Deferred.doneUnsafe(endpoint, Effect.succeed(remote.resolve(data.text)))
          }
        })
        throw new Disconnected({ reason: `${remote.url.origin} has closed its event stream` })
      }
      yield* Effect.tryPromise({ try: stream, catch: remote.failure }).pipe(
        Effect.catch((error) => Effect.map(Deferred.fail(endpoint, error), () => end(error))),
        Effect.forkScoped
      )

      const url = yield* Deferred.await(endpoint)
      const headers = { "content-type": "application/json" }
      const send: Send = (message, behalf) => {
        const post = async (signal: AbortSignal): Promise<HttpResponse> => {
          const response = await remote.fetch({
            method: "POST",
            url,
            headers,
            behalf,
            body: stringify(message),
            signal
          })
          if (response.ok) return response
          const { failure, error } = await remote.refused(response)
          if (response.status !== 404) throw error ?? failure
          retire(failure)
          throw knowing(failure, { didNotRun: true })
        }
        // Some servers answer the POST of a request only when they have done its work.
        return message.id !== undefined && message.method !== undefined
          ? Effect.tryPromise({ try: async (signal) => (await post(signal)).discard(), catch: remote.failure })
          : remote.deliver(post)
      }
      return send
    })
