// Writes the JavaScript of `dist/`; its types come from `tsc`. Node takes over a millisecond to load a module, so the
// seventy that a stdio server needs are published as one.
import { readdirSync } from "node:fs"
import { build } from "rolldown"

const entries = readdirSync("src").filter((name) => name.endsWith(".ts"))

/** What `imports` in package.json chooses between. */
const conditional = [
  "internal/base/node.ts",
  "internal/base/web.ts",
  "internal/base/workerd.ts",
  "internal/base/undici.ts",
  "internal/base/fetch.ts",
  "internal/client/child/child.ts",
  "internal/features/admin/listen.ts",
  "internal/features/skills/nodeFiles.ts",
  "internal/features/login/open.ts",
  "internal/oauth/loopback.ts",
  "internal/store/folder.ts",
  "internal/transport/stdio/index.ts",
  "internal/transport/http/node/index.ts",
  "internal/base/absent.ts"
]

/** Loaded only by those who use them, or only on some runtimes. Each is the start of a path under `src/`. */
const apartPaths = [
  "(bin|index|Account|Admin|App|Auth|Cli|Gateway|Http|OpenApi|Redis|Skill|Testing|Toolkit)\\.ts",
  "internal/(oauth|transport|client|cli|features/(accounts|admin|login|gateway|openapi|roles|skills|testing|toolkit))/",
  "internal/features/(tasks|paging|search)/(?!extension|layer|settings|spec)",
  "internal/features/apps/(?!link)",
  "internal/base/(node|web|workerd|absent|outbound|undici|fetch)",
  "internal/server/audit/(?!extension)",
  "internal/store/(?!cluster)",
  "internal/schema/(raw|check|interpreter)"
]
const apart = new RegExp(`src/(${apartPaths.join("|")})`)

/** Node loads it by its URL, on another thread. */
const hooks = "internal/cli/watch/hooks.ts"

await build({
  input: Object.fromEntries(
    [...entries, ...conditional, hooks].map((name) => [name.slice(0, -".ts".length), `./src/${name}`])
  ),
  external: /^[^./]/,
  platform: "node",
  preserveEntrySignatures: "strict",
  output: {
    dir: "dist",
    cleanDir: true,
    chunkFileNames: "internal/[name].js",
    comments: { jsdoc: false },
    // One character beyond Latin-1 makes V8 hold a whole file at two bytes a character, a user's bundle included.
    minify: { compress: false, mangle: false, codegen: { removeWhitespace: false, asciiOnly: true } },
    minifyInternalExports: false,
    codeSplitting: {
      groups: [
        { name: "core", test: (id) => !apart.test(id.replaceAll("\\", "/")) },
        { name: "stdio", test: /internal[\\/]transport[\\/](?:stdio[\\/]\w+|unstarted)\.ts/ },
        { name: "program", test: /cli[\\/](?:flags|program|identity)\.ts/ }
      ]
    }
  }
})
