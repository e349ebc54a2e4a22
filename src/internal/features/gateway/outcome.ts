/** What a client is told of a request to an upstream that has failed. */
import { codes } from "../../../Errors.ts"
import { objectOrEmpty } from "../../base/json.ts"
import { type ClientError, didNotRun, statusOf } from "../../client/errors.ts"
import { isStateless, type Revision } from "../../protocol/revision.ts"
import { noRoomForResult } from "../../dispatch/output.ts"

export interface Failure {
  readonly code: number
  readonly message: string
  readonly data?: unknown
}

/** Why a connection ended may name a command or a host, so the client is not told. */
export const failureOf = (error: ClientError, method: string): Failure => {
  if (didNotRun(error)) {
    const what =
      error._tag === "RpcError"
        ? "refused the request's headers, so it did not run"
        : "is not available; the request was not sent"
    return { code: codes.Internal, message: `The upstream server ${what}` }
  }
  if (error._tag === "RpcError") return { code: error.code, message: error.message, data: error.data }
  if (error._tag === "BadReply" && error.hadNoRoom)
    return { code: codes.Internal, message: noRoomForResult(method).message }
  const status = statusOf(error)
  if (status !== undefined && status >= 400 && status < 500)
    return { code: codes.Internal, message: `The upstream server refused the request with HTTP ${status}` }
  const what =
    error._tag === "BadReply"
      ? `The upstream server's reply is unusable (${error.message})`
      : `The upstream server ${status === undefined ? "was lost" : `answered with HTTP ${status}`}`
  return { code: codes.Internal, message: `${what}. The request may have run, and was not repeated` }
}

/** In 2025-11-25, a request that is refused until the user has been to a URL. 2026-07-28 asks a question instead. */
export const needsVisit = -32042

/** The two eras have different codes for a resource that is not there. */
export const failureFor = (revision: Revision, method: string, failure: Failure): Failure => {
  if (failure.code === needsVisit && isStateless(revision)) return { code: codes.Internal, message: failure.message }
  if (method !== "resources/read") return failure
  if (isStateless(revision))
    return failure.code === codes.ResourceNotFound ? { ...failure, code: codes.InvalidParams } : failure
  const isMissing = failure.code === codes.InvalidParams && typeof objectOrEmpty(failure.data).uri === "string"
  return isMissing ? { ...failure, code: codes.ResourceNotFound } : failure
}
