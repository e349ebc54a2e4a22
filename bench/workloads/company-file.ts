/** The config files of the workload `company`. */
import { keyOf } from "../driver/http.ts"
import { fromRoot } from "./gateway.ts"

export interface Company {
  readonly servers: number
  /** Over all servers. */
  readonly tools: number
  readonly roles: number
  readonly keys: number
  /** A user who stays in a role, and has no key. */
  readonly revoked?: number
  /** One more pattern that the first role denies. */
  readonly denied?: string
  /** Whether there is one more server, which every role has. */
  readonly hasAdded?: boolean
}

export const large: Company = { servers: 30, tools: 10_000, roles: 50, keys: 1000 }

/** Each server of the large file has this many tools that every role may call without a question. */
export const freeTools = 330

export const upTo = (count: number) => Array.from({ length: count }, (_, index) => index)

export const userName = (user: number) => `user${user}`

export const toolName = (server: number | "added", tool: number) => `server-${server}_tool_${tool}`

/** A role has five servers of its own choice, and the last one. */
export const serversOf = ({ servers }: Company, role: number) => [
  ...new Set([...upTo(5).map((step) => (role + step) % servers), servers - 1])
]

const serverLines = (name: number | "added", tools: number) => [
  `  server-${name}:`,
  `    command: ${JSON.stringify(process.execPath)}`,
  `    args: ${JSON.stringify([fromRoot("build/bench/servers/catalog.js"), String(tools)])}`,
  `    prefix: server-${name}_`,
  "    isolation: shared"
]

const roleLines = (company: Company, role: number) => {
  const members = upTo(company.keys).filter((user) => user % company.roles === role)
  const servers = [...serversOf(company, role), ...(company.hasAdded ? ["added"] : [])]
  const deny = [`*_tool_${freeTools}`, ...(role === 0 && company.denied ? [company.denied] : [])]
  return [
    `  role${role}:`,
    `    members: [${members.map(userName).join(", ")}]`,
    `    allow: ${JSON.stringify(servers.map((server) => `server-${server}_*`))}`,
    ...(company.tools > freeTools
      ? [`    deny: ${JSON.stringify(deny)}`, `    confirm: ["*_tool_${freeTools + 1}"]`]
      : [])
  ]
}

export const yamlOf = (company: Company) => {
  const { servers, tools, roles, keys, revoked, hasAdded } = company
  const toolsOf = (server: number) => Math.floor((tools + server) / servers)
  const users = upTo(keys).filter((user) => user !== revoked)
  return [
    "mcpServers:",
    ...upTo(servers).flatMap((server) => serverLines(server, toolsOf(server))),
    ...(hasAdded ? serverLines("added", toolsOf(0)) : []),
    "auth:",
    "  keys:",
    ...users.map(userName).map((name) => `    ${name}: ${keyOf(name)}`),
    ...(roles > 0 ? ["roles:", ...upTo(roles).flatMap((role) => roleLines(company, role))] : []),
    ""
  ].join("\n")
}
