/**
 * Imports contacts from `inbox/NAME.jsonl` into `contacts/`, in the folder that it is started in, once the user has
 * approved. With `TASKS_URL=sqlite:tasks.db` or a PostgreSQL URL, an import goes on after a restart.
 */
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Ask from "sluice-mcp/Ask"
import * as Call from "sluice-mcp/Call"
import * as Cli from "sluice-mcp/Cli"
import * as Task from "sluice-mcp/Task"
import * as Tool from "sluice-mcp/Tool"
import { check, FileName, importRows, Report } from "./import/contacts.ts"

const batchSize = 500

const importContacts = Tool.make("import_contacts", {
  description: "Check a file of contacts in the inbox, ask the user, and import its valid rows",
  input: Schema.Struct({ file: FileName }),
  output: Schema.Struct({ imported: Schema.Int, skipped: Schema.Int }),
  task: { ttl: "7 days" },
  // This runs again from the top after the answer and after a restart, so all that touches a file is in a step.
  handler: Effect.fnUntraced(function* ({ file }) {
    const { digest, valid, invalid } = yield* Task.step("check", Report, check(file))
    const { approve } = yield* Ask.form("approve", {
      message: `Import ${valid} contacts from ${file}, and skip ${invalid} invalid rows?`,
      schema: Schema.Struct({ approve: Schema.Boolean })
    })
    if (!approve) return { imported: 0, skipped: valid + invalid }

    let imported = 0
    for (let from = 0; from < valid; from += batchSize) {
      imported += yield* Task.step(`rows-${from}`, Schema.Int, importRows(file, digest, from, from + batchSize))
      yield* Call.progress(imported, { total: valid, message: `Imported ${imported} of ${valid}` })
    }
    return { imported, skipped: invalid }
  })
})

const url = process.env.TASKS_URL

Cli.run(
  { name: "import", version: "1.0.0", items: [importContacts] },
  Layer.merge(NodeFileSystem.layer, url ? Task.layer({ url }) : Layer.empty)
)
