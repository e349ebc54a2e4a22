import { build, type Plugin } from "esbuild"
import { fileURLToPath } from "node:url"
import type { Program } from "./driver/child.ts"

/** A server as one file, made as `docs/running.md` says. */
export const bundle = async (name: string, script: string, plugins: Array<Plugin> = []): Promise<Program> => {
  const outfile = fileURLToPath(new URL(`bundles/${name}.mjs`, import.meta.url))
  await build({
    entryPoints: [script],
    outfile,
    plugins,
    bundle: true,
    minify: true,
    platform: "node",
    format: "esm",
    // CommonJS dependencies call `require` for Node's own modules.
    banner: { js: `import { createRequire } from "node:module"; const require = createRequire(import.meta.url);` },
    logLevel: "silent"
  })
  return { script: outfile }
}
