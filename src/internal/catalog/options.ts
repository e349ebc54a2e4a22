/** The options that each kind of item takes. */
import type * as Prompt from "../../Prompt.ts"
import type * as Resource from "../../Resource.ts"
import type * as Tool from "../../Tool.ts"
import type { Types } from "../options.ts"

const common = {
  handler: "function",
  title: "string",
  description: "string",
  icons: "array",
  _meta: "object",
  visible: "Effect"
} as const

const readable = { ...common, name: "string", mimeType: "string", annotations: "object", cache: "object" } as const

export const optionTypes: {
  readonly Tool: Types<Tool.Tool["options"]>
  readonly Resource: Types<Resource.Resource["options"]>
  readonly ResourceTemplate: Types<Resource.Template["options"]>
  readonly Prompt: Types<Prompt.Prompt["options"]>
} = {
  Tool: {
    ...common,
    input: "other",
    output: "other",
    annotations: "object",
    strict: "boolean",
    timeout: "other",
    concurrency: "other",
    rateLimit: "object",
    scopes: "array"
  },
  Resource: { ...readable, size: "number", changes: "Stream" },
  ResourceTemplate: { ...readable, list: "other", complete: "object", changes: "function" },
  Prompt: { ...common, input: "other", complete: "object" }
}
