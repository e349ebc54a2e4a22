import { build, type Plugin } from "esbuild"
import { fileURLToPath } from "node:url"
import type { Program } from "./driver/child.ts"

/** A server as a split bundle, made as `docs/running.md` says. */
export const bundle = async (name: string, script: string, plugins: Array<Plugin> = []): Promise<Program> => {
  const outdir = fileURLToPath(new URL(`bundles/${name}/`, import.meta.url))
  await build({
    entryPoints: { server: script },
    outdir,
    outExtension: { ".js": ".mjs" },
    splitting: true,
    plugins,
    bundle: true,
    minify: true,
    platform: "node",
    format: "esm",
    // CommonJS dependencies call `require` for Node's own modules.
    banner: {
      js: `import { createRequire as requireAt } from "node:module"; const require = requireAt(import.meta.url);`
    },
    logLevel: "silent"
  })
  return { script: `${outdir}server.mjs` }
}
