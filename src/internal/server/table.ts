/** Every method that a server has without extensions. A row says all that there is to know about one. */
import * as Effect from "effect/Effect"
import type { Capability } from "./catalog/collection.ts"
import { emptyResult } from "../protocol/messages.ts"
import type { Method } from "./core.ts"
import { complete } from "./methods/completion.ts"
import { discover, initialize, setLevel } from "./methods/lifecycle.ts"
import { listen } from "./methods/listen.ts"
import { kindOfList, list, type ListKey } from "./methods/lists.ts"
import { getPrompt } from "./methods/prompts.ts"
import { largestFor, read, subscribe, unsubscribe } from "./methods/resources.ts"
import { callTool, routeToTool } from "./methods/tools.ts"

const listing = (name: string, capability: Capability, key: ListKey): Method => ({
  name,
  revisions: "all",
  capability,
  kind: (view) => kindOfList(view, key),
  handler: (core, context) => list(core, key, context)
})

export const methods: ReadonlyArray<Method> = [
  { name: "initialize", revisions: "handshake", kind: "instant", handler: initialize },
  { name: "server/discover", revisions: "all", kind: "instant", handler: discover },
  { name: "ping", revisions: "handshake", kind: "instant", handler: () => Effect.succeed(emptyResult) },
  { name: "logging/setLevel", revisions: "handshake", capability: "logging", kind: "instant", handler: setLevel },
  { name: "completion/complete", revisions: "all", capability: "completions", kind: "handler", handler: complete },
  { name: "subscriptions/listen", revisions: "stateless", kind: "listen", handler: listen },

  listing("tools/list", "tools", "tools"),
  {
    name: "tools/call",
    revisions: "all",
    capability: "tools",
    kind: "handler",
    asks: true,
    subject: "name",
    targets: "tools",
    withPolicy: routeToTool,
    handler: callTool
  },

  listing("prompts/list", "prompts", "prompts"),
  {
    name: "prompts/get",
    revisions: "all",
    capability: "prompts",
    kind: "handler",
    asks: true,
    subject: "name",
    targets: "prompts",
    handler: getPrompt
  },

  listing("resources/list", "resources", "resources"),
  listing("resources/templates/list", "resources", "resourceTemplates"),
  {
    name: "resources/read",
    revisions: "all",
    capability: "resources",
    kind: "handler",
    asks: true,
    subject: "uri",
    limitedBy: largestFor,
    handler: read
  },
  { name: "resources/subscribe", revisions: "handshake", kind: "handler", subject: "uri", handler: subscribe },
  { name: "resources/unsubscribe", revisions: "handshake", kind: "handler", subject: "uri", handler: unsubscribe }
]
