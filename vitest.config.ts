import { defineConfig } from "vitest/config"

const source = (path: string): string => new URL(`src/internal/${path}`, import.meta.url).pathname

const alias = {
  "#primitives": source("base/node.ts"),
  "#node-child": source("client/child/child.ts"),
  "#node-files": source("features/skills/nodeFiles.ts"),
  "#node-stdio": source("transport/stdio/index.ts"),
  "#node-http": source("transport/http/node/index.ts")
}

const project = (name: string, options: object) => ({
  resolve: { alias },
  test: { name, setupFiles: ["test/support/setup.ts"], testTimeout: 60_000, hookTimeout: 60_000, ...options }
})

/** The files that start many processes, need another program, or wait in real time. */
const system = "test/**/*.system.test.ts"

export default defineConfig({
  test: {
    projects: [
      project("quick", { include: ["test/**/*.test.ts"], exclude: [system] }),
      project("system", { include: [system] })
    ],
    maxWorkers: 2
  }
})
