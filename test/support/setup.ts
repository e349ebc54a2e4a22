/** What vitest runs before each file of tests. */
import { subscribe, unsubscribe } from "node:diagnostics_channel"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { afterEach, beforeAll, beforeEach } from "vitest"
import { clock, resetClock } from "./clock.ts"

const accepted = []
beforeAll(() => {
  const note = ({ socket }) => accepted.push(socket)
  subscribe("net.server.socket", note)
  return () => unsubscribe("net.server.socket", note)
})

// No test reads or writes the user's own logins, or opens the user's browser. Programs that tests start inherit these.
beforeAll(() => {
  const folder = mkdtempSync(join(tmpdir(), "sluice-state-"))
  Object.assign(process.env, { SLUICE_MCP_STATE_DIR: folder, BROWSER: "true" })
  return () => rmSync(folder, { recursive: true, force: true })
})

beforeEach(({ task }) => {
  if (task.retry) throw new Error("No test is retried. Wait for its condition, or move the clock.")
  resetClock()
})

// This comes before `onTestFinished`, where servers are stopped.
afterEach(() => {
  clock.start()
  // A server that stops waits a moment for the connections that `fetch` keeps alive, which would add up over the tests.
  for (const socket of accepted.splice(0)) socket.destroy()
})
