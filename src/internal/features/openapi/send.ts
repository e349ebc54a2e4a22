/** Serves one call of an operation: one request, which is never retried, and its response as a tool's return value. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { Call } from "../../../Call.ts"
import type { Content } from "../../../Content.ts"
import { ToolError } from "../../../Errors.ts"
import { objectOrEmpty } from "../../base/json.ts"
import { reject } from "../../dispatch/failure.ts"
import { sendingBytes } from "../../limits/body.ts"
import { memoryFull } from "../../limits/memory.ts"
import type { Pool } from "../../limits/pool.ts"
import type { Arguments, Operation } from "./operation.ts"
import { perform, requestOf } from "./request.ts"
import { configuredHeaders, type HeadersOption } from "./requestHeaders.ts"
import { resultOf } from "./response.ts"
import { secretsOf } from "./responseSecrets.ts"

export type { HeadersOption, HeaderValues } from "./requestHeaders.ts"

export interface SendOptions {
  readonly headers?: HeadersOption | undefined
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

const reasons: ReadonlyArray<readonly [code: RegExp, reason: string]> = [
  [/^(?:ECONNREFUSED|ConnectionRefused)$/, "The API refused the connection, so the request was not sent"],
  [/^(?:ENOTFOUND|EAI_AGAIN)$/, "The API's host name was not found, so the request was not sent"],
  [/UNREACH$|CONNECT_TIMEOUT$/, "The API could not be reached, so the request was not sent"],
  [/CERT|TLS|SSL|SIGNATURE/, "A secure connection to the API could not be made"],
  [/^Z_|^ERR__ERROR_|^HPE_/, `The API's response could not be decoded. ${mayHaveRun}`]
]

/** The runtime's error names the address, and may quote a header or the URL. Only its code is kept. */
const networkFailure = (thrown: unknown): ToolError => {
  if (thrown instanceof ToolError) return thrown
  const { code } = objectOrEmpty(objectOrEmpty(thrown).cause ?? thrown)
  const name = typeof code === "string" && /^\w{1,48}$/.test(code) ? code : ""
  const reason = reasons.find(([known]) => known.test(name))?.[1] ?? `The connection to the API failed. ${mayHaveRun}`
  return new ToolError({ message: name === "" ? reason : `${reason} (${name})` })
}

export const send = (
  operation: Operation,
  args: Arguments,
  { headers, keys, timeout = "30 seconds", maxBytes, memory }: SendOptions
): Effect.Effect<string | Content, unknown, Call> =>
  Effect.gen(function* () {
    const configured = yield* configuredHeaders(headers)
    const sent = operation.isForeign ? new Headers() : configured
    const secrets = secretsOf(configured, operation.baseUrl, keys)
    const request = yield* Effect.try({ try: () => requestOf(operation, args, sent), catch: (error) => error })
    const late = (): ToolError =>
      new ToolError({
        message: `The API did not finish its response in ${Duration.toMillis(timeout)} ms. ${mayHaveRun}`
      })
    const { caller } = yield* Call
    const exchange = async (signal: AbortSignal): Promise<string | Content | undefined> => {
      const lease = memory.take(caller, sendingBytes(request.payload?.data.size ?? 0))
      if (lease === undefined) return undefined
      try {
        return await resultOf(await perform(request, secrets, signal), maxBytes, lease, secrets.redact)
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
