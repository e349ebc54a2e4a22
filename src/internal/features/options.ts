/** The options by which a server or a tool turns a feature on. The core knows none of them. */
import type { Types } from "../base/options.ts"
import type { Common, ToolPolicy, Visible } from "../server/catalog/item.ts"
import type { Paging } from "./paging/settings.ts"

/** The options of a server that turn a feature on. */
export interface ServerFeatures {
  /** Splits the long text results of every tool into pages, and adds the tool `read_more`, which returns them. */
  readonly paging?: Paging | undefined
  /** Lists only `search_tools` and `call_tool`, for a server with more tools than a model can read. */
  readonly toolSearch?: boolean | undefined
}

export const serverFeatureTypes: Types<ServerFeatures> = { paging: "boolean or object", toolSearch: "boolean" }

/** The options that turn a feature on for any tool, whoever has defined it. */
export interface ToolFeatures {
  /** Splits a long text result into pages, which the tool `read_more` returns. It replaces the server's `paging`. */
  readonly paging?: Paging | undefined
}

/** What may be set for a tool that something else has defined. */
export interface Policy<R = never> extends ToolPolicy, ToolFeatures, Pick<Common<R>, "limits" | "replay"> {
  /**
   * Decides for each request whether the caller can see the tool. A hidden tool is left out of lists, and calls treat
   * it as unknown.
   */
  readonly visible?: Visible<R> | undefined
}

export const policyTypes: Types<Policy> = {
  timeout: "other",
  concurrency: "other",
  rateLimit: "object",
  scopes: "array",
  paging: "boolean or object",
  limits: "object",
  replay: "boolean",
  visible: "Effect or function"
}
