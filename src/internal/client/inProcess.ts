/** The transport to a server of either official SDK in this process. It implements the SDK's `Transport`, and imports none of it. */
import * as Effect from "effect/Effect"
import { cut, type JsonObject, objectOrEmpty, oneLine, stringify } from "../base/json.ts"
import { messageOf } from "../base/mistake.ts"
import { makeAsyncStorage, toUtf8 } from "../base/platform.ts"
import type { AsyncStorage } from "../base/primitives.ts"
import type { Credentials } from "../dispatch/contract.ts"
import { Collector } from "../protocol/collector.ts"
import { Disconnected } from "./errors.ts"
import type { ServerTarget } from "./target.ts"
import type { Send, Transport } from "./transport.ts"

/** The server sets the handlers. */
interface SdkTransport {
  readonly sessionId: string
  readonly start: () => Promise<void>
  readonly send: (message: JsonObject, options?: { readonly relatedRequestId?: unknown }) => Promise<void>
  readonly close: () => Promise<void>
  onmessage?: (message: unknown, extra: JsonObject) => void
  onclose?: () => void
}

/** The SDK's `AuthInfo`. As any upstream, the server is not given the caller's token. */
const authInfoOf = ({ caller, scopes, claims }: Credentials): JsonObject => ({
  token: "",
  clientId: caller,
  scopes: [...scopes],
  extra: { ...claims }
})

const problemOf = (cause: unknown): Disconnected =>
  new Disconnected({ reason: oneLine(cut(messageOf(cause), 512)), cause })

/** Holds the request whose handler is running. It is made on first need, since before Node 24 it slows every promise. */
let handling: AsyncStorage<object> | undefined

/** The requests that are being handled. `elicitInput` names none, but it is called in the async context of one. */
class Requests {
  readonly #marks = new Map<unknown, { readonly id: unknown }>()

  deliver({ id, method, params }: JsonObject, deliver: () => void): void {
    if (method === "notifications/cancelled") this.end(objectOrEmpty(params).requestId)
    if (id === undefined || method === undefined || !(handling ??= makeAsyncStorage())) return deliver()
    const mark = { id }
    this.#marks.set(id, mark)
    handling.run(mark, deliver)
  }

  end(id: unknown): void {
    this.#marks.delete(id)
  }

  get current(): unknown {
    const mark = handling?.getStore()
    const { id } = objectOrEmpty(mark)
    return this.#marks.get(id) === mark ? id : undefined
  }
}

/** `isShared` says that it serves several callers. Messages pass as JSON, so they have the bounds of any upstream's, and neither end can change the other's objects. */
export const inProcess =
  (target: ServerTarget, maxFrameBytes: number, isShared: boolean): Transport<Disconnected> =>
  ({ receive, end }) =>
    Effect.gen(function* () {
      let isOpen = true
      const requests = isShared ? new Requests() : undefined
      const transport: SdkTransport = {
        sessionId: crypto.randomUUID(),
        start: async () => {},
        send: async (message, options) => {
          const { id, method } = message
          if (method === undefined) requests?.end(id)
          const related = method && (options?.relatedRequestId ?? (id === undefined ? undefined : requests?.current))
          const frame = new Collector(maxFrameBytes).finish(toUtf8(stringify(message)))
          receive(frame, related === undefined ? undefined : JSON.stringify(related))
        },
        close: async () => {
          if (!isOpen) return
          isOpen = false
          end(new Disconnected({ reason: "The server has closed" }))
          transport.onclose?.()
        }
      }
      yield* Effect.addFinalizer(() => Effect.ignore(Effect.tryPromise(transport.close)))
      const connect = async (): Promise<unknown> => {
        const server = await target.server()
        return isOpen && server.connect(transport as never)
      }
      yield* Effect.tryPromise({ try: connect, catch: problemOf })
      const send: Send = (message, behalf) => {
        const extra = behalf?.auth ? { authInfo: authInfoOf(behalf.auth) } : {}
        const deliver = (): void => transport.onmessage?.(JSON.parse(stringify(message)), extra)
        return Effect.try({ try: () => (requests ? requests.deliver(message, deliver) : deliver()), catch: problemOf })
      }
      return send
    })
