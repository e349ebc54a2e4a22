/** The shape of a config file that has any key of ours. Editors get the same as a JSON Schema. */
import * as JsonSchema from "effect/JsonSchema"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as SchemaIssue from "effect/SchemaIssue"
import { isObject, type JsonObject, objectOrEmpty, typeOf } from "../../base/json.ts"
import { prefixPattern } from "../../base/names.ts"
import { type Field, nameOf } from "./document.ts"
import type { Path } from "./syntax.ts"

const { String: Text, Union, Struct, Array: List } = Schema

const optional = <S extends Schema.Top>(schema: S, description: string): Schema.optionalKey<S["Rebuild"]> =>
  Schema.optionalKey(schema.annotate({ description }))

const byName = <S extends Schema.Top>(schema: S): Schema.$Record<typeof Text, S> => Schema.Record(Text, schema)

const like = (pattern: RegExp, expected: string): typeof Text => Text.check(Schema.isPattern(pattern, { expected }))

const Flag = Schema.Boolean
const Word = like(/\S/, "a string that is not empty")
/** A word processor's quotes would be part of the pattern, which would then match nothing. */
const Unquoted = Word.check(Schema.isPattern(/^[^“”‘’„]*$/, { expected: "in straight quotes, or in none" }))
const Words = List(Unquoted)
/** People write a port or a switch without quotes. */
const Scalar = Union([Text, Schema.Finite, Schema.Boolean]).annotate({ expected: "a string" })
const Count = Schema.Int.check(Schema.isGreaterThan(0, { expected: "a whole number above 0" }))
const aSize = "a number of bytes, or a size such as 50KiB or 512M"
const Size = Union([Count, like(/^\d+(\.\d+)? ?([kmgtKMGT]i?)?[bB]?$/, aSize)]).annotate({ expected: aSize })

const millisIn = {
  ms: 1,
  millis: 1,
  s: 1000,
  second: 1000,
  m: 60_000,
  minute: 60_000,
  h: 3_600_000,
  hour: 3_600_000,
  d: 86_400_000,
  day: 86_400_000
} as const
const timePattern = new RegExp(String.raw`^(\d+(?:\.\d+)?) ?(?:(${Object.keys(millisIn).join("|")})s?)?$`)
const aTime = "a number of seconds, or a time such as 500ms, 30s or 2 minutes"
const Time = Union([
  Schema.Finite.check(Schema.isGreaterThan(0, { expected: aTime })),
  like(timePattern, aTime)
]).annotate({ expected: aTime })

export const millisOf = (time: typeof Time.Type): number => {
  const [, amount = time, unit = "s"] = timePattern.exec(String(time)) ?? []
  return Math.ceil(Number(amount) * millisIn[unit as keyof typeof millisIn])
}

const policy = {
  prefix: optional(
    like(prefixPattern, "at most 64 letters, digits, _, - and ."),
    "Goes before each name. The default is the server's name and _, unless it is the only server."
  ),
  include: optional(Words, "Serves only the names that match. * matches any text."),
  exclude: optional(Words, "Leaves out the names that match."),
  timeout: optional(Time, "How long one call may run."),
  rateLimit: optional(
    Struct({ limit: Count, window: Time }),
    "How many calls of each tool a caller may make in a window of time."
  ),
  headers: optional(byName(Scalar), "Headers for each request. They may hold ${env:NAME} and ${account:NAME}."),
  disabled: optional(Flag, "Passes over this entry.")
}

const Server = Struct({
  command: optional(Text, "A program that speaks MCP on its standard streams."),
  args: optional(List(Scalar), "The program's arguments."),
  env: optional(byName(Scalar), "The program's variables. They may hold ${env:NAME} and ${account:NAME}."),
  envFile: optional(Word, "A file of NAME=VALUE lines."),
  cwd: optional(Word, "The folder in which the program starts."),
  url: optional(Text, "A server that speaks Streamable HTTP or HTTP+SSE."),
  type: optional(Word, "stdio, http or sse. The proxy finds this out itself."),
  oauth: optional(
    Union([
      Flag,
      Struct({
        clientId: Schema.optionalKey(Word),
        clientSecret: Schema.optionalKey(Word),
        scopes: Schema.optionalKey(Words)
      })
    ]),
    "Has each caller sign in to this server as themselves."
  ),
  isolation: optional(
    Schema.Literals(["shared", "caller"]),
    "One process for all callers, or one for each session too. By default each known caller has one."
  ),
  maxProcesses: optional(Count, "How many callers may have their own process at once. The default is 16."),
  ...policy
})

const Api = Struct({
  document: Word.annotate({ description: "The file or the URL of an OpenAPI document." }),
  baseUrl: optional(Word, "Where requests go. The default is the document's first server."),
  account: optional(Word, "The account whose token each caller sends, as Authorization: Bearer."),
  readOnly: optional(Flag, "Serves only GET, HEAD, OPTIONS and QUERY."),
  ...policy
})

