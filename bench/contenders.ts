import { fileURLToPath } from "node:url"
import type { Program } from "./driver/child.ts"

/** A server in the comparison. */
export interface Contender extends Program {
  /** Its name for `--servers`. */
  readonly id: string
  readonly label: string
  readonly role: "ours" | "official" | "peer" | "ceiling"
  /** Whether it speaks 2026-07-28. */
  readonly modern: boolean
}

/** A program by its path from the built `bench/`. */
export const built = (path: string) => fileURLToPath(new URL(path, import.meta.url))

export const ours: Contender = {
  id: "sluice",
  label: "sluice-mcp",
  role: "ours",
  modern: true,
  script: built("../examples/workbench.js")
}

export const contenders: ReadonlyArray<Contender> = [
  ours,
  { id: "sdk1", label: "Official SDK 1.x", role: "official", modern: false, script: built("servers/sdk1.js") },
  { id: "sdk2", label: "Official SDK 2.x", role: "official", modern: true, script: built("servers/sdk2.js") },
  { id: "effect", label: "Effect McpServer", role: "peer", modern: true, script: built("servers/effect.js") },
  { id: "bare", label: "Bare loop", role: "ceiling", modern: true, script: built("servers/bare.js") }
]

export const isPeer = ({ role }: Contender) => role === "official" || role === "peer"
