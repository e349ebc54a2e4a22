/** What a model is shown of one operation, and how its request is made. */
import type { Annotations } from "../../../Tool.ts"
import { cut, isObject, type JsonObject } from "../../base/json.ts"
import { isHeaderName } from "../../protocol/headers.ts"
import { bodiesOf } from "./body.ts"
import { onlyReads, type Operation } from "./operation.ts"
import { parametersOf } from "./parameters.ts"
import type { Located } from "./place.ts"
import type { Route } from "./routes.ts"
import type { Schemas } from "./schemas.ts"
import type { Destination } from "./servers.ts"
import type { Settings } from "./settings.ts"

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

/** Responses are not checked, so a fault in one is no reason to leave its operation out. */
const declaredIn = (operation: Located, field: "content" | "headers", statuses: RegExp): Array<string> => {
  const responses = operation.at("responses")
  const members = (isObject(responses.value) ? responses.children("object") : []).flatMap((status) => {
    try {
      return statuses.test(status.key) ? status.resolved().at(field).children("object") : []
    } catch {
      return []
    }
  })
  return [...new Set(members.map(({ key }) => key))]
}

export const definitionOf = (
  route: Route,
  destination: Destination,
  schemas: Schemas,
  settings: Settings
): Definition => {
  const { method, item } = route
  const place = route.operation.resolved().expect("object")
  if (method === "TRACE") throw place.fault("TRACE is not sent, since its response would show the request's headers")
  if (!/^(?!CONNECT$|TRACK$)[A-Z][A-Z-]*$/.test(method)) throw place.fault("its method cannot be sent")
  // Documents tell apart the operations of one path by a fragment, which is never sent.
  const path = route.path.replace(/#.*/s, "").replace(/^(?!\/)/, "/")
  const body = bodiesOf(place.at("requestBody"), method, schemas)
  const parameters = parametersOf(path, [...new Set([item, route.given]), place], {
    schemas,
    preset: destination.isForeign ? new Set() : settings.preset,
    query: new URL(destination.baseUrl).searchParams,
    hasBody: !!body
  })
  const all = [...parameters, ...(body ? [body] : [])].map(([, argument]) => argument)
  const required = all.filter((argument) => argument.required).map(({ name }) => name)
  const [summary, details] = ["summary", "description"].map((key) => (place.at(key).text ?? item.at(key).text)?.trim())
  const repeats = summary && details?.toLowerCase().startsWith(summary.toLowerCase())
  const paragraphs = [place.fields.deprecated === true && "Deprecated.", !repeats && summary, details].filter(Boolean)
  // Some hosts show a model no title, so the description has the summary, and the title goes if it would be all of that.
  const saysMore = details && (!repeats || details.length > summary.length + 1)
  return {
    operation: {
      method,
      ...destination,
      path,
      parameters: parameters.map(([parameter]) => parameter),
      bodies: body?.[0] ?? [],
      produces: declaredIn(place, "content", /^2/),
      responseHeaders: declaredIn(place, "headers", /^/).filter(isHeaderName)
    },
    title: saysMore && summary ? cut(summary, maxTitleLength) : undefined,
    description: cut(paragraphs.join("\n\n") || `${method} ${path}`, maxDescriptionLength),
    annotations: annotationsFor(method),
    input: {
      type: "object",
      properties: Object.fromEntries(all.map(({ name, schema }) => [name, schema])),
      ...(required.length > 0 && { required })
    }
  }
}
