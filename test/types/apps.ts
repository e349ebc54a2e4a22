import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as App from "sluice-mcp/App"
import * as Resource from "sluice-mcp/Resource"
import * as Tool from "sluice-mcp/Tool"

class Files extends Context.Service<Files, { readonly html: string }>()("Files") {}

const plain = App.make("ui://a", { name: "a", html: async () => "" })
const needy = App.make("ui://b", { name: "b", html: Effect.map(Files, ({ html }) => html) })
const execute = () => ""

const linked = Tool.make("a", { app: plain, execute })
const needsFiles = Tool.make("b", { app: { page: needy, visibility: ["app"] }, execute })
export const met: [Tool.Tool, Tool.Tool<Files>] = [linked, needsFiles]
// @ts-expect-error A tool needs the services of its page.
export const unmet: Tool.Tool = needsFiles
// @ts-expect-error A resource is not a page.
Tool.make("c", { app: Resource.make("ui://c", { name: "c", execute }), execute })
