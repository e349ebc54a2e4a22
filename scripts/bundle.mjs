// Writes the JavaScript of `dist/`; its types come from `tsc`. Node takes over a millisecond to load a module, so the
// seventy that a stdio server needs are published as one.
import { readdirSync } from "node:fs"
import { build } from "rolldown"

const entries = readdirSync("src").filter((name) => name.endsWith(".ts"))

/** Loaded only by those who use them. */
const apart =
  /src[\\/](?:(?:bin|index|Auth|Http|Redis|Testing|Toolkit)\.ts|internal[\\/](?:http|redis|testing|toolkit|demo|rateLimit|schema[\\/](?:raw|effort)))/

await build({
  input: Object.fromEntries(entries.map((name) => [name.slice(0, -".ts".length), `./src/${name}`])),
  external: /^[^./]/,
  platform: "node",
  preserveEntrySignatures: "strict",
  output: {
    dir: "dist",
    cleanDir: true,
    chunkFileNames: "internal/[name].js",
    comments: { jsdoc: false },
    minifyInternalExports: false,
    codeSplitting: { groups: [{ name: "core", test: (id) => !apart.test(id) }] }
  }
})
