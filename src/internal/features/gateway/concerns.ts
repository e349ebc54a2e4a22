/** Which requests have to wait for an upstream's lists. One for an item that is known already does not. */
import { objectOrEmpty } from "../../base/json.ts"
import type { View } from "../../server/catalog/collection.ts"
import type { Request } from "../../protocol/messages.ts"
import { getSkill, listSkills, readDirectory } from "../skills/spec.ts"

/** A name that is too long is cut, which may take the end of a long prefix. */
export const keptOf = (prefix: string): string => prefix.slice(0, 48)

export const isGreeting = ({ method }: Request): boolean => method === "initialize" || method === "server/discover"

/** The tool that stands for an upstream's own until its caller has connected an account. */
export const connectorName = (account: string): string => `connect_${account}`

/** The name that a request calls, if that may be such a tool. */
export const connectorIn = (request: Request): string | undefined => {
  const name = request.method === "tools/call" ? request.params.name : undefined
  return typeof name === "string" && name.startsWith(connectorName("")) ? name : undefined
}

/** How the names begin that, like this request's, have a mount run its function if they are not known. */
export const reachOf = (prefix: string, request: Request): string =>
  connectorIn(request) === undefined ? keptOf(prefix) : connectorName("")

export const needsLists = (known: View, prefix: string, request: Request): boolean => {
  const { tools, prompts, resources, templates } = known
  const isNewName = (entries: View["tools" | "prompts"], name: unknown): boolean =>
    typeof name === "string" && name.startsWith(keptOf(prefix)) && entries.get(name) === undefined
  const isNewUri = (uri: unknown): boolean =>
    typeof uri === "string" &&
    resources.get(uri) === undefined &&
    templates.get(uri) === undefined &&
    ![...templates.values()].some(({ lastResort, match }) => !lastResort && match(uri))
  switch (request.method) {
    case "tools/list":
    case "prompts/list":
    case "resources/list":
    case "resources/templates/list":
    case listSkills:
    case readDirectory:
      return true
    case "tools/call":
      return isNewName(tools, request.params.name)
    case "prompts/get":
      return isNewName(prompts, request.params.name)
    case "resources/read":
    case "resources/subscribe":
    case getSkill:
      return isNewUri(request.params.uri)
    case "completion/complete": {
      const { name, uri } = objectOrEmpty(request.params.ref)
      return isNewName(prompts, name) || isNewUri(uri)
    }
    case "subscriptions/listen":
      return [objectOrEmpty(request.params.notifications).resourceSubscriptions].flat().some(isNewUri)
    default:
      return false
  }
}
