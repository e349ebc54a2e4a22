/** Finds a request's row in the method table, and gives dispatch the route for it. */
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import { MethodNotFound, Overloaded } from "../../Errors.ts"
import type { Entry } from "./catalog/entry.ts"
import type { Methods, Route, Sender } from "../dispatch/contract.ts"
import { reject } from "../dispatch/failure.ts"
import type { Request } from "../protocol/messages.ts"
import { isIn, isStateless, type Revision } from "../protocol/revision.ts"
import type { Method, ServerCore } from "./core.ts"
import { namesHold } from "./invoke.ts"
import { runWithinLimits } from "./itemLimits.ts"

const notFound: Route = { method: "_OTHER", kind: "instant", run: () => Effect.fail(new MethodNotFound()) }

const isOffered = ({ catalog, logging }: ServerCore, { capability }: Method, revision: Revision): boolean => {
  if (capability === undefined) return true
  if (capability === "logging") return logging
  // Some older hosts take a missing list for a failed start, so they get an empty one.
  return (capability !== "completions" && !isStateless(revision)) || catalog.offers(capability)
}

const isAnswer = ({ asks }: Pick<Route, "asks">, request: Request): boolean => asks === true && namesHold(request)

const routeTo = (core: ServerCore, method: Method, kind: Route["kind"], entry: Entry | undefined): Route => {
  const { name, asks, subject, handler, withPolicy } = method
  const route: Route = {
    method: name,
    target: method.targets && entry?.key,
    upstream: method.targets && entry?.upstream,
    kind,
    asks,
    subject,
    narrow: entry?.narrow,
    maxOutputBytes: entry?.limits?.maxOutputBytes,
    run: (context) =>
      entry?.limits === undefined && context.request.excess === undefined
        ? handler(core, context)
        : runWithinLimits(core, method, entry, context)
  }
  return entry && withPolicy ? withPolicy(core, route, entry) : route
}

export const makeRouter = (getCore: () => ServerCore): ((request: Request, sender: Sender) => Route) => {
  /** By row, or by item: a collection is the target of one row. Dispatch and telemetry know a route by its identity, so each is made once. */
  const routes = new WeakMap<Method | Entry, Route>()
  return (request, sender) => {
    const core = getCore()
    const { revision } = request.peer
    const method = core.methods.get(request.method)
    if (method === undefined || !isIn(method.revisions, revision)) return notFound
    const mayWait = core.catalog.hooks.length > 0 && method.kind !== "listen"
    const gate = mayWait ? core.catalog.fromSources((hooks) => hooks.gateFor?.(request, sender)) : undefined
    if (gate instanceof Overloaded) {
      if (!isAnswer(method, request))
        return { ...routeTo(core, method, "instant", undefined), isOverloaded: true, run: () => reject(gate) }
    } else if (gate !== undefined) return { ...routeTo(core, method, "handler", undefined), gate }
    const entry = method.targets
      ? core.catalog.seenBy({ request, sender })[method.targets].get(request.params.name as string)
      : method.limitedBy?.(core, request, sender)
    if (entry === undefined && !isOffered(core, method, revision)) return notFound
    const kind = typeof method.kind === "string" ? method.kind : method.kind(core.catalog.seenBy({ request, sender }))
    const known = routes.get(entry ?? method)
    if (known?.kind === kind) return known
    const route = routeTo(core, method, kind, entry)
    routes.set(entry ?? method, route)
    return route
  }
}

/** An answer passes no gate: the call that it is for has to, and might otherwise wait behind its own answer. */
export const routingAnswers = (route: Methods["route"]): Methods["route"] => {
  const asAnswer = memoize((usual: Route): Route => ({ ...usual, kind: "answer" }))
  return (request, sender) => {
    const usual = route(request, sender)
    return isAnswer(usual, request) ? asAnswer(usual) : usual
  }
}
