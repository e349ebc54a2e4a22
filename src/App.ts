/** Defines apps, which are HTML pages that a host shows with a tool's result. */
import type { Page } from "./internal/features/apps/link.ts"
import type { Csp, Options, Permissions } from "./internal/features/apps/options.ts"
import { pageOf } from "./internal/features/apps/page.ts"

export type { Csp, Options, Permissions }

/** A page whose effects need the services `R`. */
export interface App<out R = never> extends Page<R> {}

/**
 * Defines a page at a `ui://` URI. Give it to one or more tools as their `app` option, which also registers it.
 *
 * @example
 * ```ts
 * import { Tool } from "sluice-mcp"
 * import * as App from "sluice-mcp/App"
 *
 * const page = App.make("ui://clock/face", { name: "Clock", html: "<!doctype html><h1>Clock</h1>" })
 * const clock = Tool.make("clock", { app: page, execute: () => new Date().toISOString() })
 * ```
 */
export const make = <R = never, RV = never>(uri: string, options: Options<R, RV>): App<R | RV> =>
  pageOf(uri, options) as App<R | RV>
