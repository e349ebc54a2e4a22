/** Makes one record of each call, read and prompt request, wherever and however it ends. */
import type * as Effect from "effect/Effect"
import type { Overloaded, WireError } from "../../../Errors.ts"
import { type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { maskUrls } from "../../base/secrets.ts"
import type { Auditor, CallOutcome, EndedRequest, Sender } from "../../dispatch/contract.ts"
import {
  hasFailed,
  type Incoming,
  type Refusal,
  refusedTargets,
  type Reply,
  type Request
} from "../../protocol/messages.ts"
import type { Identity } from "../../protocol/peer.ts"
import { exactArguments } from "../arguments.ts"
import type { RequestPort } from "../call/request.ts"
import type { Catalog } from "../catalog/catalog.ts"
import { publishedInput } from "../catalog/entry.ts"
import { argumentsFor, type AuditRecord, type Heading, recordOf, storable } from "./record.ts"
import type { Writer } from "./writer.ts"

const maxNameLength = 512

/** The methods that have records, each with the parameter that names its item. */
const subjects: ReadonlyMap<unknown, string> = new Map([
  ["tools/call", "name"],
  ["prompts/get", "name"],
  ["resources/read", "uri"]
])

const denials: ReadonlySet<WireError["_tag"]> = new Set([
  "InsufficientScope",
  "RateLimited",
  "Unauthorized",
  "TokenRefused"
])

const outcomeOf = ({ port, stoppedBy }: EndedRequest, answer: Reply | Refusal | undefined): CallOutcome => {
  if (answer === undefined) return "cancelled"
  if (answer._tag === "Reply") return hasFailed(answer.result) ? (port?.verdict ?? "tool_error") : "ok"
  return stoppedBy === undefined ? (port?.verdict ?? (denials.has(answer.error._tag) ? "denied" : "failed")) : "failed"
}

const nameFor = (name: unknown): string =>
  typeof name === "string" ? storable(maskUrls(name.slice(0, 2 * maxNameLength)), maxNameLength) : ""

let lastClient: Identity | undefined

/** A client's name and version are short already, and mostly those of the call before. */
const clientFor = (client: Identity | undefined): Identity | undefined => {
  if (client === undefined) return undefined
  if (client.name === lastClient?.name && client.version === lastClient.version) return lastClient
  const { name, version } = client
  return (lastClient = Object.freeze({
    name: storable(name, maxNameLength),
    version: storable(version, maxNameLength)
  }))
}

const headingOf = (
  request: Request,
  params: JsonObject,
  known: Pick<Heading, "id" | "caller" | "upstream"> & { readonly name?: string },
  declared?: () => ReadonlyArray<string>
): Heading => ({
  id: known.id,
  caller: known.caller,
  client: clientFor(request.peer.client),
  method: request.method,
  name: nameFor(known.name ?? params[subjects.get(request.method)!]),
  upstream: known.upstream,
  arguments: argumentsFor(exactArguments(request, params.arguments), declared)
})

export class Trail implements Auditor {
  readonly #catalog: Catalog
  readonly #writer: Writer

  constructor(catalog: Catalog, writer: Writer) {
    this.#catalog = catalog
    this.#writer = writer
  }

  /** Undefined if the call may run at once. */
  admit(): Effect.Effect<void, Overloaded> | undefined {
    return this.#writer.admit()
  }

  /** Notes a call that is about to run, before its handler can change the arguments. */
  begin(port: RequestPort): RequestPort {
    const { request } = port.context
    port.heading = headingOf(request, request.params, port, () => this.#declaredFor(port))
    return port
  }

  #declaredFor({ method, context, name }: RequestPort): ReadonlyArray<string> {
    const view = this.#catalog.seenBy(context)
    const entry =
      method === "resources/read" ? undefined : view[method === "tools/call" ? "tools" : "prompts"].get(name)
    return entry === undefined ? [] : Object.keys(objectOrEmpty(publishedInput(entry).properties))
  }

  /** The caller takes on the duty to `record` the call, and its request then ends with no record. */
  takeOver(port: RequestPort): void {
    port.heading = null
  }

  record(heading: Heading, outcome: AuditRecord["outcome"], millis: number): void {
    this.#writer.write(recordOf(heading, outcome, millis))
  }

  ended(ended: EndedRequest, answer: Reply | Refusal | undefined, millis: number): void {
    const { route, sender } = ended
    const port = ended.port as RequestPort | undefined
    const heading = port?.heading
    if (heading === null || !subjects.has(ended.request.method)) return
    // A request that brings answers is part of an earlier call, unless no such call has ever been.
    if ((route.kind === "answer" || route.isAnswer) && !port?.isRefused) return
    // Under `replay`, the call goes on with the request that brings the answers.
    if (answer?._tag === "Reply" && answer.result.type === "input_required") return
    const outcome = outcomeOf(ended, answer)
    if (heading !== undefined) {
      const { upstream } = port!
      const record = recordOf(upstream === heading.upstream ? heading : { ...heading, upstream }, outcome, millis)
      return port!.isRefused ? this.#writer.writeRefusal(() => record) : this.#writer.write(record)
    }
    const request = route.carried?.(ended.request) ?? ended.request
    const known = { id: port?.id ?? crypto.randomUUID(), caller: sender.caller, upstream: route.upstream }
    this.#writer.writeRefusal(() => recordOf(headingOf(request, request.peek(), known), outcome, millis))
  }

  refused(message: Incoming, { caller }: Pick<Sender, "caller">): void {
    if (message._tag === "Batch") return message.members.forEach((member) => this.refused(member, { caller }))
    const target =
      message._tag === "Request"
        ? message
        : message._tag === "Refusal" && message.of === "request" && refusedTargets.get(message.error)
    if (!target || !subjects.has(target.method)) return
    const known = { id: crypto.randomUUID(), caller, upstream: undefined }
    const heading = (): Heading =>
      "frame" in target
        ? headingOf(target, target.peek(), known)
        : {
            ...known,
            client: undefined,
            method: target.method as string,
            name: nameFor(target.name),
            arguments: undefined
          }
    this.#writer.writeRefusal(() => recordOf(heading(), "failed", 0))
  }
}
