/** Which methods each era of the protocol has, and what runs for them. */
import * as Effect from "effect/Effect"
import { MethodNotFound } from "../../Errors.ts"
import type { Entry } from "../catalog/entry.ts"
import type { ListName } from "../catalog/shelf.ts"
import type { Route } from "../dispatch/contract.ts"
import { emptyResult, type Request } from "../protocol/messages.ts"
import { isStateless } from "../protocol/revision.ts"
import { complete } from "./completion.ts"
import type { Env } from "./env.ts"
import { discover, initialize, setLevel } from "./lifecycle.ts"
import { listen } from "./listen.ts"
import { isDynamic, list, type ListKey } from "./lists.ts"
import { getRoute } from "./prompts.ts"
import { read, subscribe, unsubscribe } from "./resources.ts"
import { callRoute } from "./tools.ts"

type Choose = (request: Request) => Route

const notFound: Route = { method: "_OTHER", kind: "instant", run: () => Effect.fail(new MethodNotFound()) }

/** One route for each entry of a shelf, and one for all unknown names. */
const byName = <E extends Entry>(shelf: ReadonlyMap<string, E>, make: (entry: E | undefined) => Route): Choose => {
  const routes = new WeakMap<E, Route>()
  const unknown = make(undefined)
  return ({ params }) => {
    const entry = shelf.get(params.name as string)
    if (entry === undefined) return unknown
    return routes.get(entry) ?? routes.set(entry, make(entry)).get(entry)!
  }
}

export const makeRouter = (env: Env): Choose => {
  const { catalog, config } = env
  const always = (method: string, kind: Route["kind"], run: Route["run"]): [string, Choose] => {
    const route = { method, kind, run }
    return [method, () => route]
  }
  const listing = (method: string, key: ListKey): [string, Choose] => {
    const fixed: Route = { method, kind: "instant", run: (task) => list(env, key, task) }
    const dynamic: Route = { ...fixed, kind: "handler" }
    return [method, () => (isDynamic(env, key) ? dynamic : fixed)]
  }
  const when = (offered: () => boolean, [method, choose]: [string, Choose]): [string, Choose] => [
    method,
    (request) => (offered() ? choose(request) : notFound)
  ]

  const features: Record<ListName, ReadonlyArray<[string, Choose]>> = {
    tools: [
      listing("tools/list", "tools"),
      ["tools/call", byName(catalog.shelves.tools, (tool) => callRoute(env, tool))]
    ],
    resources: [
      listing("resources/list", "resources"),
      listing("resources/templates/list", "resourceTemplates"),
      always("resources/read", "handler", (task) => read(env, task))
    ],
    prompts: [
      listing("prompts/list", "prompts"),
      ["prompts/get", byName(catalog.shelves.prompts, (prompt) => getRoute(env, prompt))]
    ]
  }
  const shared = [
    always("server/discover", "instant", () => Effect.succeed(discover(env))),
    when(
      () => catalog.completes,
      always("completion/complete", "handler", (task) => complete(env, task))
    )
  ]

  // Some older hosts take a missing list for a failed start, so they get an empty one.
  const handshake = new Map([
    ...shared,
    ...Object.values(features).flat(),
    always("initialize", "instant", (task) => Effect.succeed(initialize(env, task))),
    always("ping", "instant", () => Effect.succeed(emptyResult)),
    when(() => config.logging, always("logging/setLevel", "instant", setLevel)),
    always("resources/subscribe", "handler", (task) => subscribe(env, task)),
    always("resources/unsubscribe", "handler", unsubscribe)
  ])
  const stateless = new Map([
    ...shared,
    ...(["tools", "resources", "prompts"] as const).flatMap((name) =>
      features[name].map((method) => when(() => catalog.offers(name), method))
    ),
    always("subscriptions/listen", "listen", (task) => listen(env, task))
  ])

  return (request) =>
    (isStateless(request.peer.revision) ? stateless : handshake).get(request.method)?.(request) ?? notFound
}
