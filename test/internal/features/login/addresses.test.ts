import { describe, expect, it } from "vitest"
import { isPattern, matcherFor, provenIn } from "../../../../src/internal/features/login/addresses.ts"

const google = "https://accounts.google.com"
const entra = "https://login.microsoftonline.com/0a1b2c3d-0000-0000-0000-000000000000/v2.0"
const other = "https://login.example.com"

const callerOf = (issuer, claims, patterns = ["*@example.com"]) => {
  const proven = provenIn(claims, issuer)
  return proven !== undefined && matcherFor(patterns)(proven) ? proven.address : undefined
}

describe("the pattern *@example.com", () => {
  it.each([
    [other, { email: "Ada@Example.COM", email_verified: true }],
    [other, { email: "ada@example.com", email_verified: "true" }],
    [google, { email: "ada@example.com", email_verified: true, hd: "example.com" }],
    [entra, { preferred_username: "Ada@example.com", email: "other@example.com" }],
    [entra, { preferred_username: "ada@example.com", idp: entra, acct: 0 }],
    [entra, { email: "ada@example.com", xms_edov: true, idp: "https://sts.windows.net/other/" }]
  ])("lets in a user of %s with %j", (issuer, claims) => expect(callerOf(issuer, claims)).toBe("ada@example.com"))

  it.each([
    [other, { email: "ada@example.com" }],
    [other, { email: "ada@example.com", email_verified: "false" }],
    [other, { email: ["ada@example.com"], email_verified: true }],
    [other, { preferred_username: "ada@example.com", email_verified: true }],
    [google, { email: "ada@example.com", email_verified: true }],
    [google, { email: "ada@example.com", email_verified: true, hd: "evil.test" }],
    [google, { email: "ada@example.com", hd: "example.com" }],
    [entra, { email: "ada@example.com", email_verified: true }],
    [entra, { preferred_username: "ada@example.com", idp: "live.com" }],
    [entra, { preferred_username: "ada@example.com", acct: 1 }]
  ])("keeps out a user of %s with %j", (issuer, claims) => expect(callerOf(issuer, claims)).toBeUndefined())

  it.each([
    "ada@notexample.com",
    "ada@sub.example.com",
    "ada@example.com.evil.test",
    "ada@evil.test@example.com",
    '"ada@evil.test"@example.com',
    "ada@exampleXcom",
    "ada@еxample.com",
    "ada@example.com\n",
    "ada\u200b@example.com",
    "@example.com"
  ])("keeps out %j", (email) => expect(callerOf(other, { email, email_verified: true })).toBeUndefined())
})

it("does not take the Kelvin sign for a K", () => {
  expect(callerOf(other, { email: "\u212aim@example.com", email_verified: true }, ["kim@example.com"])).toBeUndefined()
})

it("takes an address at Google that no company manages if it is named in full, or is Gmail's", () => {
  const claims = (email) => ({ email, email_verified: true })
  expect(callerOf(google, claims("bob@home.test"), [" Bob@home.test "])).toBe("bob@home.test")
  expect(callerOf(google, claims("bob@gmail.com"), ["*@gmail.com"])).toBe("bob@gmail.com")
  expect(callerOf(google, claims("*@example.com"))).toBeUndefined()
})

it.each([
  ["*", true],
  ["*@*.example.com", true],
  ["team-*@example.com", true],
  ["example.com", false],
  ["@example.com", false],
  ["*example.com", false],
  ["*@*example.com", false],
  ["*@example.*", false],
  ["*@example.com*", false],
  ["a@example.com,b@example.com", false]
])("takes %j as a pattern: %s", (pattern, expected) => expect(isPattern(pattern)).toBe(expected))