const client = {
  clientId: Word.annotate({ description: "The id of the client that you have registered there." }),
  clientSecret: optional(Word, "That client's secret."),
  scopes: optional(Words, "The scopes to ask for.")
}

const issuer = optional(Word, "The URL of a service that publishes its endpoints, as every OpenID provider does.")

const service = {
  ...client,
  basicAuth: optional(Flag, "Sends the client's secret in the Authorization header."),
  parameters: optional(byName(Text), "More parameters for the page that users are sent to.")
}

const Account = Struct({
  secret: optional(Word, "For a key that each user pastes: what to paste, such as Your GitHub token."),
  label: optional(Word, "What the pages call an account that is connected by OAuth."),
  issuer,
  authorizationUrl: optional(Word, "Where users are sent, for a service without an issuer."),
  tokenUrl: optional(Word, "Where codes are exchanged, for a service without an issuer."),
  ...service,
  clientId: Schema.optionalKey(client.clientId)
})

const Auth = Struct({
  keys: optional(
    byName(
      Union([Text, Schema.Finite, List(Union([Text, Schema.Finite]))]).annotate({
        expected: "a key, or a list of keys"
      })
    ),
    "The API key of each caller, or a list of them."
  ),
  keyFile: optional(Word, "A file with CALLER=KEY on each line."),
  jwt: optional(
    Struct({
      issuer: Word,
      audience: Union([Word, Words]),
      issuerAliases: Schema.optionalKey(Words),
      clientsWithoutAudience: Schema.optionalKey(Words),
      jwksUrl: Schema.optionalKey(Word),
      scopes: Schema.optionalKey(Words),
      scopeClaims: Schema.optionalKey(Words),
      scopePrefix: Schema.optionalKey(Word),
      allowIdTokenClaims: Schema.optionalKey(Flag)
    }),
    "Requires an access token from this issuer. These are the options of Auth.jwt."
  ),
  login: optional(
    Struct({
      provider: optional(Struct({ issuer: Word, ...service }), "An OpenID provider, such as Google or Entra."),
      github: optional(Struct({ ...client, url: Schema.optionalKey(Word) }), "GitHub, in the place of provider."),
      allow: Words.annotate({ description: "Who may sign in, such as *@example.com." }),
      privateClientHosts: Schema.optionalKey(Words)
    }),
    "Signs users in. These are the options of Auth.login."
  )
})

const Role = Struct({
  members: Words.annotate({ description: "Callers by name, patterns such as *@example.com, and group:NAME." }),
  allow: optional(Words, "Patterns of <server>_<its own name>, such as files_*."),
  deny: optional(Words, "What this role does not give, although allow matches it."),
  confirm: optional(Words, "What the members are asked about before each use."),
  readOnly: optional(Flag, "Gives only the tools that have readOnlyHint.")
})

const Address = Union([Word, Schema.Int]).annotate({ expected: "HOST:PORT" })

const own = {
  apis: optional(byName(Api), "REST APIs, by name. Each operation is a tool."),
  accounts: optional(byName(Account), "The accounts that each user connects once, for ${account:NAME}."),
  auth: optional(Auth, "Who may come in: keys, a keyFile, jwt or login. Keys may stand beside a login."),
  roles: optional(byName(Role), "Who may use what. Whatever no role allows is denied."),
  audit: optional(Word, 'A file that gets one line of JSON for each call, or "-" for stderr.'),
  pins: optional(Word, "A file that records each server's tools, so that one which changes is withheld."),
  admin: optional(
    Union([Address, Struct({ address: Address, key: Schema.optionalKey(Word) })]),
    "Where to serve metrics and the status page. Beyond loopback it needs a key."
  ),
  limits: optional(
    Struct({
      memory: Schema.optionalKey(Size),
      maxInputBytes: Schema.optionalKey(Size),
      maxOutputBytes: Schema.optionalKey(Size),
      maxMessageBytes: Schema.optionalKey(Size),
      maxDepth: Schema.optionalKey(Count),
      maxConcurrentRequests: Schema.optionalKey(Count),
      maxWaitingRequests: Schema.optionalKey(Count),
      maxBatchSize: Schema.optionalKey(Schema.Int),
      requestTimeout: Schema.optionalKey(Time),
      drainTimeout: Schema.optionalKey(Time)
    }),
    "Limits on sizes, concurrency and time."
  ),
  redis: optional(
    Union([Word, Struct({ url: Word, prefix: Schema.optionalKey(Word) })]),
    "The Redis that several nodes share. It needs stateKeys."
  ),
  stateKeys: optional(Words, "Keys of 32 bytes in base64, which encrypt logins and accounts. The first one encrypts."),
  publicUrl: optional(Word, "Where clients reach this server, behind a reverse proxy."),
  toolSearch: optional(Flag, "Lists search_tools and call_tool in the place of the tools.")
}

