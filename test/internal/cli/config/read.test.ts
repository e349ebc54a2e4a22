import { readFileSync } from "node:fs"
import { homedir } from "node:os"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { readConfig } from "../../../../src/internal/cli/config/read.ts"
import { makeFolder } from "../../../support/folder.ts"
import { fromRoot } from "../../../support/process.ts"

const hosts = fromRoot("test/fixtures/hosts")
const saved = (content) => makeFolder().save("hosts.json", content)
const withServers = (mcpServers) => saved(JSON.stringify({ mcpServers }))

/** Each target by its prefix, without the mark that every command gets. */
const targetsIn = (file: string, env = {}, urls = []) => {
  const { upstreams } = readConfig(file, env, urls)
  for (const { target } of upstreams) delete target.env?.SLUICE_MCP_PARENTS
  return Object.fromEntries(upstreams.map(({ prefix = "", target }) => [prefix, target]))
}

describe("the files of hosts", () => {
  const claude = join(hosts, "claude_desktop_config.json")
  const files = {
    command: "npx",
    args: ["-y", "files-server", "C:\\Users\\Zoë\\My Documents"],
    env: { LEVEL: "debug" }
  }

  it.each([
    ["UTF-8", (text) => text],
    ["UTF-8 with a mark and CRLF", (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`],
    ["UTF-16 from PowerShell", (text) => Buffer.from(`\ufeff${text}`, "utf16le")],
    ["big-endian UTF-16", (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16()]
  ])("Claude Desktop, in %s", (_, encode) => {
    expect(targetsIn(saved(encode(readFileSync(claude, "utf8"))))).toEqual({ "": files })
  })

  it("Cline", () => {
    const file = join(hosts, "cline_mcp_settings.json")
    expect(targetsIn(file)).toEqual({
      example_com_tools_git_: { command: "uvx", args: ["git-server"], env: {} },
      docs_: { url: "https://docs.example.com/mcp", headers: {} },
      events_: { url: "https://events.example.com/sse", headers: {} }
    })
    expect(readConfig(file, {}).upstreams.map(({ exclude }) => exclude)).toEqual([[], ["publish"], []])
  })

  it("Cursor", () => {
    expect(targetsIn(join(hosts, "cursor.json"), { TOKEN: "a$&${env:TOKEN}" })).toEqual({
      notes_: { command: join(homedir(), "notes"), args: [], env: { KEY: "a$&${env:TOKEN}", PORT: "8080" } },
      tracker_: { url: "https://tracker.example.com/mcp", headers: { Authorization: "Bearer a$&${env:TOKEN}" } }
    })
  })

  it("VS Code's mcp.json", () => {
    expect(targetsIn(join(hosts, ".vscode/mcp.json"), { SLUICE_MCP_INPUT_API_KEY: "k" })).toEqual({
      local_: {
        command: "node",
        args: [`${hosts}/server.js`, "--region", "eu"],
        env: { DATABASE: "a b", MODE: "own" },
        cwd: hosts
      },
      remote_: { url: "https://example.com/mcp", headers: { "X-API-Key": "k" } }
    })
  })

  it("VS Code's settings.json, nested or dotted", () => {
    expect(targetsIn(join(hosts, ".vscode/settings.json"))[""].args).toEqual(["time-server"])
    expect(targetsIn(saved('{"mcp.servers":{"a":{"command":"x","args":[3.10]}}}'))[""].args).toEqual(["3.10"])
  })

  it("Claude Code's variables", () => {
    const file = withServers({ a: { command: "x", args: ["${SET}", "${UNSET:-else}", "${UNSET}", "${1%.*}"] } })
    expect(targetsIn(file, { SET: "set" })[""].args).toEqual(["set", "else", "${UNSET}", "${1%.*}"])
    expect(readConfig(file, { SET: "set" }).warnings).toEqual([expect.stringContaining("args[2] names ${UNSET}")])
  })
})

describe("a server that cannot start as it asks", () => {
  it.each([
    [{ args: ["${input:my-key}"] }, "args[0] needs ${input:my-key}; set the variable SLUICE_MCP_INPUT_MY_KEY"],
    [{ args: ["${env:DATA}/"] }, "args[0] needs ${env:DATA}; set that variable"],
    [{ cwd: "${config:root}" }, "cwd needs ${config:root}; only the editor knows that"],
    [{ envFile: "none.env" }, "none.env does not exist"],
    [{ sandboxEnabled: true }, "sandboxEnabled asks for a sandbox"]
  ])("is left out for %j, and the other keeps its prefix", (more, why) => {
    const file = withServers({ a: { command: "x", ...more }, b: { command: "y" } })
    expect(readConfig(file, {})).toMatchObject({
      upstreams: [{ prefix: "b_" }],
      warnings: [expect.stringContaining(why)]
    })
    expect(() => readConfig(withServers({ a: { command: "x", ...more } }), {})).toThrow(why)
  })
})

describe("this very proxy", () => {
  it("is passed over, by its command or by its URL, and another proxy is not", () => {
    const { cwd, save } = makeFolder()
    const mcpServers = {
      self: { command: "npx", args: ["-y", "sluice-mcp", "proxy", "--config", join(cwd, "hosts.json")] },
      relative: { command: "sluice-mcp", args: ["proxy", "--config=hosts.json"], cwd },
      listening: { url: "http://LOCALHOST:8081/mcp" },
      other: { command: "sluice-mcp", args: ["proxy", "--config", "other.json"] },
      near: { url: "http://localhost:808/mcp" }
    }
    const file = save("hosts.json", JSON.stringify({ mcpServers }))
    expect(Object.keys(targetsIn(file, {}, ["http://localhost:8081"]))).toEqual(["other_", "near_"])
  })

  it("refuses the file one level down, when a script hides it", () => {
    const file = withServers({ hidden: { command: "start.sh" } })
    expect(() => readConfig(file, readConfig(file, {}).upstreams[0].target.env)).toThrow(
      "lists the proxy that serves it"
    )
  })
})

describe("a file as a host really has it", () => {
  const inFile = (name, content, env = {}) => {
    const file = makeFolder().save(name, typeof content === "string" ? content : JSON.stringify(content))
    return { file, targets: targetsIn(file, env), ...readConfig(file, env) }
  }
  const good = { url: "https://example.com/mcp" }

  it.each([
    [{ type: "http", url: "" }, "a.url is empty"],
    [{ url: "  " }, "a.url is empty"],
    [{ type: "http", url: "${NOT_SET}" }, "needs ${NOT_SET}"],
    [{ url: "https://${NOT_SET}/mcp" }, "needs ${NOT_SET}"],
    [{ url: "${NOT_SET:-}" }, "a.url is empty"],
    [{ command: " " }, "a.command is empty"],
    [{ source: "extension", settings: {} }, "is started by an extension"],
    [{ ...good, bearer_token_env_var: "NOT_SET" }, "names NOT_SET"]
  ])("leaves out %j, and serves the others", (a, why) => {
    const { targets, warnings, absent } = inFile("mcp.json", { mcpServers: { a, b: good } })
    expect([Object.keys(targets), absent]).toEqual([["b_"], ["a"]])
    expect(warnings).toEqual([expect.stringContaining(why)])
  })

  it("finds a plugin's servers at the top, and its folder", () => {
    const own = { command: "${CLAUDE_PLUGIN_ROOT}/serve", args: ["${CLAUDE_PROJECT_DIR}"] }
    const { file, targets } = inFile(".mcp.json", { _comment: "Ours", own, remote: good, other: { a: 1 } })
    expect(targets).toMatchObject({ own_: { command: join(file, "../serve"), args: [process.cwd()] }, remote_: good })
    expect(Object.keys(targets)).toHaveLength(2)
  })

  it.each([
    [{ mcp: { excluded: ["B"] } }, ["a_", "c_"]],
    [{ mcp: { allowed: ["a", "b", "c"], excluded: ["a"] } }, ["b_", "c_"]],
    [{ allowMCPServers: ["a", "b"] }, ["a_", "b_"]]
  ])("honours Gemini's %j", (choice, names) => {
    const { targets } = inFile("settings.json", { ...choice, mcpServers: { a: good, b: good, c: good } })
    expect(Object.keys(targets)).toEqual(names)
  })

  it("fills in $NAME anywhere for Gemini, and for others only where it stands alone", () => {
    const a = { command: "x", args: ["echo $TOKEN"], env: { A: "$TOKEN", B: "pa$TOKEN" } }
    const file = { mcpServers: { a, b: { ...good, headers: { Authorization: "Bearer $TOKEN" } } } }
    const b_ = { headers: { Authorization: "Bearer t" } }
    expect(inFile(".gemini/settings.json", file, { TOKEN: "t" }).targets).toMatchObject({
      a_: { args: ["echo t"], env: { A: "t", B: "pat" } },
      b_
    })
    expect(inFile("mcp.json", file, { TOKEN: "t" }).targets).toMatchObject({
      a_: { args: ["echo $TOKEN"], env: { A: "t", B: "pa$TOKEN" } },
      b_
    })
  })

  it.each([
    [{ tools: ["read"] }, ["read"]],
    [{ tools: ["*"] }, ["*"]],
    [{ tools: [] }, []],
    [{ tools: { read: { approve: true } } }, undefined]
  ])("takes %j for the tools to serve", (more, include) => {
    expect(inFile("mcp.json", { mcpServers: { a: { ...good, ...more } } }).upstreams[0].include).toEqual(include)
  })

  it("reads Codex's TOML", () => {
    const text = `\ufeffmodel = "any"\r
[mcp_servers.files]\r
command = 'C:\\Tools\\npx'\r
args = ["-y", 8080, 12345678901234567890]\r
env_vars = ["PASSED", "NOT_SET"]\r
enabled_tools = ["read"]\r
disabled_tools = ["write"]\r
[mcp_servers.files.env]\r
LEVEL = "debug"\r
[mcp_servers."the tracker"]\r
url = "https://example.com/mcp"\r
bearer_token_env_var = "TOKEN"\r
http_headers = { "X-Team" = "a" }\r
env_http_headers = { "X-Key" = "PASSED", "X-None" = "NOT_SET" }\r
[mcp_servers.off]\r
command = "x"\r
enabled = false`
    const { targets, upstreams } = inFile("config.toml", text, { PASSED: "p", TOKEN: "t" })
    expect(targets).toEqual({
      files_: {
        command: "C:\\Tools\\npx",
        args: ["-y", "8080", "12345678901234567890"],
        env: { PASSED: "p", LEVEL: "debug" }
      },
      the_tracker_: { ...good, headers: { "X-Team": "a", "X-Key": "p", Authorization: "Bearer t" } }
    })
    expect(upstreams[0]).toMatchObject({ include: ["read"], exclude: ["write"] })
    expect(() => inFile("config.toml", '[mcp_servers.a]\ncommand = "secret')).toThrow(
      /config.toml:2:\d+: this is not TOML: (?!.*secret)/s
    )
    expect(() => inFile("config.toml", '[mcp_servers.a]\ncommand = "x"\nargs = "-y"')).toThrow(
      "config.toml: mcp_servers.a.args must be an array"
    )
  })

  it("reads both forms of Zed's context_servers", () => {
    const program = { args: ["-y"], env: { A: "1" } }
    const context_servers = {
      a: { source: "custom", command: "x", ...program },
      b: { command: { path: "x", ...program }, settings: {} },
      c: good
    }
    const { targets } = inFile("settings.json", { theme: "One Dark", context_servers })
    expect(targets).toEqual({
      a_: { command: "x", ...program },
      b_: { command: "x", ...program },
      c_: { ...good, headers: {} }
    })
  })
})

describe("a bad file", () => {
  it.each([
    ["", "hosts.json is empty"],
    ["[]", "hosts.json:1:1: the file must be an object, not array"],
    ["{}", 'hosts.json has no server under "mcpServers" or "servers"'],
    ['{\n"servers": {}\n"a": 1}', "hosts.json:3:1: this is not JSON: comma expected"],
    ['{"servers": {"a": {"command": "C:\\Program"}}}', "write each backslash of a path twice"],
    ['{"servers": []}', "hosts.json:1:13: servers must be an object, not array"],
    [Buffer.from('{"é":1}', "latin1"), "hosts.json is not UTF-8"]
  ])("%j is refused", (content, problem) => {
    expect(() => readConfig(saved(content), {})).toThrow(problem)
  })

  it.each([
    ["x", "a must be an object, not string"],
    [{}, "a needs either a command or a url"],
    [{ command: "x", url: "https://example.com" }, "a needs either a command or a url"],
    [{ url: "https://example.com", headers: { A: "Bearer\u00a0secret" } }, "a.headers.A must be one line of ASCII"],
    [{ command: ["x"] }, "a.command must be a string, not array"],
    [{ command: "x", args: "-y" }, "a.args must be an array, not string"],
    [{ command: "x", args: [null] }, "a.args[0] must be a string, not null"],
    [{ command: "x", env: { "A B": {} } }, 'a.env["A B"] must be a string, not object'],
    [{ command: "x", disabled: "true" }, "a.disabled must be true or false, not string"],
    [{ command: "x", type: "ws" }, "a.type must be stdio, http or sse"],
    [{ command: "x", type: "http" }, "a needs a url for its type"],
    [{ url: "localhost:3000/secret" }, "a.url must be an http or https URL"],
    [{ url: "https://example.com", headers: { A: "secret\nB: 1" } }, "a.headers.A must be one line of ASCII"]
  ])("the entry %j is refused by its field, without its value", (a, problem) => {
    const read = () => readConfig(withServers({ a, b: { command: "y" } }), {})
    expect(read).toThrow(/hosts\.json:1:\d+: mcpServers\.(?!.*secret)/)
    expect(read).toThrow(problem)
  })

  it("is refused when two names give one prefix, or nothing is enabled", () => {
    expect(() => readConfig(withServers({ "a b": { command: "x" }, "a.b": { command: "x" } }), {})).toThrow(
      "same prefix"
    )
    expect(() => readConfig(withServers({ a: { command: "x", enabled: false } }), {})).toThrow("no enabled server")
  })
})
