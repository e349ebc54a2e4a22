/** Routes `call_tool` as a call of the tool that it names, so that no part of that tool's policy has a second path. */
import { memoize } from "effect/Function"
import { isObject, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import type { Outlet, RequestContext, Route } from "../../dispatch/contract.ts"
import type { Request } from "../../protocol/messages.ts"
import { CarriedRequest } from "../../server/call/carried.ts"
import { isHostKey } from "../../schema/slips.ts"
import type { Hooks, ServerCore } from "../../server/core.ts"
import { callToolName, searchToolsName } from "./spec.ts"

/** An argument beside these two was meant for the tool, which must not run without it. */
const namesTool = (args: unknown): boolean =>
  isObject(args) &&
  typeof args.name === "string" &&
  Object.keys(args).every((key) => key === "name" || key === "arguments" || isHostKey(key, args))

const unwrap = (params: JsonObject): JsonObject => {
  const { name, arguments: args } = objectOrEmpty(params.arguments)
  return { ...params, name, arguments: args }
}

/** The job's context, with another request in the place of its own. */
const contextWith = (job: RequestContext, request: Request): RequestContext => {
  const { outlet } = job.sender
  // Progress is offered under its context, and a job takes back what was offered under itself when it answers.
  const keyed: Outlet = {
    send: (notice) => outlet.send(notice),
    offer: (notice, key) => outlet.offer(notice, key === context ? job : key),
    retract: (key) => outlet.retract(key === context ? job : key),
    reached: (stage) => outlet.reached?.(stage),
    answer: (answer) => outlet.answer(answer)
  }
  const context: RequestContext = {
    request,
    route: job.route,
    sender: { ...job.sender, outlet: keyed },
    closing: job.closing,
    queuedMillis: job.queuedMillis,
    get port() {
      return job.port
    },
    set port(port) {
      job.port = port
    },
    get isClosing() {
      return job.isClosing
    },
    get over() {
      return job.over
    },
    get interruption() {
      return job.interruption
    },
    get stoppedBy() {
      return job.stoppedBy
    },
    ask: (question) => job.ask(question),
    waitForUser: (done) => job.waitForUser(done),
    hold: (...args) => job.hold(...args),
    dropArguments: () => job.dropArguments(),
    suspend: (result) => job.suspend(result)
  }
  return context
}

export const routing = (core: ServerCore): NonNullable<Hooks["route"]> => {
  const { limits } = core.config
  // Dispatch tells routes apart by their identity, as a gateway does requests, so each is derived only once.
  const asCall = memoize((request: Request) => new CarriedRequest(request, "tools/call", unwrap, limits))
  const asList = memoize((request: Request) => new CarriedRequest(request, "tools/list", () => ({}), limits))
  const carrying = memoize((route: Route): Route => ({
    ...route,
    carried: asCall,
    run: (job) => route.run(contextWith(job, asCall(job.request))),
    ifForbidden: (sender) => {
      const forbidden = route.ifForbidden?.(sender)
      return forbidden && carrying(forbidden)
    }
  }))

  return (request, next) => {
    if (request.method !== "tools/call") return next(request)
    const { name, arguments: args } = request.params
    const isCarried = name === callToolName && namesTool(args)
    const route = isCarried ? carrying(next(asCall(request))) : next(request)
    // A search waits for the upstreams that a list would wait for, and is refused if a list would be.
    const list = route.target === searchToolsName ? next(asList(request)) : undefined
    if (list?.isOverloaded) return { ...list, method: route.method, target: route.target }
    return list?.gate === undefined ? route : { ...route, gate: list.gate }
  }
}
