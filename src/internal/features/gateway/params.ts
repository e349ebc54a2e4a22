/** A client's request, as its upstream gets it. */
import { capabilitiesFor } from "../../client/negotiate.ts"
import { type JsonObject, objectOrEmpty } from "../../base/json.ts"
import type { RequestPort } from "../../server/call/request.ts"
import { onwardTrace } from "../../server/traceContext.ts"
import { isStateless, metaKeys, type Revision } from "../../protocol/revision.ts"
import { exactly } from "../../protocol/source.ts"
import { relayed } from "./extensions.ts"
import { extensionId as tasks } from "../tasks/spec.ts"

/** All that the client has declared, but for tasks: the id of an upstream's task would mean nothing here. */
const capabilitiesOf = (port: RequestPort): JsonObject => {
  const { peer } = port.context.request
  const declared = isStateless(port.revision)
    ? objectOrEmpty(port._meta[metaKeys.capabilities])
    : { ...capabilitiesFor(port.can), extensions: peer.forgotten ? relayed : peer.extensions && port.extensions }
  const { extensions } = declared
  return extensions === undefined
    ? declared
    : { ...declared, extensions: { ...objectOrEmpty(extensions), [tasks]: undefined } }
}

/** What the mount passes on. */
interface Relayed {
  readonly logging: boolean
  readonly roots: boolean
}

/** The client's `_meta`, with our own version, capabilities, span and log level for the upstream, and without its progress token. */
const metaFor = (upstream: Revision, port: RequestPort, { logging, roots }: Relayed): JsonObject | undefined => {
  const {
    progressToken: _token,
    [metaKeys.version]: _version,
    [metaKeys.capabilities]: _capabilities,
    [metaKeys.client]: client = port.client,
    [metaKeys.logLevel]: level,
    ...rest
  } = port._meta
  const trace = onwardTrace(rest)
  const others = trace === undefined ? rest : { ...rest, tracestate: undefined, ...trace }
  if (!isStateless(upstream)) return Object.keys(others).length === 0 ? undefined : others
  const least = isStateless(port.revision) ? level : (port.context.sender.session?.logLevel ?? "info")
  return {
    ...others,
    ...(client !== undefined && { [metaKeys.client]: client }),
    [metaKeys.capabilities]: roots ? capabilitiesOf(port) : { ...capabilitiesOf(port), roots: undefined },
    [metaKeys.logLevel]: logging ? least : undefined
  }
}

/** `names` has the members that name the item, as the upstream knows it. */
export const paramsFor = (upstream: Revision, port: RequestPort, names: JsonObject, relayed: Relayed): JsonObject => {
  const { request } = port.context
  const sent = objectOrEmpty(objectOrEmpty(exactly(request.frame.text)).params ?? request.params)
  const { requestState: _state, inputResponses: _responses, task: _task, ...params } = sent
  return { ...params, ...names, _meta: metaFor(upstream, port, relayed) }
}
