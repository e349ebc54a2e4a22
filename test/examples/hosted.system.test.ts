/** Tests as the example's author would write them. Nothing here, or in what it imports from `support`, imports Effect. */
import { execFile } from "node:child_process"
import { promisify } from "node:util"
import * as Testing from "sluice-mcp/Testing"
import { expect, it, onTestFinished } from "vitest"
import { Database } from "../../build/examples/hosted/database.js"
import { credentialsOf } from "../../build/examples/hosted/members.js"
import { serverOn } from "../../build/examples/hosted/server.js"
import { connectClient, httpClients } from "../support/clients.ts"
import { example, startApplication } from "../support/examples.ts"
import { describePostgres } from "../support/postgres.ts"
import { eventually } from "../support/wire.ts"

const as = (tenant, name, role) => credentialsOf({ tenant, name, role })
const yes = { answers: { confirm_call: { approve: true } } }
const notes = (count) => Array.from({ length: count }, (_, index) => ({ title: `note ${index}`, text: "text" }))

describePostgres("the hosted example", (postgres) => {
  const open = async (url?) => {
    const database = await Database.open(url ?? (await postgres.create()))
    onTestFinished(() => database.close())
    /** The outcomes of a tool's calls, once there are this many. */
    const outcomesOf = (name, count) =>
      eventually(async () => {
        const rows = await database.query("SELECT * FROM audit WHERE name = $1 ORDER BY time, position", name)
        return rows.length >= count && rows
      })
    return { database, outcomesOf }
  }
  const start = async () => {
    const opened = await open()
    const ada = await Testing.start({ ...serverOn(opened.database), ...as("north", "ada", "admin") })
    onTestFinished(ada.close)
    return { ...opened, ada }
  }
  const titlesFor = async (client) => (await client.call("list_notes")).output.titles

  it("keeps each tenant's notes and audit log from the other", async () => {
    const { ada, outcomesOf } = await start()
    const namesake = await ada.connect(as("south", "ada", "admin"))
    await Promise.all([
      ada.call("save_note", { title: "plan", text: "north's" }),
      ada.call("save_note", { title: "private", text: "" }),
      namesake.call("save_note", { title: "plan", text: "south's" })
    ])
    expect([await titlesFor(ada), await titlesFor(namesake)]).toEqual([["plan", "private"], ["plan"]])
    expect((await namesake.read("notes://note/plan"))[0].text).toBe("south's")
    await expect(namesake.read("notes://note/private")).rejects.toThrow("not found")
    await outcomesOf("save_note", 3)
    const { entries } = (await namesake.call("audit_log")).output
    expect(entries.filter(({ name }) => name === "save_note")).toHaveLength(1)
  })

  it("gives each role its tools, and records a call that was denied", async () => {
    const { ada, outcomesOf } = await start()
    const [reader, editor] = [
      await ada.connect(as("north", "rae", "reader")),
      await ada.connect(as("north", "ed", "editor"))
    ]
    const toolsOf = async (client) => (await client.list("tools")).map(({ name }) => name).sort()
    expect(await toolsOf(reader)).toEqual(["list_notes", "wait_for_task"])
    expect(await toolsOf(editor)).toEqual(["import_notes", "list_notes", "save_note", "wait_for_task"])
    await expect(editor.call("delete_notes", { titles: ["plan"] }, yes)).rejects.toThrow("Unknown tool")
    expect(await outcomesOf("delete_notes", 1)).toMatchObject([
      { tenant: "north", member: "ed", outcome: "denied", arguments: { titles: ["plan"] } }
    ])
  })

  it("rolls back a delete that fails, tells the model why, and keeps its record", async () => {
    const { ada, outcomesOf } = await start()
    await ada.call("save_note", { title: "plan", text: "" })
    const result = await ada.call("delete_notes", { titles: ["plan", "absent"] }, yes)
    expect(result).toMatchObject({ isError: true, text: '{"code":"not_found","title":"absent"}' })
    expect(await titlesFor(ada)).toEqual(["plan"])
    expect(await outcomesOf("delete_notes", 1)).toMatchObject([{ outcome: "tool_error" }])
  })

  it("stores the record of a call whose text PostgreSQL would refuse", async () => {
    const { ada, outcomesOf } = await start()
    await expect(ada.call("no\0such", { "k\0": "\0\ud800" })).rejects.toThrow("Unknown tool")
    expect(await outcomesOf("no\ufffdsuch", 1)).toMatchObject([{ arguments: { "k\ufffd": "\ufffd\ufffd" } }])
  })

  it("serves no call while its audit table is gone, and loses no record", async () => {
    const { ada, database, outcomesOf } = await start()
    await database.query("ALTER TABLE audit RENAME TO away")
    await ada.call("save_note", { title: "plan", text: "" })
    await eventually(() =>
      titlesFor(ada).then(
        () => false,
        ({ message }) => message.includes("audit log")
      )
    )
    await database.query("ALTER TABLE away RENAME TO audit")
    expect(await titlesFor(ada)).toEqual(["plan"])
    expect(await outcomesOf("save_note", 1)).toMatchObject([{ outcome: "ok" }])
  })

  it.each(httpClients.filter(({ sdk, stateless }) => sdk === 1 || stateless))(
    "serves $name in Express",
    async (kind) => {
      const DATABASE_URL = await postgres.create()
      const run = promisify(execFile)
      const added = await run(process.execPath, [example("hosted"), "add-member", "north", "ada", "admin"], {
        env: { DATABASE_URL }
      })
      const headers = { authorization: `Bearer ${added.stdout.trim()}` }
      const { root, stop } = await startApplication("hosted", { DATABASE_URL })
      const { outcomesOf } = await open(DATABASE_URL)
      expect((await fetch(`${root}/api/mcp`, { method: "POST" })).status).toBe(401)
      expect(await (await fetch(`${root}/api/me`, { headers })).json()).toMatchObject({ tenant: "north" })

      const [questions, answers] = [[], [{ action: "decline" }, { action: "accept", content: { approve: true } }]]
      const { client, call } = await connectClient(kind, {
        root: `${root}/api`,
        headers,
        capabilities: { elicitation: {} },
        answers: { "elicitation/create": ({ message }) => answers[questions.push(message) - 1] }
      })
      expect((await call("import_notes", { notes: notes(120) })).structuredContent).toEqual({ imported: 120 })
      for (const isError of [true, undefined])
        expect((await call("delete_notes", { titles: ["note 7"] })).isError).toBe(isError)
      expect(questions).toEqual(Array(2).fill('Run delete_notes?\ntitles: ["note 7"]'))
      expect((await call("list_notes")).structuredContent.titles).toHaveLength(119)
      await client.close()

      expect(await stop("SIGTERM")).toBe(0)
      expect((await outcomesOf("delete_notes", 0)).map(({ outcome }) => outcome)).toEqual(["declined", "ok"])
      const [accepted, ended, ...more] = await outcomesOf("import_notes", 0)
      expect([accepted.outcome, ended.outcome, ended.call_id, ended.member, more]).toEqual([
        "accepted",
        "ok",
        accepted.call_id,
        "ada",
        []
      ])
    }
  )
})