const File = Struct({
  $schema: Schema.optionalKey(Text),
  mcpServers: optional(byName(Server), "The MCP servers, by name."),
  servers: optional(byName(Server), "The same as mcpServers."),
  ...own
}).annotate({ title: "The config file of sluice-mcp proxy" })

export const authKeys: ReadonlyArray<string> = Object.keys(Auth.fields)

export type File = typeof File.Type
export type ServerEntry = typeof Server.Type
export type ApiEntry = typeof Api.Type

export const jsonSchema = (): JsonObject => {
  const { schema, definitions } = JsonSchema.toDocumentDraft07(
    Schema.toJsonSchemaDocument(File, { onExcessProperty: "error" })
  )
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    ...schema,
    ...(Object.keys(definitions).length > 0 && { definitions })
  }
}

/** Whether two keys differ only in case, in `_` and `-`, and in one letter that is added, changed or swapped with the next. */
const isNear = (given: string, known: string): boolean => {
  const [a, b] = [given, known].map((key) => key.toLowerCase().replace(/[\s_:-]/g, "")) as [string, string]
  const at = Array.from(a).findIndex((letter, index) => letter !== b[index])
  if (at === -1) return b.length <= a.length + 1
  const rest = (left: number, right: number): boolean => a.slice(at + left) === b.slice(at + right)
  return rest(1, 1) || rest(1, 0) || rest(0, 1) || (rest(2, 2) && a[at] === b[at + 1] && a[at + 1] === b[at])
}

/** The keys that keep something out. A file in which one of them is misspelt must not pass for a host's. */
const guards = { auth: "object", roles: "object", audit: "string", pins: "string" }
const serverGuards = ["include", "exclude", "isolation", "rateLimit"]

/** Hosts have `timeout`, an object as `oauth` and settings under `admin`, all with other meanings. */
export const isOurs = (root: Field, servers: ReadonlyArray<Field>): boolean => {
  const isOwn = ({ key, value }: Field): boolean =>
    key === "admin" && isObject(value)
      ? "address" in value
      : Object.hasOwn(own, key) ||
        Object.entries(guards).some(([guard, type]) => typeOf(value) === type && isNear(key, guard))
  const isOwnInServer = ([key, value]: readonly [string, unknown]): boolean =>
    ["prefix", "maxProcesses"].includes(key) ||
    (key === "oauth" && value === true) ||
    serverGuards.some((guard) => isNear(key, guard))
  const isServer = ({ value }: Field): boolean => servers.some((server) => server.value === value)
  return (
    root.document.syntax === "YAML" ||
    root.members().some((member) => !isServer(member) && isOwn(member)) ||
    servers.some(({ value }) => Object.entries(objectOrEmpty(value)).some(isOwnInServer))
  )
}

const unknownKey = (issue: SchemaIssue.UnexpectedKey, key: string): string => {
  const known = issue.ast._tag === "Objects" ? issue.ast.propertySignatures.map(({ name }) => String(name)) : []
  const near = known.find((name) => isNear(key, name))
  return near === undefined ? `is not known here; use ${known.join(", ")}` : `is not known; did you mean ${near}?`
}

const inWords: Readonly<Record<string, string>> = {
  object: "an object",
  array: "a list, such as [one, another]",
  string: "a string",
  number: "a number",
  boolean: "true or false"
}

/** The problem at the end of the first path that has one. Of a union, only the members of the right type are looked at. */
const problemIn = (issue: SchemaIssue.Issue, path: Path): readonly [Path, string] => {
  if (issue._tag === "Pointer") return problemIn(issue.issue, [...path, ...(issue.path as Path)])
  if (issue._tag === "UnexpectedKey") return [path, unknownKey(issue, String(path.at(-1)))]
  if (issue._tag === "MissingKey") return [path, "is needed"]
  const [first] = "issues" in issue ? issue.issues : []
  if (first !== undefined) return problemIn(first, path)
  const expected = SchemaIssue.makeFormatterDefault()(issue)
    .replace(/^Expected /, "")
    .split(" | ")
  return [path, `must be ${expected.map((kind) => inWords[kind] ?? kind).join(" or ")}`]
}

const decode = Schema.decodeUnknownResult(File, { onExcessProperty: "error" })

/** Throws an error that names the line and the field. */
export const checkShape = (root: Field): void => {
  const [repeated] = root.document.parsed.repeated ?? []
  if (repeated !== undefined) throw root.document.refusal(repeated)
  const result = decode(root.value)
  if (Result.isSuccess(result)) return
  const [path, problem] = problemIn(result.failure.issue, [])
  const field = root.at(path)
  // In brackets, `NAME=SECRET` is a name with no value.
  if (field.value === null && ["keys", "env", "headers"].includes(path.at(-2) as string))
    throw new Error(`${field.line}: ${nameOf(path.slice(0, -1))} has an entry with no value; write NAME: VALUE`)
  throw new Error(
    field.says(field.value === null && problem.startsWith("must") ? `has no value; it ${problem}` : problem)
  )
}
