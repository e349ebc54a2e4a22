/** A config file with our own keys: what it is read as, and how each mistake is refused. */
import { readFileSync } from "node:fs"
import { dirname, join } from "node:path"
import Ajv from "ajv"
import { describe, expect, it } from "vitest"
import { parse } from "yaml"
import { FileKeys } from "../../../../src/internal/cli/config/keys.ts"
import { readConfig } from "../../../../src/internal/cli/config/read.ts"
import { jsonSchema } from "../../../../src/internal/cli/config/schema.ts"
import { makeFolder } from "../../../support/folder.ts"
import { fromRoot } from "../../../support/process.ts"

const env = {
  ADA_KEY: "hush-ada-0123456789",
  BOB_KEY: "hush-bob-0123456789",
  CLIENT_ID: "id",
  CLIENT_SECRET: "hush",
  EMPTY: ""
}
const samplesIn = (page) =>
  [...readFileSync(fromRoot(page), "utf8").matchAll(/^```yaml\n(mcpServers:.*?)^```$/gms)].map(([, text]) => text)
const [company] = samplesIn("docs/company.md")
const read = (text, name = "c.yaml") => {
  const config = readConfig(makeFolder({ "keys.txt": "cy=hush-cy-01234567890\n" }).save(name, text), env)
  return { ...config, keys: new FileKeys(config).table.all }
}
const refusalOf = (text, name?) => {
  try {
    return read(text, name) && "it was accepted"
  } catch (error) {
    return error.message.replace(/\/\S*\/(?=c\.)/, "")
  }
}
const meaningOf = ({ upstreams, apis, own, keys }) => ({
  servers: upstreams.map(({ name, prefix, options }) => [name, prefix, options]),
  apis: apis.map(({ options }) => options),
  roles: own.roles,
  keys: keys.map(({ caller, key }) => [caller, key])
})
const server = "mcpServers:\n  files:\n    command: x\n"

