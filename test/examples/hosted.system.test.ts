import { describe, expect, it } from "vitest"
import { connectClient, httpClients } from "../support/clients.ts"
import { startApplication } from "../support/examples.ts"
import { openSession, post } from "../support/http.ts"
import { eventually, initialize, request } from "../support/wire.ts"

const as = (key: string) => ({ authorization: `Bearer ${key}` })
const uri = (title: string) => `notes://note/${title}`

const signIn = async (kind, root: string, key: string) => {
  const user = { heard: [], questions: [], answer: { action: "accept", content: { sure: true } } }
  const { client, call } = await connectClient(kind, {
    root,
    headers: as(key),
    capabilities: { elicitation: {} },
    answers: { "elicitation/create": ({ message }) => (user.questions.push(message), user.answer) },
    notifications: {
      "notifications/resources/updated": ({ uri }) => user.heard.push(uri),
      "notifications/tools/list_changed": () => user.heard.push("tools")
    }
  })
  return Object.assign(user, {
    client,
    call,
    tools: async () => (await client.listTools()).tools.map(({ name }) => name),
    titles: async () => (await call("list_notes")).structuredContent.titles,
    subscribe: (uris: Array<string>) =>
      kind.stateless
        ? client.listen({ toolsListChanged: true, resourceSubscriptions: uris })
        : Promise.all(uris.map((uri) => client.subscribeResource({ uri })))
  })
}

const kinds = httpClients.filter(({ sdk, stateless }) => sdk === 1 || stateless)

describe.each(kinds)("$name", (kind) => {
  it("sees only its own tenant's tools, results and changes", async () => {
    const { root } = await startApplication("hosted")
    const [north, south, reader] = await Promise.all(
      ["north-admin", "south-admin", "north-reader"].map((key) => signIn(kind, root, key))
    )
    await Promise.all([north, south].map((user) => user.subscribe([uri("plan"), uri("end")])))
    // A client opens its standing stream in the background.
    for (const user of [north, south]) {
      await eventually(
        async () =>
          (await user.call("save_note", { title: "plan", text: crypto.randomUUID() })) && user.heard.length > 0
      )
    }
    /** Whatever a user was going to hear has come before this. */
    const drain = async (user) => {
      await user.call("save_note", { title: "end", text: crypto.randomUUID() })
      await eventually(() => user.heard.includes(uri("end")))
      return user.heard.splice(0).slice(0, -1)
    }
    for (const user of [north, south]) await drain(user)

    await north.call("save_note", { title: "plan", text: "two words" })
    await north.call("save_note", { title: "private", text: "three" })
    await north.call("enable_word_count")
    expect(await drain(north)).toEqual([uri("plan"), "tools"])
    expect(await drain(south)).toEqual([])

    expect(await reader.tools()).toEqual(["list_notes", "north_word_count"])
    expect(await south.tools()).toEqual(["list_notes", "save_note", "delete_note", "audit_log", "enable_word_count"])
    expect((await reader.call("north_word_count")).content[0].text).toBe("4")
    await expect(south.call("north_word_count")).rejects.toThrow("Unknown tool")
    await expect(reader.call("delete_note", { title: "plan" })).rejects.toThrow("Unknown tool")

    expect(await reader.titles()).toEqual(["plan", "end", "private"])
    expect(await south.titles()).toEqual(["plan", "end"])
    expect((await south.client.listResources()).resources.map(({ name }) => name)).toEqual(["plan", "end"])
    expect((await reader.client.readResource({ uri: uri("plan") })).contents[0].text).toBe("two words")
    await expect(south.client.readResource({ uri: uri("private") })).rejects.toThrow("not found")
    const { entries } = (await south.call("audit_log")).structuredContent
    expect(new Set(entries.map(({ user }) => user))).toEqual(new Set(["south-admin"]))
  })

  it("is asked before a delete, which is audited once", async () => {
    const admin = await signIn(kind, (await startApplication("hosted")).root, "north-admin")
    await admin.call("save_note", { title: "plan", text: "" })
    const yes = admin.answer
    admin.answer = { action: "decline" }
    expect((await admin.call("delete_note", { title: "plan" })).isError).toBe(true)
    expect(await admin.titles()).toEqual(["plan"])
    admin.answer = yes
    await admin.call("delete_note", { title: "plan" })
    expect(await admin.titles()).toEqual([])
    await admin.call("delete_note", { title: "plan" })

    expect(admin.questions).toEqual(Array(2).fill('Delete "plan" for good?'))
    const { entries } = (await admin.call("audit_log")).structuredContent
    expect(entries.filter(({ name }) => name === "delete_note").map(({ outcome }) => outcome)).toEqual([
      "declined",
      "ok",
      "error"
    ])
  })
})

it("lets nobody in without a key, or into another's session", async () => {
  const { root } = await startApplication("hosted")
  expect((await post(`${root}/mcp`, initialize())).status).toBe(401)
  expect((await fetch(`${root}/sse`, { headers: as("unknown") })).status).toBe(401)
  expect(await (await fetch(`${root}/me`, { headers: as("south-reader") })).json()).toMatchObject({ tenant: "south" })
  const { headers } = await openSession(root, { headers: as("north-admin") })
  expect((await post(`${root}/mcp`, request(1, "tools/list"), { ...headers, ...as("south-admin") })).status).toBe(404)
})
