/** The application's own sign-in: each member of a tenant has a role and a key. */
import { createHash, randomBytes } from "node:crypto"
import type { Credentials } from "sluice-mcp/Call"
import * as z from "zod"
import type { Database } from "./database.ts"

const word = z.string().regex(/^[a-z\d-]{1,64}$/)
const Member = z.object({ tenant: word, name: word, role: z.enum(["reader", "editor", "admin"]) })
export type Member = z.infer<typeof Member>

const hashOf = (key: string): string => createHash("sha256").update(key).digest("hex")

/** Gives the member's key, of which only a hash is kept. */
export const addMember = async (database: Database, given: unknown): Promise<string> => {
  const { tenant, name, role } = Member.parse(given)
  const key = randomBytes(32).toString("base64url")
  await database.query("INSERT INTO members VALUES ($1, $2, $3, $4)", tenant, name, role, hashOf(key))
  return key
}

export const memberWithKey = async (database: Database, key = ""): Promise<Member | undefined> =>
  (await database.query<Member>("SELECT tenant, name, role FROM members WHERE key_hash = $1", hashOf(key)))[0]

/** Sessions, limits and tasks belong to the caller, so its name has the tenant: two tenants may each have an Ada. */
export const credentialsOf = (member: Member): Credentials => ({
  caller: `${member.tenant}/${member.name}`,
  scopes: [],
  claims: member
})

/** The member who is calling. No argument names a tenant, so no caller can choose another's. */
export const memberOf = (call: { readonly auth: Credentials | undefined }): Member => Member.parse(call.auth?.claims)
