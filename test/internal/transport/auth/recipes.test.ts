/** Runs the recipes of docs/auth.md as they are printed, with keys from loopback, on tokens shaped as each vendor's. */
import { readFileSync } from "node:fs"
import { runInThisContext } from "node:vm"
import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import * as Call from "../../../../src/Call.ts"
import * as Tool from "../../../../src/Tool.ts"
import { listen, postStateless } from "../../../support/http.ts"
import { bearer, startIssuer } from "../../../support/issuer.ts"
import { fromRoot } from "../../../support/process.ts"
import { call, textOf } from "../../../support/wire.ts"

const optionsUnder = (heading) => {
  const section = readFileSync(fromRoot("docs/auth.md"), "utf8").split(`### ${heading}\n`)[1]
  const code = /```ts\nimport .*?\n(.*?)```/s.exec(section)[1].replace("export const auth =", "return")
  return runInThisContext(`(Auth) => {${code}}`)({ jwt: (options) => options })
}

const open = async (options) => {
  const issuer = await startIssuer()
  const scopes = Effect.map(Call.Call, ({ auth }) => auth.scopes.join(" "))
  const items = [
    Tool.make("scopes", { handler: () => scopes }),
    Tool.make("write", { scopes: ["api://notes/write"], handler: () => scopes })
  ]
  const { root } = await listen({ items, auth: Auth.jwt({ ...options, jwksUrl: issuer.options.jwksUrl }) })
  const ask = async (claims, tool = "scopes") =>
    postStateless(root, call(1, tool), { headers: bearer(await issuer.sign(claims)) })
  return { root, ask }
}

describe("the recipe for Entra", () => {
  const recipe = optionsUnder("Microsoft Entra ID")
  const tenant = "11111111-1111-1111-1111-111111111111"
  const v2 = { iss: `https://login.microsoftonline.com/${tenant}/v2.0`, aud: "22222222-2222-2222-2222-222222222222" }
  const v1 = { iss: `https://sts.windows.net/${tenant}/`, aud: "api://notes" }

  it.each([
    [{ ...v2, scp: "read write" }, "api://notes/read api://notes/write"],
    [{ ...v1, scp: "read" }, "api://notes/read"],
    [{ ...v2, scp: "api://notes/read" }, "api://notes/read"],
    [{ ...v2, scp: "read", roles: ["Notes.ReadWrite.All"] }, "api://notes/read"],
    [{ ...v1, roles: ["Notes.ReadWrite.All"] }, "api://notes/Notes.ReadWrite.All api://notes/read api://notes/write"]
  ])("reads %j as %s", async (claims, scopes) => {
    expect(textOf(await (await (await open(recipe)).ask(claims)).json())).toBe(scopes)
  })

  it.each([
    ["another tenant", { ...v1, iss: "https://sts.windows.net/other/", scp: "read" }, 401],
    ["another API", { ...v2, aud: "api://other", scp: "read" }, 401],
    ["an ID token", { ...v2, nonce: "n", roles: ["Notes.ReadWrite.All"] }, 401],
    ["an application with no role", v2, 403],
    ["a claim that is not listed", { ...v2, scope: "read" }, 403]
  ])("refuses %s", async (_, claims, status) => {
    expect((await (await open(recipe)).ask(claims)).status).toBe(status)
  })

  it("advertises one issuer, and the scopes by their full names", async () => {
    const { root, ask } = await open(recipe)
    expect(await (await fetch(`${root}/.well-known/oauth-protected-resource`)).json()).toMatchObject({
      authorization_servers: [v2.iss],
      scopes_supported: ["api://notes/read"]
    })
    const { headers } = await ask({ ...v2, scp: "read" }, "write")
    expect(headers.get("www-authenticate")).toContain('scope="api://notes/read api://notes/write"')
  })

  it.each([
    ["issuerAliases", { ...v1, scp: "read" }, 401],
    ["scopePrefix", { ...v2, scp: "read" }, 403],
    ["scopeClaims", { ...v2, roles: ["read"] }, 403]
  ])("needs %s", async (option, claims, status) => {
    expect((await (await open({ ...recipe, [option]: undefined })).ask(claims)).status).toBe(status)
  })
})

describe("the recipe for Cognito", () => {
  const recipe = optionsUnder("Amazon Cognito")
  const token = {
    iss: "https://cognito-idp.eu-west-1.amazonaws.com/eu-west-1_example",
    aud: undefined,
    client_id: "notes-app-client",
    token_use: "access",
    scope: "notes/read"
  }

  it.each([
    [{}, 200],
    [{ aud: "https://notes.example.com/mcp", client_id: "other" }, 200],
    [{ aud: "https://other.example.com" }, 401],
    [{ aud: [] }, 401],
    [{ client_id: "other" }, 401],
    [{ client_id: ["notes-app-client"] }, 401],
    [{ client_id: undefined }, 401],
    [{ aud: "notes-app-client" }, 401],
    [{ token_use: "id" }, 401],
    [{ scope: "other/read" }, 403]
  ])("answers a token with %j by %i", async (claims, status) => {
    expect((await (await open(recipe)).ask({ ...token, ...claims })).status).toBe(status)
  })

  it("needs clientsWithoutAudience", async () => {
    expect((await (await open({ ...recipe, clientsWithoutAudience: undefined })).ask(token)).status).toBe(401)
  })
})
