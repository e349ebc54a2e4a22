/** Serves one call of an operation: one request, and its response as a tool's return value. Only a refused token is retried. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { Call } from "../../../Call.ts"
import { ToolError } from "../../../Errors.ts"
import type { Blocks } from "../../../Tool.ts"
import { codeOf, NotSent } from "../../base/outbound.ts"
import { reject } from "../../dispatch/failure.ts"
import { sendingBytes } from "../../limits/body.ts"
import { memoryFull } from "../../limits/memory.ts"
import type { Pool } from "../../limits/pool.ts"
import { withTokens } from "../../server/call/accounts.ts"
import { headersFor, type PerCall } from "../../server/call/perCall.ts"
import { onwardTrace } from "../../server/traceContext.ts"
import { ApiError } from "../../server/upstreams.ts"
import type { Arguments, Operation } from "./operation.ts"
import { perform, requestOf } from "./request.ts"
import { resultOf } from "./response.ts"
import { secretsOf } from "./responseSecrets.ts"

export interface SendOptions {
  readonly headers?: PerCall | undefined
  /** Keys in the base URL, besides those that its query shows. */
  readonly keys: ReadonlyArray<string>
  /** For the request, its redirects and the whole response. 30 seconds by default. */
  readonly timeout?: Duration.Input | undefined
  /** The most that is read of a response, after decompression. */
  readonly maxBytes: number
  /** Where the request and its response are charged. */
  readonly memory: Pool
}

const mayHaveRun = "It may have acted on the request"

const reasonsNotSent: ReadonlyArray<readonly [code: RegExp, reason: string]> = [
  [/^(?:ECONNREFUSED|ConnectionRefused)$/, "The API refused the connection"],
  [/^(?:ENOTFOUND|EAI_AGAIN)$/, "The API's host name was not found"],
  [/CERT|TLS|SSL|SIGNATURE/, "A secure connection to the API could not be made"],
  [/^GET_WITH_BODY/, "This runtime cannot send a body with GET"],
  [/^/, "The API could not be reached"]
]

const networkFailure = (thrown: unknown): ToolError => {
  if (thrown instanceof ToolError) return thrown
  const code = codeOf(thrown) ?? ""
  const suffix = code === "" ? "" : ` (${code})`
  if (thrown instanceof NotSent)
    return new ApiError(
      reasonsNotSent.find(([known]) => known.test(code))![1],
      `, so the request was not sent${suffix}`
    )
  const reason = /^Z_|^ERR__ERROR_|^HPE_/.test(code)
    ? "The API's response could not be decoded"
    : "The connection to the API failed"
  return new ApiError(reason, `. ${mayHaveRun}${suffix}`)
}

const sendWith = (
  operation: Operation,
  args: Arguments,
  { keys, timeout = "30 seconds", maxBytes, memory }: SendOptions,
  configured: Headers,
  onRejected: (challenge: string) => void
): Effect.Effect<Blocks, unknown, Call> =>
  Effect.gen(function* () {
    const sent = operation.isForeign ? new Headers() : configured
    const secrets = secretsOf(configured, operation.baseUrl, keys)
    const request = yield* Effect.try({ try: () => requestOf(operation, args, sent), catch: (error) => error })
    const late = (): ToolError =>
      new ApiError(`The API did not finish its response in ${Duration.toMillis(timeout)} ms`, `. ${mayHaveRun}`)
    const { caller, _meta } = yield* Call
    const trace = operation.isForeign || request.headers.has("traceparent") ? undefined : onwardTrace(_meta)
    for (const [name, value] of Object.entries(trace ?? {})) request.headers.set(name, value)
    const exchange = async (signal: AbortSignal): Promise<Blocks | undefined> => {
      const lease = memory.take(caller, sendingBytes(request.payload?.bytes.length ?? 0))
      if (lease === undefined) return undefined
      try {
        const response = await perform(request, secrets, signal, operation.isForeign ? undefined : onRejected)
        return await resultOf(response, operation.responseHeaders, maxBytes, lease, secrets.redact)
      } finally {
        lease.release()
      }
    }
    const result = yield* Effect.tryPromise({
      try: exchange,
      catch: networkFailure
    }).pipe(Effect.timeoutOrElse({ duration: timeout, orElse: () => Effect.fail(late()) }))
    return result ?? (yield* reject(memoryFull()))
  })

export const send = (
  operation: Operation,
  args: Arguments,
  options: SendOptions
): Effect.Effect<Blocks, unknown, Call> =>
  withTokens(
    headersFor(options.headers),
    (configured, onRejected) =>
      sendWith(operation, args, options, configured, onRejected) as Effect.Effect<Blocks, unknown>
  )
