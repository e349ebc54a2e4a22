/**
 * The client that the conformance suite tests: `sluice-mcp proxy`, in front of the scenario's server. The official client
 * stands in for the host behind it, which fills in forms and verifies skills. A script stands in for the browser.
 */
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { Client } from "@modelcontextprotocol/client"
import { SkillsClient } from "@modelcontextprotocol/client/ext/skills"
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio"

const { MCP_CONFORMANCE_SCENARIO: scenario, MCP_CONFORMANCE_CONTEXT: context = "{}" } = process.env
const fromRoot = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url))

const capabilities = { elicitation: { form: { applyDefaults: true } }, sampling: {}, roots: {} }
const client = new Client({ name: "host", version: "1" }, { capabilities })
client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: {} }))
const { client_id: registered, client_secret: secret = "", toolCalls } = JSON.parse(context)
const clientId = scenario === "auth/basic-cimd" ? "https://conformance-test.local/client-metadata.json" : registered
const state = mkdtempSync(join(tmpdir(), "conformance-state-"))
process.on("exit", () => rmSync(state, { recursive: true, force: true }))
const env = {
  BROWSER: `"${process.execPath}" "${fromRoot("test/fixtures/user.mjs")}"`,
  SLUICE_MCP_STATE_DIR: state,
  SLUICE_MCP_CLIENT_SECRET: secret
}
const args = [
  fromRoot("dist/bin.js"),
  "proxy",
  "--url",
  process.argv.at(-1),
  ...(clientId ? ["--client-id", clientId] : [])
]
await client.connect(new StdioClientTransport({ command: process.execPath, args, env }))

const useSkills = async () => {
  const skills = new SkillsClient(client)
  const [skill] = (await skills.list()).skills
  if (scenario.includes("verify")) for (const { uri } of skill.resources) await skills.read(skill, uri)
}

const useEverything = async () => {
  const tools = (await client.listTools()).tools.filter(({ name }) => name !== "read_more")
  const given = { add_numbers: { a: 1, b: 2 }, json_schema_echo: { schema: tools[0]?.inputSchema } }
  const isWanted = ({ name }) => !scenario.startsWith("json-schema") || name in given
  const calls = toolCalls ?? tools.filter(isWanted).map(({ name }) => ({ name, arguments: given[name] ?? {} }))
  await Promise.all(calls.map((call) => client.callTool(call)))
  for (const { uri } of (await client.listResources()).resources) await client.readResource({ uri })
  for (const { name } of (await client.listPrompts()).prompts) await client.getPrompt({ name })
}

await (scenario.startsWith("sep-2640") ? useSkills() : useEverything()).finally(() => client.close())
