/** Small OpenAPI documents, and what a server makes of them. */
import * as OpenApi from "../../src/OpenApi.ts"
import { serve, setupError } from "./tools.ts"

export const documentOf = (paths, more = {}) => ({
  openapi: "3.0.3",
  servers: [{ url: "http://127.0.0.1:1" }],
  paths,
  ...more
})

export const ref = (name) => ({ $ref: `#/components/schemas/${name}` })

/** One operation, `post`, whose body has this schema. */
export const posting = (schema, schemas = {}) =>
  documentOf(
    { "/": { post: { requestBody: { content: { "application/json": { schema } } } } } },
    { components: { schemas } }
  )

export const serveApi = (document, options = {}) => serve({ items: [OpenApi.tools(document, options)] })

export const refusalOf = async (document, options = {}) =>
  (await setupError({ items: [OpenApi.tools(document, options)] })).message
