/** The server's options: who may do what, a transaction for each call, and the audit table. */
import type { Server } from "sluice-mcp"
import type { Database } from "./database.ts"
import { itemsOn } from "./items.ts"
import { memberOf } from "./members.ts"

const access: Server.Access = (call, { kind, name, annotations }) => {
  const { role } = memberOf(call)
  if (annotations.destructiveHint) return role === "admin" ? "confirm" : "deny"
  if (name === "audit_log") return role === "admin" ? "allow" : "deny"
  return kind !== "tool" || annotations.readOnlyHint || role !== "reader" ? "allow" : "deny"
}

export const serverOn = (database: Database) => {
  // A job has a transaction in each step instead. The user is asked to confirm before this, so no connection waits for them.
  const around: Server.Around = (next, call) => (call.task === undefined ? database.transaction(next) : next())

  // It never joins a call's transaction, so a rollback loses no record. A record that is given again is stored once.
  const audit = ({ time, id, caller, method, name, arguments: args, outcome, ms }: Server.AuditRecord) => {
    const [tenant, member] = caller?.split("/") ?? []
    const insert = `INSERT INTO audit (time, call_id, tenant, member, method, name, arguments, outcome, ms)
      VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING`
    return database.query(insert, time, id, tenant, member, method, name, args, outcome, ms)
  }

  return { name: "notes", version: "1.0.0", items: itemsOn(database), access, around, audit }
}
