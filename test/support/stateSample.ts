/** The server whose stored state is in `test/fixtures/state-format-1.json`. It reaches no other server once its user has signed in. */
import { readFileSync } from "node:fs"
import { onTestFinished } from "vitest"
import * as Account from "../../src/Account.ts"
import * as Auth from "../../src/Auth.ts"
import * as Tool from "../../src/Tool.ts"
import { callAs, hostAt } from "./login.ts"
import { fromRoot } from "./process.ts"

const service = {
  authorizationUrl: "http://127.0.0.1:1/authorize",
  tokenUrl: "http://127.0.0.1:1/token",
  clientId: "id"
}
const accounts = [Account.secret("linear"), Account.oauth("github", { ...service, scopes: ["repo"] })]

export const sampleOptions = {
  publicUrl: "https://notes.example.com",
  items: [
    Tool.make("tokens", {
      execute: async (_, call) => [call.caller, ...(await Promise.all(accounts.map((each) => call.token(each))))].join()
    })
  ],
  auth: Auth.login({
    provider: { ...service, claims: async () => ({ sub: "1", email: "ada@example.com", email_verified: true }) },
    allow: ["*@example.com"],
    keys: { "the-key-of-reports": { caller: "reports" } }
  })
}

/** It also sets the date to when the sample was made, until the test ends. */
export const readSample = () => {
  const sample = JSON.parse(readFileSync(fromRoot("test/fixtures/state-format-1.json"), "utf8"))
  const { now } = Date
  const behind = now() - sample.madeAt
  Date.now = () => now() - behind
  onTestFinished(() => void (Date.now = now))
  return sample
}

/** What the sample's host gets with its access token and after a refresh, and what its key gets. */
export const useSample = async (root: string, { client, tokens }) => {
  const first = await callAs(root, tokens, "tokens")
  const refreshed = await (await hostAt(root, client)).refresh(tokens)
  return [first, await callAs(root, refreshed, "tokens"), await callAs(root, "the-key-of-reports", "tokens")]
}

export const sampleResults = [
  "ada@example.com,lin_ada,gho_2",
  "ada@example.com,lin_ada,gho_2",
  "reports,lin_reports,gho_3"
]
