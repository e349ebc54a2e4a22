import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { connectClient, stdioClients } from "../support/clients.ts"
import { example, makeFolder } from "../support/examples.ts"
import { accept } from "../support/peer.ts"
import { startHttp } from "../support/process.ts"
import { connectTasks, isAsking } from "../support/taskClient.ts"
import { eventually } from "../support/wire.ts"

const args = [example("import")]
const contacts = Array.from({ length: 1200 }, (_, at) => ({ email: `c${at}@example.com`, name: `Contact ${at}` }))
const rows = [...contacts.map((contact) => JSON.stringify(contact)), "not JSON", '{"email":"none","name":"n"}']
const input = { file: "all.jsonl" }
const everything = { structuredContent: { imported: 1200, skipped: 2 } }

const makeInbox = (more = {}) => makeFolder({ "inbox/all.jsonl": rows.join("\n"), ...more })
const filesIn = (cwd) => (existsSync(join(cwd, "contacts")) ? readdirSync(join(cwd, "contacts")) : [])
const importedIn = (cwd) => filesIn(cwd).map((name) => readFileSync(join(cwd, "contacts", name), "utf8"))
const expectAllIn = (cwd) => expect(importedIn(cwd).sort()).toEqual(rows.slice(0, -2).sort())

const answer = async ({ tasks, once }, id, approve) => {
  const [key] = Object.keys((await once(id, isAsking)).inputRequests)
  await tasks.update(id, { [key]: accept({ approve }) })
}

it("imports nothing until the user approves, and then every valid row", async () => {
  const cwd = makeInbox()
  const peer = await connectTasks({ args, cwd })
  const refused = await peer.begin("import_contacts", input)
  const approved = await peer.begin("import_contacts", input)
  const [question] = Object.values((await peer.once(approved, isAsking)).inputRequests)
  expect(question.params.message).toBe("Import 1200 contacts from all.jsonl, and skip 2 invalid rows?")

  await answer(peer, refused, false)
  expect((await peer.end(refused)).result.structuredContent).toEqual({ imported: 0, skipped: 1202 })
  expect(filesIn(cwd)).toEqual([])
  await answer(peer, approved, true)
  expect((await peer.end(approved)).result).toMatchObject(everything)
  expectAllIn(cwd)
})

it("refuses a file that is missing, outside the inbox, too large, or changed since the question", async () => {
  const mebibyte = " ".repeat(2 ** 20)
  const cwd = makeInbox({ "inbox/full.jsonl": mebibyte, "inbox/large.jsonl": `${mebibyte} `, "out.jsonl": rows[0] })
  const peer = await connectTasks({ args, cwd })
  const error = (text) => ({ isError: true, content: [{ text: expect.stringContaining(text) }] })
  const resultOf = async (file) => (await peer.end(await peer.begin("import_contacts", { file }))).result

  expect(await resultOf("none.jsonl")).toMatchObject(error("no readable file"))
  expect(await resultOf("large.jsonl")).toMatchObject(error("is over 1048576 bytes"))
  await peer.once(await peer.begin("import_contacts", { file: "full.jsonl" }), isAsking)
  const outside = await peer.tasks.callTool({ name: "import_contacts", arguments: { file: "../out.jsonl" } })
  expect(outside).toMatchObject({ kind: "result", result: error("file") })

  const id = await peer.begin("import_contacts", input)
  await peer.once(id, isAsking)
  writeFileSync(join(cwd, "inbox/all.jsonl"), rows[0])
  await answer(peer, id, true)
  expect((await peer.end(id)).result).toMatchObject(error("has changed"))
  expect(filesIn(cwd)).toEqual([])
})

it.each(stdioClients)("imports in an ordinary call for $name", async (kind) => {
  const cwd = makeInbox()
  const answers = { "elicitation/create": () => accept({ approve: true }) }
  const { call } = await connectClient(kind, { args, cwd, capabilities: { elicitation: {} }, answers })
  expect(await call("import_contacts", input)).toMatchObject(everything)
  expectAllIn(cwd)
})

it.runIf(process.getBuiltinModule("node:sqlite"))(
  "goes on after kill -9, at the question and among the rows",
  async () => {
    const cwd = makeInbox()
    const start = async () => {
      const server = await startHttp(args, { cwd, env: { TASKS_URL: "sqlite:tasks.db" } })
      return { ...(await connectTasks({ root: server.root })), stop: server.stop }
    }
    const first = await start()
    const id = await first.begin("import_contacts", input)
    await first.once(id, isAsking)
    await first.stop()

    const second = await start()
    await answer(second, id, true)
    await eventually(() => filesIn(cwd).length > 500, 40_000)
    await second.stop()

    expect((await (await start()).end(id)).result).toMatchObject(everything)
    expectAllIn(cwd)
  },
  120_000
)
