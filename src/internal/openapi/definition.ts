/** What a model is shown of one operation, and how its request is made. */
import type { Annotations } from "../../Tool.ts"
import { cut, isObject, type JsonObject, quote } from "../base/json.ts"
import { bodyOf } from "./body.ts"
import { onlyReads, type Operation } from "./operation.ts"
import { parametersOf } from "./parameters.ts"
import type { Located } from "./place.ts"
import type { Route } from "./routes.ts"
import type { Schemas } from "./schemas.ts"
import { isBaseUrl, type Settings } from "./settings.ts"

export interface Definition {
  readonly operation: Operation
  readonly title: string | undefined
  readonly description: string
  readonly annotations: Annotations
  /** Its references still point into the document. */
  readonly input: JsonObject
}

const maxTitleLength = 256
const maxDescriptionLength = 4096

/** A POST may do anything, so it keeps the protocol's cautious default. */
const annotationsFor = (method: string): Annotations =>
  onlyReads(method)
    ? { readOnlyHint: true }
    : { readOnlyHint: false, destructiveHint: true, idempotentHint: method === "PUT" || method === "DELETE" }

/** The first server of the nearest list. Of Swagger's schemes, each of which has become a server, HTTPS is preferred. */
const serverOf = (owners: ReadonlyArray<Located>, documentUrl: string | undefined): string => {
  const servers = owners.map((owner) => owner.at("servers").children("array")).find((list) => list.length > 0) ?? []
  const secure = servers[0]?.at("url").text?.replace(/^http:/, "https:")
  const server = servers.find((each) => each.fields.url === secure) ?? servers[0]
  const url = (server?.at("url").text ?? "/").replace(/\{([^{}]+)\}/g, (whole, name: string) => {
    const value = server?.at("variables").at(name).fields.default
    return typeof value === "string" || typeof value === "number" ? String(value) : whole
  })
  const base = documentUrl ?? (url.startsWith("//") ? `https:${url}` : undefined)
  const absolute = !url.includes("{") && URL.canParse(url, base) ? new URL(url, base).href : ""
  if (isBaseUrl(absolute)) return absolute
  const problem = server ? `${quote(url)} is not a whole http or https URL` : "names no server"
  throw (server ?? owners.at(-1)!).fault(`${problem}; give baseUrl, or --base-url to the command`)
}

/** Responses are not checked, so a fault in one is no reason to leave its operation out. */
const producedBy = (operation: Located): Array<string> => {
  const responses = operation.at("responses")
  const types = (isObject(responses.value) ? responses.children("object") : []).flatMap((status) => {
    try {
      return status.key.startsWith("2") ? status.resolved().at("content").children("object") : []
    } catch {
      return []
    }
  })
  return [...new Set(types.map(({ key }) => key))].filter((type) => /^[ -~]+$/.test(type))
}

export const definitionOf = (route: Route, root: Located, schemas: Schemas, settings: Settings): Definition => {
  const { method, item } = route
  const place = route.operation.resolved().expect("object")
  if (method === "TRACE") throw place.fault("TRACE is not sent, since its response would show the request's headers")
  // Documents tell apart the operations of one path by a fragment, which is never sent.
  const path = route.path.replace(/#.*/s, "").replace(/^(?!\/)/, "/")
  const baseUrl = settings.baseUrl ?? serverOf([place, item, root], settings.documentUrl)
  // `fetch` cannot send a body with these.
  const body = method === "GET" || method === "HEAD" ? undefined : bodyOf(place.at("requestBody"), schemas)
  const parameters = parametersOf(path, [...new Set([item, route.given]), place], {
    schemas,
    preset: settings.preset,
    hasBody: !!body
  })
  const all = [...parameters, ...(body ? [body] : [])].map(([, argument]) => argument)
  const required = all.filter((argument) => argument.required).map(({ name }) => name)
  const [summary, details] = ["summary", "description"].map((key) => (place.at(key).text ?? item.at(key).text)?.trim())
  const paragraphs = new Set([place.fields.deprecated === true && "Deprecated.", summary, details].filter(Boolean))
  return {
    operation: {
      method,
      baseUrl: baseUrl.replace(/\/$/, ""),
      path,
      parameters: parameters.map(([parameter]) => parameter),
      body: body?.[0],
      produces: producedBy(place)
    },
    title: summary && cut(summary, maxTitleLength),
    description: cut([...paragraphs].join("\n\n") || `${method} ${path}`, maxDescriptionLength),
    annotations: annotationsFor(method),
    input: {
      type: "object",
      properties: Object.fromEntries(all.map(({ name, schema }) => [name, schema])),
      ...(required.length > 0 && { required })
    }
  }
}
