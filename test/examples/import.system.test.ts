import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { connectClient, httpClients } from "../support/clients.ts"
import { describePostgres, describeSqlite, query } from "../support/databases.ts"
import { example, makeFolder } from "../support/examples.ts"
import { accept } from "../support/peer.ts"
import { startHttp } from "../support/process.ts"
import { connectTasks } from "../support/taskClient.ts"
import { eventually } from "../support/wire.ts"

const contacts = Array.from({ length: 1200 }, (_, at) => ({ email: `c${at}@example.com`, name: `Contact ${at}` }))
const rows = [...contacts.map((contact) => JSON.stringify(contact)), "not JSON", '{"email":"none","name":"n"}']
const input = { file: "all.jsonl" }
const everything = { structuredContent: { imported: 1200, skipped: 2 } }
const error = (text) => ({ isError: true, content: [{ text: expect.stringContaining(text) }] })

const keys = { CLERK_KEY: crypto.randomUUID(), MANAGER_KEY: crypto.randomUUID() }
const [asClerk, asManager] = Object.values(keys).map((key) => ({ authorization: `Bearer ${key}` }))
const sdk1 = httpClients.find(({ sdk }) => sdk === 1)

const describeImports = (store) => {
  const setUp = async (files = {}) => {
    const cwd = makeFolder({ "inbox/all.jsonl": rows.join("\n"), ...files })
    const DATABASE_URL = store.kind === "postgres" ? await store.create() : ""
    const sql = (...statements) => query(DATABASE_URL || `sqlite:${join(cwd, "contacts.db")}`, ...statements)
    const start = async () => {
      const { root, stop } = await startHttp([example("import")], { cwd, env: { ...keys, DATABASE_URL } })
      const manager = await connectClient(sdk1, { root, headers: asManager })
      const pending = async () => JSON.parse((await manager.call("pending_imports")).content[0].text)
      const waiting = (id) => eventually(async () => (await pending()).find((each) => each.id === (id ?? each.id)))
      const decide = (id, approve) => waiting(id).then(() => manager.call("decide_import", { id, approve }))
      return { ...(await connectTasks({ root, headers: asClerk })), root, stop, manager, waiting, decide }
    }
    const imported = async () =>
      (await sql("SELECT email, name FROM contacts")).map((row) => JSON.stringify(row)).sort()
    return {
      cwd,
      sql,
      start,
      imported,
      expectAll: async () => expect(await imported()).toEqual(rows.slice(0, -2).sort())
    }
  }

  it("imports nothing until a second person approves, and then every valid row", async () => {
    const { start, imported, expectAll } = await setUp()
    const { root, client, tasks, begin, end, waiting, decide } = await start()
    const [refused, approved] = [await begin("import_contacts", input), await begin("import_contacts", input)]
    const question = "Import 1200 contacts from all.jsonl, and skip 2 invalid rows?"
    expect(await waiting(approved)).toEqual({ id: approved, caller: "clerk", question })

    await tasks.update(approved, { approval: accept({ approve: true }) })
    await expect(
      client.callTool({ name: "decide_import", arguments: { id: approved, approve: true } })
    ).rejects.toThrow(/scope/i)
    const own = await (await connectTasks({ root, headers: asManager })).begin("import_contacts", input)
    expect(await decide(own, true)).toMatchObject(error("Someone else must decide"))
    await decide(refused, false)
    expect((await end(refused)).result.structuredContent).toEqual({ imported: 0, skipped: 1202 })
    expect(await imported()).toEqual([])

    await decide(approved, true)
    expect((await end(approved)).result).toMatchObject(everything)
    await expectAll()
  })

  it("refuses a file that is missing, outside the inbox, too large, or changed since the question", async () => {
    const { cwd, start, imported } = await setUp({ "inbox/large.jsonl": " ".repeat(2 ** 20 + 1), "out.jsonl": rows[0] })
    const { tasks, begin, end, waiting, decide } = await start()
    const resultOf = async (file) => (await end(await begin("import_contacts", { file }))).result
    expect(await resultOf("none.jsonl")).toMatchObject(error("no readable file"))
    expect(await resultOf("large.jsonl")).toMatchObject(error("is over 1048576 bytes"))
    const outside = await tasks.callTool({ name: "import_contacts", arguments: { file: "../out.jsonl" } })
    expect(outside).toMatchObject({ kind: "result", result: error("file") })

    const id = await begin("import_contacts", input)
    await waiting(id)
    writeFileSync(join(cwd, "inbox/all.jsonl"), rows[0])
    await decide(id, true)
    expect((await end(id)).result).toMatchObject(error("has changed"))
    expect(await imported()).toEqual([])
  })

  it("imports for a host that has neither tasks nor elicitation", async () => {
    const { start, expectAll } = await setUp()
    const { root, waiting, decide } = await start()
    const result = (await connectClient(sdk1, { root, headers: asClerk })).call("import_contacts", input)
    await decide((await waiting()).id, true)
    expect(await result).toMatchObject(everything)
    await expectAll()
  })

  it("inserts no row twice after kill -9 between a commit and its step's record", { timeout: 120_000 }, async () => {
    const { sql, start, imported, expectAll } = await setUp()
    const first = await start()
    const id = await first.begin("import_contacts", input)
    await first.waiting(id)
    // The record of the first batch, whose result is 500, cannot be stored.
    await sql(
      store.kind === "postgres"
        ? "ALTER TABLE sluice_task_entries ADD CONSTRAINT refusal CHECK (value <> '500')"
        : "CREATE TRIGGER refusal BEFORE INSERT ON sluice_task_entries WHEN NEW.value = '500' BEGIN SELECT RAISE(ABORT, 'no'); END"
    )
    await first.decide(id, true)
    await eventually(async () => (await imported()).length === 500)
    await first.stop()

    await sql(
      store.kind === "postgres" ? "ALTER TABLE sluice_task_entries DROP CONSTRAINT refusal" : "DROP TRIGGER refusal"
    )
    expect((await (await start()).end(id)).result).toMatchObject(everything)
    await expectAll()
  })
}

describeSqlite("on SQLite", describeImports)
describePostgres("on PostgreSQL", describeImports)
