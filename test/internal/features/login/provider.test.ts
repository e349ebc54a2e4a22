/** What each provider is asked. Its metadata comes from a stand-in, so nothing is sent anywhere. */
import { expect, it, onTestFinished, vi } from "vitest"
import * as outbound from "../../../../src/internal/base/undici.ts"
import { Provider } from "../../../../src/internal/features/login/provider.ts"

const google = "https://accounts.google.com"
const entra = "https://login.microsoftonline.com/11111111-2222-3333-4444-555555555555/v2.0"
const other = "https://login.example"
const usual = "openid email profile"

it.each([
  [google, "login", { scope: usual, access_type: "offline", prompt: "consent" }],
  [google, "visit", { scope: usual }],
  [google, "switch", { scope: usual, prompt: "select_account" }],
  [entra, "login", { scope: `${usual} offline_access` }],
  [entra, "switch", { scope: usual, prompt: "select_account" }],
  [other, "login", { scope: `${usual} offline_access`, prompt: "consent" }],
  [other, "visit", { scope: usual }],
  [other, "switch", { scope: usual, prompt: "login" }]
])("asks %s, for a %s, with %j", async (issuer, purpose, expected) => {
  const metadata = {
    issuer,
    authorization_endpoint: `${issuer}/auth`,
    token_endpoint: `${issuer}/token`,
    scopes_supported: [...usual.split(" "), ...(issuer === google ? [] : ["offline_access"])]
  }
  const body = [Buffer.from(JSON.stringify(metadata))]
  const request = vi.spyOn(outbound, "request").mockResolvedValue({ status: 200, body })
  onTestFinished(() => request.mockRestore())
  const { url } = await new Provider({ issuer, clientId: "id" }).begin("https://notes.example.com/back", purpose)
  const { scope, access_type, prompt } = Object.fromEntries(new URL(url).searchParams)
  expect({ scope, access_type, prompt }).toEqual(expected)
  expect(request.mock.calls.map(([at]) => at.href)).toEqual([`${issuer}/.well-known/openid-configuration`])
})
