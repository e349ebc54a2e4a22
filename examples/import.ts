/**
 * Imports contacts from `inbox/NAME.jsonl`, in the folder that it is started in, once a second person has approved. Contacts and
 * tasks are kept in `contacts.db`, or in PostgreSQL at `DATABASE_URL`, so an import goes on after a restart.
 *
 *     CLERK_KEY=… MANAGER_KEY=… node build/examples/import.js -t http
 */
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { SqlClient } from "effect/sql/SqlClient"
import * as Ask from "sluice-mcp/Ask"
import * as Auth from "sluice-mcp/Auth"
import * as Call from "sluice-mcp/Call"
import * as Cli from "sluice-mcp/Cli"
import { ToolError } from "sluice-mcp/Errors"
import * as Task from "sluice-mcp/Task"
import * as Tool from "sluice-mcp/Tool"
import { check, database, FileName, Report, rowsIn } from "./import/contacts.ts"

const batchSize = 500

/**
 * The transaction is inside the step. A crash between its commit and the step's record runs the step again, so the transaction
 * also stores a key that is the same in each run, and does nothing if that is there.
 */
const importBatch = Effect.fnUntraced(function* (file: string, digest: string, from: number) {
  const sql = yield* SqlClient
  const key = `${(yield* Call.Call).id}/${from}`
  const contacts = yield* rowsIn(file, digest, from, from + batchSize)
  yield* sql.withTransaction(
    Effect.gen(function* () {
      const added = yield* sql`INSERT INTO batches (id) VALUES (${key}) ON CONFLICT DO NOTHING RETURNING id`
      if (added.length > 0 && Arr.isArrayNonEmpty(contacts)) yield* sql`INSERT INTO contacts ${sql.insert(contacts)}`
    })
  )
  return contacts.length
})

const importContacts = Tool.make("import_contacts", {
  description: "Check a file of contacts in the inbox, and import its valid rows once a manager has approved",
  input: Schema.Struct({ file: FileName }),
  output: Schema.Struct({ imported: Schema.Int, skipped: Schema.Int }),
  task: true,
  // This runs again from the top after the answer and after a restart, so all of its work is in steps.
  handler: Effect.fnUntraced(function* ({ file }) {
    const { digest, valid, invalid } = yield* Task.step("check", Report, check(file))
    const { approve } = yield* Ask.form("approval", {
      to: "application",
      message: `Import ${valid} contacts from ${file}, and skip ${invalid} invalid rows?`,
      schema: Schema.Struct({ approve: Schema.Boolean })
    })
    if (!approve) return { imported: 0, skipped: valid + invalid }

    let imported = 0
    for (let from = 0; from < valid; from += batchSize) {
      imported += yield* Task.step(`rows-${from}`, Schema.Int, importBatch(file, digest, from))
      yield* Call.progress(imported, { total: valid, message: `Imported ${imported} of ${valid}` })
    }
    return { imported, skipped: invalid }
  })
})

const pendingImports = Tool.make("pending_imports", {
  description: "List the imports that wait for an approval",
  scopes: ["imports:approve"],
  handler: Effect.fnUntraced(function* () {
    const waiting = yield* (yield* Task.Tasks).list({ tool: importContacts.name, status: "input_required" })
    return JSON.stringify(
      waiting.map(({ id, caller, questions }) => ({ id, caller, question: questions[0]?.params.message }))
    )
  })
})

const decideImport = Tool.make("decide_import", {
  description: "Approve or reject an import that someone else has started",
  input: Schema.Struct({ id: Schema.String, approve: Schema.Boolean }),
  scopes: ["imports:approve"],
  handler: Effect.fnUntraced(function* ({ id, approve }) {
    const tasks = yield* Task.Tasks
    const task = yield* tasks.get(id)
    const [question] = task?.tool === importContacts.name ? task.questions : []
    if (question === undefined) return yield* new ToolError({ message: "No such import is waiting" })
    if (task?.caller === (yield* Call.Call).caller)
      return yield* new ToolError({ message: "Someone else must decide on your own import" })
    yield* tasks.answer(id, { [question.key]: { action: "accept", content: { approve } } })
    return approve ? "Approved" : "Rejected"
  })
})

const { CLERK_KEY = "", MANAGER_KEY = "" } = process.env

Cli.run(
  {
    name: "import",
    version: "1.0.0",
    items: [importContacts, pendingImports, decideImport],
    auth: Auth.apiKeys({
      keys: {
        [CLERK_KEY]: { caller: "clerk" },
        [MANAGER_KEY]: { caller: "manager", scopes: ["imports:approve"] }
      }
    })
  },
  Layer.merge(NodeFileSystem.layer, Layer.provideMerge(Task.layer(), database))
)
