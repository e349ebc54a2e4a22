/** The tools and resources. Each query is held to the caller's tenant. */
import { Errors, Resource, Tool } from "sluice-mcp"
import * as z from "zod"
import type { Database } from "./database.ts"
import { memberOf } from "./members.ts"

const title = z.string().regex(/^[\w -]{1,64}$/)
const Note = z.object({ title, text: z.string().max(10_000) })
const uriOf = (title: string): string => `notes://note/${encodeURIComponent(title)}`

/** The model is told of these fields, and of no others. */
const NotFound = z.object({ code: z.literal("not_found"), title })

class NoteNotFound extends Error {
  readonly code = "not_found"
  readonly title: string

  constructor(title: string) {
    super(`There is no note "${title}"`)
    this.title = title
  }
}

const batchSize = 50

export const itemsOn = (database: Database) => {
  const titlesOf = async (call: Tool.PlainCall): Promise<Array<string>> => {
    const text = "SELECT title FROM notes WHERE tenant = $1 ORDER BY title LIMIT 1000"
    return (await database.query<{ title: string }>(text, memberOf(call).tenant)).map(({ title }) => title)
  }
  const save = async (call: Tool.PlainCall, { title, text }: z.infer<typeof Note>): Promise<void> => {
    const upsert = "INSERT INTO notes VALUES ($1, $2, $3) ON CONFLICT (tenant, title) DO UPDATE SET body = $3"
    await database.query(upsert, memberOf(call).tenant, title, text)
  }

  const listNotes = Tool.make("list_notes", {
    description: "List the first 1,000 titles of your team's notes",
    annotations: { readOnlyHint: true },
    output: z.object({ titles: z.array(z.string()) }),
    execute: async (_, call) => ({ titles: await titlesOf(call) })
  })

  const saveNote = Tool.make("save_note", {
    description: "Write a note, in the place of any that has this title",
    rateLimit: { limit: 60, window: "1 minute" },
    input: Note,
    execute: async (note, call) => {
      await save(call, note)
      return `Saved ${uriOf(note.title)}`
    }
  })

  const deleteNotes = Tool.make("delete_notes", {
    description: "Delete these notes. If one of them does not exist, none is deleted.",
    annotations: { destructiveHint: true },
    input: z.object({ titles: z.array(title).min(1).max(100) }),
    failure: NotFound,
    execute: async ({ titles }, call) => {
      for (const title of new Set(titles)) {
        const text = "DELETE FROM notes WHERE tenant = $1 AND title = $2 RETURNING title"
        // Throwing rolls back the transaction that `around` has opened.
        if ((await database.query(text, memberOf(call).tenant, title)).length === 0) throw new NoteNotFound(title)
      }
      return `Deleted ${titles.join(", ")}`
    }
  })

  const importNotes = Tool.make("import_notes", {
    description: "Write many notes. This is a job, which goes on after a restart.",
    task: true,
    input: z.object({ notes: z.array(Note).max(5000) }),
    output: z.object({ imported: z.int() }),
    // After a restart this runs again from the top, and skips the steps that have finished.
    execute: async ({ notes }, call) => {
      for (let from = 0; from < notes.length; from += batchSize) {
        const batch = notes.slice(from, from + batchSize)
        await call.step(`notes-${from}`, () =>
          database.transaction(async () => {
            for (const note of batch) await save(call, note)
          })
        )
        await call.progress(from + batch.length, { total: notes.length })
      }
      return { imported: notes.length }
    }
  })

  const auditLog = Tool.make("audit_log", {
    description: "Show the last hundred things that your team did, the latest first",
    annotations: { readOnlyHint: true },
    output: z.object({
      entries: z.array(z.object({ id: z.string(), member: z.string(), name: z.string(), outcome: z.string() }))
    }),
    execute: async (_, call) => {
      const text =
        "SELECT call_id AS id, member, name, outcome FROM audit WHERE tenant = $1 ORDER BY position DESC LIMIT 100"
      return {
        entries: await database.query<Record<"id" | "member" | "name" | "outcome", string>>(text, memberOf(call).tenant)
      }
    }
  })

  const note = Resource.template("notes://note/{title}", {
    name: "note",
    mimeType: "text/plain",
    list: async (call) => (await titlesOf(call)).map((title) => ({ uri: uriOf(title), name: title })),
    execute: async ({ title }, call) => {
      const text = "SELECT body FROM notes WHERE tenant = $1 AND title = $2"
      const [found] = await database.query<{ body: string }>(text, memberOf(call).tenant, title)
      if (found === undefined) throw new Errors.ResourceNotFound({ uri: uriOf(title) })
      return found.body
    }
  })

  return [listNotes, saveNote, deleteNotes, importNotes, auditLog, note]
}
