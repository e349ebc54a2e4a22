/**
 * The client that the conformance suite tests: `sluice-mcp proxy`, in front of the scenario's server. The official client
 * stands in for the host behind it, which fills in forms and verifies skills.
 */
import { fileURLToPath } from "node:url"
import { Client } from "@modelcontextprotocol/client"
import { SkillsClient } from "@modelcontextprotocol/client/ext/skills"
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio"

const { MCP_CONFORMANCE_SCENARIO: scenario, MCP_CONFORMANCE_CONTEXT: context = "{}" } = process.env
const bin = fileURLToPath(new URL("../dist/bin.js", import.meta.url))

const capabilities = { elicitation: { form: { applyDefaults: true } }, sampling: {}, roots: {} }
const client = new Client({ name: "host", version: "1" }, { capabilities })
client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: {} }))
await client.connect(
  new StdioClientTransport({ command: process.execPath, args: [bin, "proxy", "--url", process.argv.at(-1)] })
)

const useSkills = async () => {
  const skills = new SkillsClient(client)
  const [skill] = (await skills.list()).skills
  if (scenario.includes("verify")) for (const { uri } of skill.resources) await skills.read(skill, uri)
}

const useEverything = async () => {
  const tools = (await client.listTools()).tools.filter(({ name }) => name !== "read_more")
  const given = { add_numbers: { a: 1, b: 2 }, json_schema_echo: { schema: tools[0]?.inputSchema } }
  const isWanted = ({ name }) => !scenario.startsWith("json-schema") || name in given
  const calls =
    JSON.parse(context).toolCalls ?? tools.filter(isWanted).map(({ name }) => ({ name, arguments: given[name] ?? {} }))
  await Promise.all(calls.map((call) => client.callTool(call)))
  for (const { uri } of (await client.listResources()).resources) await client.readResource({ uri })
  for (const { name } of (await client.listPrompts()).prompts) await client.getPrompt({ name })
}

await (scenario.startsWith("sep-2640") ? useSkills() : useEverything()).finally(() => client.close())
