/**
 * Notes for several tenants: an Express application with an MCP server at /api/mcp, on PostgreSQL. It uses nothing of Effect.
 *
 *     export DATABASE_URL=postgres://localhost/notes
 *     node build/examples/hosted.js add-member north ada admin    # prints Ada's key
 *     node build/examples/hosted.js add-member south bob editor
 *     node build/examples/hosted.js                               # serves on 127.0.0.1:$PORT
 */
import { once } from "node:events"
import type { AddressInfo } from "node:net"
import express, { type Response } from "express"
import * as Http from "sluice-mcp/Http"
import * as Task from "sluice-mcp/Task"
import { Database } from "./hosted/database.ts"
import { addMember, credentialsOf, type Member, memberWithKey } from "./hosted/members.ts"
import { serverOn } from "./hosted/server.ts"

const serve = async (database: Database, url: string): Promise<void> => {
  const mcp = Http.toNodeHandler(serverOn(database), Task.layer({ url }))
  await mcp.ready

  const app = express()
  const memberOf = (response: Response): Member => response.locals.member as Member
  app.use("/api", async (request, response, next) => {
    response.locals.member = await memberWithKey(database, request.get("authorization")?.replace(/^Bearer /i, ""))
    if (response.locals.member) next()
    else response.status(401).set("www-authenticate", "Bearer").end()
  })
  app.use("/api", (request, response, next) =>
    mcp.handlerFor({ auth: credentialsOf(memberOf(response)) })(request, response, next)
  )
  app.get("/api/me", (_, response) => void response.json(memberOf(response)))

  const server = app.listen(Number(process.env.PORT ?? 8081), "127.0.0.1")
  await once(server, "listening")
  console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`)

  await Promise.race([once(process, "SIGTERM"), once(process, "SIGINT")])
  server.close()
  // Calls finish, and their audit records are written, while the database is still open.
  await mcp.dispose()
}

const url = process.env.DATABASE_URL
if (url === undefined) throw new Error("Set DATABASE_URL, such as postgres://localhost/notes")
const database = await Database.open(url)
const [command, tenant, name, role] = process.argv.slice(2)
try {
  if (command === "add-member") console.log(await addMember(database, { tenant, name, role }))
  else await serve(database, url)
} finally {
  await database.close()
}
