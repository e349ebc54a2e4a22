import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as Ask from "sluice-mcp/Ask"
import { ResourceNotFound, ToolError } from "sluice-mcp/Errors"
import { Registry } from "sluice-mcp/Registry"
import * as Resource from "sluice-mcp/Resource"
import * as Tool from "sluice-mcp/Tool"
import { Audit, Entry } from "./audit.ts"
import { Notes } from "./notes.ts"
import { CurrentUser, hasRole } from "./users.ts"

const title = Schema.String.check(Schema.isPattern(/^[\w -]{1,64}$/))
const book = Notes.use((notes) => notes.all)
const titles = Effect.map(book, (all) => [...all.keys()])
const uriOf = (title: string): string => `notes://note/${encodeURIComponent(title)}`

const listNotes = Tool.make("list_notes", {
  description: "List the titles of your team's notes",
  annotations: { readOnlyHint: true },
  output: Schema.Struct({ titles: Schema.Array(Schema.String) }),
  handler: () => Effect.map(titles, (titles) => ({ titles }))
})

const saveNote = Tool.make("save_note", {
  description: "Write a note, in place of any that has this title",
  visible: hasRole("editor", "admin"),
  rateLimit: { limit: 60, window: "1 minute" },
  input: Schema.Struct({ title, text: Schema.String.check(Schema.isMaxLength(10_000)) }),
  handler: ({ title, text }) => Notes.use((notes) => Effect.as(notes.save(title, text), `Saved ${uriOf(title)}`))
})

const deleteNote = Tool.make("delete_note", {
  description: "Delete a note, once the user has agreed",
  annotations: { destructiveHint: true },
  visible: hasRole("admin"),
  input: Schema.Struct({ title }),
  handler: Effect.fnUntraced(function* ({ title }) {
    if (!(yield* book).has(title)) return yield* new ToolError({ message: `There is no note "${title}"` })
    const { sure } = yield* Ask.form("confirm", {
      message: `Delete "${title}" for good?`,
      schema: Schema.Struct({ sure: Schema.Boolean })
    })
    if (!sure) return `Kept "${title}"`
    yield* (yield* Notes).remove(title)
    return `Deleted "${title}"`
  })
})

const auditLog = Tool.make("audit_log", {
  description: "Show the last hundred things that your team did",
  annotations: { readOnlyHint: true },
  visible: hasRole("admin"),
  output: Schema.Struct({ entries: Schema.Array(Entry) }),
  handler: () => Audit.use((audit) => Effect.map(audit.recent, (entries) => ({ entries })))
})

/** A tool of one tenant. Only those who can see it are told when it is added. */
const wordCountFor = (tenant: string) =>
  Tool.make(`${tenant}_word_count`, {
    description: "Count the words in your team's notes",
    visible: CurrentUser.useSync((user) => user.tenant === tenant),
    handler: () => Effect.map(book, (all) => String([...all.values()].join(" ").match(/\S+/g)?.length ?? 0))
  })

const enableWordCount = Tool.make("enable_word_count", {
  description: "Give your team a tool that counts words",
  visible: hasRole("admin"),
  handler: Effect.fnUntraced(function* () {
    const tool = wordCountFor((yield* CurrentUser).tenant)
    yield* Effect.catchTag((yield* Registry).register(tool), "DuplicateTool", () => Effect.void)
    return `${tool.name} is ready`
  })
})

const note = Resource.template("notes://note/{title}", {
  name: "note",
  mimeType: "text/plain",
  list: Effect.map(titles, (all) => all.map((title) => ({ uri: uriOf(title), name: title }))),
  complete: { title: (typed) => Effect.map(titles, (all) => all.filter((title) => title.startsWith(typed))) },
  // This runs as the subscriber, so tenants that use the same title do not hear of each other.
  changes: ({ title }) => Stream.unwrap(Notes.useSync((notes) => notes.changes(title))),
  handler: Effect.fnUntraced(function* ({ title }) {
    return (yield* book).get(title) ?? (yield* new ResourceNotFound({ uri: uriOf(title) }))
  })
})

export const items = [listNotes, saveNote, deleteNote, auditLog, enableWordCount, note]
