import { defineConfig } from "vitest/config"

const source = (path: string): string => new URL(`src/internal/${path}`, import.meta.url).pathname

const alias = {
  "#primitives": source("base/node.ts"),
  "#outbound": source("base/undici.ts"),
  "#node-admin": source("features/admin/listen.ts"),
  "#node-child": source("client/child/child.ts"),
  "#node-files": source("features/skills/nodeFiles.ts"),
  "#node-login": source("features/login/open.ts"),
  "#node-loopback": source("oauth/loopback.ts"),
  "#node-state": source("store/folder.ts"),
  "#node-stdio": source("transport/stdio/index.ts"),
  "#node-http": source("transport/http/node/index.ts")
}

const project = (name: string, options: object) => ({
  resolve: { alias },
  test: { name, setupFiles: ["test/support/setup.ts"], testTimeout: 60_000, hookTimeout: 60_000, ...options }
})

/** The files that start many processes, need another program, or wait in real time. */
const system = "test/**/*.system.test.ts"

/** The files that replace a module with `vi.mock`, and so cannot share theirs. */
const mocking = ["test/internal/base/workerd.test.ts", "test/internal/transport/http/web.test.ts"]

export default defineConfig({
  test: {
    projects: [
      // To load Effect and the source anew for each file would take longer than most files do.
      project("quick", { include: ["test/**/*.test.ts"], exclude: [system, ...mocking], isolate: false }),
      project("quick, with mocks", { include: mocking }),
      project("system", { include: [system] })
    ],
    maxWorkers: 2
  }
})
