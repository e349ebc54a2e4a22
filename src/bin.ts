#!/usr/bin/env node
/** The `sluice-mcp` command. */
import { existsSync } from "node:fs"
import { pathToFileURL } from "node:url"
import * as Layer from "effect/Layer"
import { demo, tryIt } from "./internal/demo.ts"
import { fail, type Flags, optionsHelp, print, readFlags } from "./internal/flags.ts"
import { isObject, type JsonObject } from "./internal/json.ts"
import { serve } from "./internal/program.ts"
import { claimStdout } from "./internal/stdio.ts"

const program = "sluice-mcp"
const help = `Usage: ${program} [options] [module]

Serves the server options that the module exports by default, with the layer that it exports as \`services\`, if any.
With no module, serves a demo tool.

${optionsHelp}`

const serveModule = async (path: string, flags: Flags): Promise<void> => {
  if (!existsSync(path)) throw new Error("there is no such file")
  // What the module prints as it loads must stay off the protocol's stream too.
  const stdout = claimStdout()
  const { default: options, services } = (await import(pathToFileURL(path).href)) as JsonObject
  stdout.release()
  if (!isObject(options) || Layer.isLayer(options) || !("items" in options || "name" in options) || "_tag" in options) {
    throw new Error("its default export must be server options, such as { name, items }")
  }
  if (services !== undefined && !Layer.isLayer(services)) throw new Error("its `services` export must be a Layer")
  serve(options, services as Layer.Layer<never, unknown> | undefined, flags)
}

const flags = readFlags(program, 1)
const [path] = flags?.paths ?? []
if (flags?.help) print(help)
else if (flags && path === undefined) serve(demo, undefined, flags, tryIt)
else if (flags && path !== undefined) {
  await serveModule(path, flags).catch((error: unknown) =>
    fail(program, `cannot serve ${path}: ${error instanceof Error ? error.message : String(error)}`, 1)
  )
}
