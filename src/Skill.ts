/** Serves skills, which are folders of instructions that a host loads when it needs them. */
import type { Item, Visible } from "./internal/server/catalog/item.ts"
import { sourceOf } from "./internal/features/skills/source.ts"
import type * as Limits from "./Limits.ts"

/** The options of `Skill.directory`, which apply to all the skills in the folder. */
export interface Options<R = never> {
  /**
   * Decides for each request whether the caller can see the skills. Hidden skills and their files are left out of
   * lists, and other requests treat them as unknown.
   */
  readonly visible?: Visible<R> | undefined
  /** Limits the size of one file that is read. To exceed the server's limit, use `Limits.raised`. */
  readonly limits?: Pick<Limits.Options, "maxOutputBytes"> | undefined
}

/**
 * Makes an item that serves a folder with a `SKILL.md`, or all such folders under `path`. The server fails to start if
 * a skill is malformed.
 *
 * @example
 * ```ts
 * import * as Cli from "sluice-mcp/Cli"
 * import * as Skill from "sluice-mcp/Skill"
 *
 * Cli.run({ name: "runbooks", items: [Skill.directory(new URL("./skills", import.meta.url))] })
 * ```
 */
export const directory = <R = never>(path: string | URL, options: Options<R> = {}): Item<R> => sourceOf(path, options)