describe("a company's file", () => {
  it("is read into the library's options", () => {
    const { upstreams, apis, own, pins, document } = read(company)
    const folder = dirname(document.file)
    expect(upstreams).toMatchObject([
      { name: "files", prefix: "files_", options: { isolation: "shared" }, target: { command: "npx" } },
      { name: "linear", target: { url: "https://mcp.linear.app/mcp", oauth: true } },
      { name: "github", target: { env: expect.any(Function) } }
    ])
    expect(apis).toMatchObject([
      { location: join(folder, "gitea.json"), options: { prefix: "gitea_", exclude: ["method:DELETE"] } }
    ])
    expect({ pins, ...own }).toMatchObject({
      pins: join(folder, "pins.json"),
      server: { audit: join(folder, "audit.jsonl") },
      admin: { host: "127.0.0.1", port: 9090 },
      keys: [{ caller: "ada", key: env.ADA_KEY }, { caller: "bob" }],
      roles: { support: { members: ["bob"], allow: ["files_*"], deny: ["files_search*"], readOnly: true } }
    })
  })

  it.each([
    ["JSON", "c.json", JSON.stringify(parse(company))],
    ["UTF-8 with a mark and CRLF", "c.yml", `\ufeff${company.replaceAll("\n", "\r\n")}`],
    ["YAML with lone CRs", "c.yaml", company.replaceAll("\n", "\r")],
    ["UTF-16", "c.YAML", Buffer.from(`\ufeff${company}`, "utf16le")],
    ["YAML with its marks, and no last line break", "c.yaml", `---\n${company}...`],
    ["YAML with an anchor", "c.yaml", company.replace("members: [bob]", "<<: &s { members: [bob] }")]
  ])("means the same as %s", (_, name, text) => expect(meaningOf(read(text, name))).toEqual(meaningOf(read(company))))

  it("takes sizes and times as people write them, and keeps the spelling of a number", () => {
    const { upstreams, own, keys } = read(`${server}    args: [3.10, 010]
    timeout: 1.5
    rateLimit: { limit: 5, window: 2 minutes }
limits: { memory: 64MiB, maxInputBytes: 1000, drainTimeout: 500ms }
auth: { keys: { ada: [0012345678901234567890, hush-0123456789abcdef] } }
audit: "-"`)
    expect(upstreams).toMatchObject([
      {
        prefix: undefined,
        target: { args: ["3.10", "010"] },
        options: { timeout: 1500, rateLimit: { limit: 5, window: 120_000 } }
      }
    ])
    expect(own).toMatchObject({
      limits: { memory: 64 << 20, maxInputBytes: 1000, drainTimeout: 500 },
      server: { audit: "-" }
    })
    expect(keys.map(({ key }) => key)).toEqual(["0012345678901234567890", "hush-0123456789abcdef"])
  })

  const role = (fields) => `roles:\n  r:\n    members: [a]\n    ${fields}\n`
  it.each([
    ["rols: {}", "4:1: rols is not known; did you mean roles?"],
    ["    exlude: [a]", "4:5: mcpServers.files.exlude is not known; did you mean exclude?"],
    ["    autoApprove: []", "4:5: mcpServers.files.autoApprove is not known here; use command, args,"],
    ["  roles: { r: { members: [a] } }", "4:12: mcpServers.roles.r is not known here"],
    ["    isolation: all", '4:5: mcpServers.files.isolation must be "shared" or "caller"'],
    ["    timeout: soon", "4:5: mcpServers.files.timeout must be a number of seconds"],
    ["    rateLimit: { limit: 5 }", "4:5: mcpServers.files.rateLimit.window is needed"],
    ["    oauth: true", "4:5: mcpServers.files.oauth cannot go with a command"],
    ['    args: ["${account:a}"]', "4:5: mcpServers.files.args cannot have an account's token"],
    [
      '    env: { T: "${account:a}" }',
      '4:12: mcpServers.files.env.T names the account "a", which is not under accounts'
    ],
    ['  web: { url: "${env:UNSET}" }', "4:10: mcpServers.web.url needs ${env:UNSET}; set that variable"],
    ["  files: { command: y }", "4:3: this is not YAML: map keys must be unique"],
    ["\targs: []", "4:1: this is not YAML: tabs are not allowed"],
    ["apis: { files: { document: a.json } }", '4:9: apis.files would get the same prefix as "files"'],
    ["audit:\u00a0a.jsonl\npins: p.json", "this line has a no-break space"],
    ["roles:", "4:1: roles has no value; it must be an object"],
    [role("readonly: true"), "7:5: roles.r.readonly is not known; did you mean readOnly?"],
    [role("readOnly: yes"), "7:5: roles.r.readOnly must be true or false"],
    [role("deny:"), "7:5: roles.r.deny has no value; it must be a list"],
    [role("deny: files_a"), "7:5: roles.r.deny must be a list"],
    [
      role("deny: [*_delete*]"),
      "7:12: this is not YAML: a * begins an alias, and there is no such anchor; put a value"
    ],
    [role("deny: [!files_a]"), "7:12: this is not YAML: unresolved tag"],
    [role("deny: [file_a]"), "7:12: roles.r.deny[0] can match nothing"],
    [role("confirm: [delete*]"), "7:15: roles.r.confirm[0] can match nothing"],
    [role('deny: ["files_a, files_b"]'), "7:12: roles.r.deny[0] has a comma or a space"],
    [role("deny: [“files_a”]"), "7:12: roles.r.deny[0] must be in straight quotes"],
    [role("deny: [“*_delete*”]"), "7:12: roles.r.deny[0] must be in straight quotes"],
    [
      `  files_admin: { command: y }\n${role("allow: [files_*]")}`,
      "4:3: mcpServers.files_admin would be given by a role that allows files_*"
    ],
    ["auth: { keys: { a=hush } }", "4:17: auth.keys has an entry with no value"],
    ["    env: { TOKEN:hush }", "4:12: mcpServers.files.env has an entry with no value"],
    ["auth: { keys: { hush-0123456789abcdef: ada } }", "4:17: auth.keys seems to have a key in the place of a name"],
    [role("<<: *lost"), "7:5: this is not YAML: << must be followed by an alias"],
    ["auth: {}", "4:1: auth needs keys, keyFile, jwt or login"],
    ["auth: { keys: {} }", "4:1: auth holds no key"],
    ["auth: { keys: { a: ${env:ADA_KEY} } }", "put a value that has *, $, { or a colon and a space in quotes"],
    ['auth: { keys: { a: "${env:EMPTY}" } }', "4:17: auth.keys.a has a key that is empty"],
    ["auth: { keys: { a: hush hush } }", "4:17: auth.keys.a has a space"],
    ["auth: { keys: { a: true } }", "4:17: auth.keys.a must be a key, or a list of keys"],
    ['auth: { keys: { a: "hush\\q" } }', "this is not YAML: invalid escape sequence"],
    ["auth: { keyFile: keys.txt, keys: { a: hush-cy-01234567890 } }", "keys.txt:1: has the same key as a"],
    ["auth: { keyFile: lost.txt }", "4:9: auth.keyFile cannot be used: "],
    ["auth: { keys: { a: hush }, jwt: { issuer: i, audience: a } }", "4:28: auth.jwt cannot go with keys"],
    ["auth: { jwt: { issuer: login.example.com, audience: a } }", "4:16: auth.jwt.issuer must be an https URL"],
    ["auth: { login: { github: { clientId: a }, allow: [a] } }", "4:9: auth.login needs publicUrl"],
    [
      "publicUrl: https://a.example\nauth: { login: { github: { clientId: a }, allow: [example.com] } }",
      '5:43: auth.login.allow has "example.com"'
    ],
    [
      'publicUrl: https://a.example\nauth: { keys: { a@b: hush }, login: { github: { clientId: a }, allow: ["*"] } }',
      '5:17: auth.keys["a@b"] stands beside a login'
    ],
    ["accounts: { a: { issuer: ftp://a, clientId: b } }", "4:18: accounts.a.issuer must be an https URL"],
    ["accounts: { a: {} }", "4:13: accounts.a needs either secret, or a clientId"],
    ['audit: "${env:EMPTY}"', "4:1: audit is empty; is its variable set?"],
    ["admin: everywhere", "4:1: admin cannot be used: The address must be HOST:PORT"],
    ["limits: { memory: 1024 }", "4:11: limits.memory is in bytes, and must be at least"],
    ["stateKeys: [hush]", "4:13: stateKeys[0] must be 32 bytes"],
    ["redis: redis://localhost", "4:1: redis needs stateKeys"],
    ["redis: hush@localhost", "4:1: redis must look like redis://"]
  ])("refuses %j by its line and field", (text, message) => {
    const refusal = refusalOf(server + text)
    expect(refusal).toContain(message)
    expect(refusal).not.toContain("hush")
  })

  it("refuses every key with one letter dropped, doubled or in another case", () => {
    const keys = [...company.matchAll(/(?<=^| )([a-zA-Z]+)(?=: |:\n)/gm)]
    const names = ["files", "linear", "github", "gitea", "ada", "bob", "engineers", "support"]
    const slips = keys
      .filter(([key]) => !names.includes(key))
      .flatMap(({ 0: key, index }) =>
        [key.slice(1), key + key.at(-1), key.toUpperCase()].map(
          (slip) => company.slice(0, index) + slip + company.slice(index + key.length)
        )
      )
    expect(slips.length).toBeGreaterThan(80)
    expect(slips.filter((text) => !/^c\.yaml:\d+:\d+: /.test(refusalOf(text)))).toEqual([])
  })

  const json = (more, entry = {}) => JSON.stringify({ mcpServers: { files: { command: "x", ...entry } }, ...more })
  it.each([
    [json({ auht: { keys: { a: "k" } } }), "auht is not known; did you mean auth?"],
    [json({ Roles: {} }), "Roles is not known; did you mean roles?"],
    [json({}, { excludes: ["a"] }), "excludes is not known; did you mean exclude?"],
    [json({ audit: "a", theme: "dark" }), "theme is not known here"],
    [
      json({ roles: { r: { members: [], readOnly: true, x: false } } }).replace('"x":false', '"readOnly":false'),
      "this key is given twice"
    ]
  ])("does not take %s for a host's file", (text, message) => expect(refusalOf(text, "c.json")).toContain(message))

  it("says that a document at a URL is not pinned", () => {
    const { warnings } = read('apis: { a: { document: "https://example.com/a.json" } }\npins: p.json')
    expect(warnings).toEqual([expect.stringContaining("c.yaml:1:14: apis.a.document is not pinned")])
  })

  it("keeps a server's prefix while the other is disabled", () =>
    expect(read(`${server}  off: { command: y, disabled: true }`).upstreams).toMatchObject([{ prefix: "files_" }]))

  it("refuses our keys in TOML", () =>
    expect(refusalOf('[mcp_servers.a]\ncommand = "x"\nexclude = ["b"]', "c.toml")).toContain("need JSON or YAML"))

  it("takes an anchor any number of times", () => {
    const roles = Array.from({ length: 200 }, (_, at) => `  r${at}: *r\n`).join("")
    expect(Object.keys(read(`${server}roles:\n  r: &r { members: [a] }\n${roles}`).own.roles)).toHaveLength(201)
  })

  it("leaves a host's own settings alone", () => {
    const text = json(
      { admin: { secureModeEnabled: true }, apps: {}, audio: { loud: true }, author: "a" },
      { timeout: 60_000, oauth: { enabled: true } }
    )
    expect(read(text, "c.json")).toMatchObject({ own: undefined, upstreams: [{ options: {} }] })
  })

  it("has a JSON Schema, which accepts the files of the docs", async () => {
    await expect(`${JSON.stringify(jsonSchema(), undefined, 2)}\n`).toMatchFileSnapshot(
      fromRoot("docs/config.schema.json")
    )
    const accepts = new Ajv({ strict: false }).compile(jsonSchema())
    const samples = ["README.md", "docs/company.md"].flatMap(samplesIn)
    expect(samples.map((text) => [accepts(parse(text)), read(text).warnings])).toEqual([
      [true, []],
      [true, []],
      [true, []]
    ])
    expect(accepts(parse(company.replace("readOnly", "readonly")))).toBe(false)
  })
})
