import { describe, expect, it } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import * as Gateway from "../../../../src/Gateway.ts"
import * as OpenApi from "../../../../src/OpenApi.ts"
import * as Testing from "../../../../src/Testing.ts"
import { accessBy, strictest } from "../../../../src/internal/features/roles/roles.ts"
import { bin } from "../../../support/process.ts"
import { fixture } from "../../../support/programs.ts"
import { documentOf } from "../../../support/restApi.ts"

const item = (kind, upstream, ownName, annotations = {}) => ({
  kind,
  name: "served_otherwise",
  upstream,
  ownName,
  annotations
})
const tool = (upstream, ownName, readOnlyHint?) => item("tool", upstream, ownName, { readOnlyHint })
const as = (caller, groups?) => ({ caller, auth: { caller, scopes: [], claims: { groups } } })

describe("roles", () => {
  const decide = accessBy({
    engineers: { members: ["ada", "group:eng"], allow: ["*"], confirm: ["*_delete*"] },
    support: { members: ["bob", "eve", "Cy@Example.com"], allow: ["FILES_*"], deny: ["files_search*"], readOnly: true },
    searchers: { members: ["eve", "*@partner.example"], allow: ["files_search*", "my.wiki_get_page"] },
    teams: { members: ["max", "group:team-*"], allow: ["git_*"] },
    careful: { members: ["eve"], confirm: ["files_read*", "git_*"] }
  })

  it.each([
    ["an engineer", as("ada"), tool("git", "push"), "allow"],
    ["a delete, in any case", as("ada"), tool("git", "Delete_Branch"), "confirm"],
    ["a member of the group", as("zoe", ["ops", "eng"]), tool("git", "push"), "allow"],
    ["a lone group without its list", as("zoe", "eng"), tool("git", "push"), "allow"],
    ["a caller who is named as a group is", as("group:eng"), tool("git", "push"), "deny"],
    ["a group that is named as a caller is", as("zoe", ["ada"]), tool("git", "push"), "deny"],
    ["a name in another case", as("Ada"), tool("git", "push"), "deny"],
    ["an address in another case", as("cy@example.com"), tool("files", "read", true), "allow"],
    ["a pattern of addresses", as("al@partner.example"), tool("files", "search"), "allow"],
    ["an address that only looks like it", as("al@partner.example.net"), tool("files", "search"), "deny"],
    ["no caller", as(undefined), tool("git", "push"), "deny"],
    ["a tool that only reads", as("bob"), tool("files", "read", true), "allow"],
    ["a tool that does not say so", as("bob"), tool("files", "write"), "deny"],
    ["a hint that is not true itself", as("bob"), tool("files", "write", "false"), "deny"],
    ["what the role denies", as("bob"), tool("files", "search_files", true), "deny"],
    ["what one role denies and another gives", as("eve"), tool("files", "search_files", true), "allow"],
    ["a confirm of a role that gives nothing", as("eve"), tool("files", "read", true), "confirm"],
    ["a confirm of what no role gives", as("eve"), tool("git", "push"), "deny"],
    ["a name with punctuation", as("eve"), tool("my.wiki", "get/page"), "allow"],
    ["a prompt under readOnly", as("bob"), item("prompt", "files", "summary"), "allow"],
    ["another server's prompt", as("bob"), item("prompt", "git", "review"), "deny"],
    ["a resource of the server", as("bob"), item("resource", "files"), "allow"],
    ["a resource, with only some tools", as("al@partner.example"), item("resource", "files"), "deny"],
    ["another server's template", as("bob"), item("template", "git"), "deny"],
    ["the tool that connects an account", as("al@partner.example"), tool("files"), "allow"],
    ["the pages of any tool", as("al@partner.example"), tool("files", "read_more", true), "allow"],
    ["a name that only ends so", as("al@partner.example"), tool("files", "thread_more", true), "deny"],
    ["a name that only ends as call_tool", { ...as("ada"), arguments: { id: 1 } }, tool("git", "recall_tool"), "allow"],
    ["a call_tool that may run a delete", { ...as("ada"), arguments: { id: 1 } }, tool("git", "call_tool"), "confirm"],
    ["a call_tool with nothing to keep out", { ...as("max"), arguments: { id: 1 } }, tool("git", "call_tool"), "allow"],
    ["a pattern of groups", as("zoe", ["team-a"]), tool("git", "push"), "allow"],
    ["a tool of that name that writes", as("al@partner.example"), tool("files", "read_more"), "deny"],
    ["that of a server out of reach", as("bob"), tool("git"), "deny"]
  ])("decide on %s", (_, call, asked, decision) => expect(decide(call, asked)).toBe(decision))

  it("give only what both of two tables give", () => {
    const all = ["allow", "confirm", "deny"]
    const decisions = all.map((one) =>
      all.map((other) =>
        strictest(
          () => one,
          () => other
        )()
      )
    )
    expect(decisions).toEqual([all, ["confirm", "confirm", "deny"], ["deny", "deny", "deny"]])
  })

  it.each([
    [{ members: ["a"], readonly: true }, "readonly"],
    [{ members: ["a"], deny: "x_*" }, "deny"],
    [{ members: ["a"], deny: [undefined] }, "deny must hold only strings"],
    [{ allow: ["*"] }, "members is required"]
  ])("refuse the role %j", (role, text) => expect(() => Auth.roles({ role })).toThrow(text))

  it("hold for the tool that an upstream's call_tool names", async () => {
    const args = [bin, "proxy", "--tool-search", "--", process.execPath, fixture("plain-sdk")]
    const access = Auth.roles({ some: { members: ["bob"], allow: ["*"], deny: ["in_motto"], confirm: ["in_env"] } })
    const server = await Testing.start({
      items: [Gateway.mount({ command: process.execPath, args }, { name: "in" })],
      access
    })
    const client = await server.connect({ caller: "bob", can: { form: false } })
    const through = (given) => client.call("call_tool", given).then(({ text }) => text, String)
    expect(await through({ name: "echo", arguments: { text: "hi" } })).toBe("hi")
    for (const given of [{ name: "motto" }, { name: ["motto"] }, { name: "call_tool", arguments: { name: "motto" } }])
      expect(await through(given)).toContain("Unknown tool")
    expect(await through('{"name":"motto"}')).not.toContain("flow")
    expect(await through({ name: "env" })).toMatch(/^RpcError.*capabilit/)
    await server.close()
  })

  it("go by an item's own name, whatever it is served as, and hold in a search", async () => {
    const items = [
      Gateway.mount({ command: process.execPath, args: [fixture("plain-sdk")] }, { name: "plain", prefix: "x_" }),
      OpenApi.tools(documentOf({ cats: {}, dogs: {} }), {
        name: "pets",
        prefix: "y_",
        baseUrl: "http://127.0.0.1:1"
      })
    ]
    const access = Auth.roles({
      few: { members: ["bob"], allow: ["plain_*o", "pets_*"], deny: ["plain_motto", "pets_dogs"] }
    })
    const server = await Testing.start({ items, access, toolSearch: true })
    const client = await server.connect({ caller: "bob" })
    const found = async (query) => (await client.call("search_tools", { query })).text
    expect(await found("echo motto cats dogs")).toMatch(/^(?=.*x_echo)(?=.*y_cats)(?!.*(?:x_motto|y_dogs))/s)
    expect((await client.call("call_tool", { name: "x_echo", arguments: { text: "hi" } })).text).toBe("hi")
    await expect(client.call("call_tool", { name: "x_motto" })).rejects.toThrow("Unknown tool")
    await server.close()
  })
})
