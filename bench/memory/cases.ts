/** The loads. Each resolves once it has sent everything, and stays up until the time `until`, when its calls end. */
import { setImmediate as nextTurn } from "node:timers/promises"
import * as Http from "../driver/http.ts"
import { within } from "../driver/link.ts"
import { blob, LEGACY, MODERN, requestFor } from "../driver/messages.ts"
import { floods } from "../neighbour/floods.ts"
import { endure } from "../neighbour/quiet.ts"
import type { Client, Habits, Peer } from "./client.ts"
import { abandonedSignIns, ownDocuments } from "./signIns.ts"

/**
 * `pair` is `proxy` with two upstreams, and `shared` is `proxy` with one process for more callers than may have their own.
 * `audited` is `http` with an `audit` that is slow for calls that were served, and never finishes for the others. `login` has
 * `Auth.login`.
 */
export type Way =
  | "stdio"
  | "http"
  | "proxy"
  | "proxy-stdio"
  | "pair"
  | "shared"
  | "openapi"
  | "openapi-stdio"
  | "mounted"
  | "audited"
  | "login"

type Scene = Client & { readonly port: number; readonly until: number }
type Load = (scene: Scene) => Promise<unknown>

/** `ends` is how its requests must end, if not in any way that load explains. `seconds` is how long it may take. */
export type Case = readonly [
  name: string,
  ways: ReadonlyArray<Way>,
  load: Load,
  ends?: RegExp | undefined,
  seconds?: number
]

const [KiB, MiB] = [1024, 1024 * 1024]
const times = <A>(count: number, make: (index: number) => A) => Array.from({ length: count }, (_, at) => make(at))
const list = (row: string, bytes = 253 * KiB) => `[${times(bytes / (row.length + 1), () => row).join()}]`

const sparse = '{"1023":0,"2570":0}'
const nested = `{"a":${"[".repeat(100)}${"]".repeat(100)}}`
/** One character outside Latin-1 doubles the size of a whole string. */
const text = `[{"a":"雷${"x".repeat(253 * KiB)}"}]`
const lines = (count: number) =>
  Object.fromEntries(times(count, (at) => [`h${at}`.padEnd(15_000 / count - 5, "x"), "v"]))

/** Opens `count` peers, 16 at a time, and does `use` with each. A caller that ends in `*` is another one each time. */
const each = (count: number, habits: Habits, use: (peer: Peer, scene: Scene) => unknown) => (scene: Scene) => {
  let next = 0
  const open = () => scene.peer({ ...habits, caller: (habits.caller ?? "greedy").replace("*", `${next++}`) })
  const lane = async () => {
    // The quiet caller is in this process too, and needs its turns.
    while (next < count) await nextTurn(await use(await open(), scene))
  }
  return Promise.all(times(Math.min(count, 16), lane))
}

/** `ms` is how long each call lasts from when it is sent, if not to the end. `more` has other arguments. */
type Calls = Habits & Partial<{ tool: string; rows: string; bytes: number; ms: number; more: object }>

/** Each of `peers` sends `count` calls at once. With `ms`, the load waits for their ends. */
const calls =
  (peers: number, count: number, { tool = "hold", rows = "[]", bytes = 1, ms, more, ...habits }: Calls): Load =>
  async (scene) => {
    const ends: Array<Promise<string>> = []
    await each(peers, habits, (peer) => {
      const given = JSON.stringify({ until: ms === undefined ? scene.until : Date.now() + ms, bytes, ...more })
      ends.push(...times(count, () => peer.call(tool, `${given.slice(0, -1)},"rows":${rows}}`)))
    })(scene)
    if (ms !== undefined) await Promise.all(ends)
  }

const inTurn = (loads: ReadonlyArray<Load>) => async (scene: Scene) => {
  for (const load of loads) await load(scene)
}

/** Writes the same bytes on each of `count` connections. */
const raw = (count: number, make: (port: number) => string) => async (scene: Scene) => {
  const bytes = Buffer.from(make(scene.port))
  for (let sent = 0; sent < count; sent += 50) await Promise.all(times(Math.min(50, count), () => scene.write(bytes)))
}
const head = (port: number, headers: Http.Headers = {}) =>
  Http.postHead(port, { ...Http.asCaller("greedy"), ...headers })
const pipelined = (count: number, body: string) =>
  each(400, {}, ({ headers }, { port, write }) =>
    write(`${head(port, headers).replace("POST", "GET")}\r\n${Http.post(port, headers)(body).repeat(count)}`)
  )

const uris = (count: number) => times(count, (at) => `notes://${at}`.padEnd((60 * KiB) / count, "x"))
const accept = '{"action":"accept","content":{}}'
const answer = `{"role":"assistant","model":"m","content":{"type":"text","text":"","_meta":{"rows":${list(nested)}}}}`
const replies = (count: number, row: string, bytes: number) =>
  calls(1, count, { ms: 0, more: { row, count: Math.floor(bytes / (row.length + 1)) } })

/** Each session has its stream open, as a real client's has, and must still be there after `meanwhile`. */
const sessions = (meanwhile: ReadonlyArray<Load>) => async (scene: Scene) => {
  const peers: Array<Peer> = []
  await each(1000, { caller: "" }, (peer) => peers.push(peer) && void peer.listen())(scene)
  await Promise.all(meanwhile.map((load) => load(scene)))
  for (const peer of peers) await peer.call("echo", '{"text":""}')
}
/** They fail unless all run at once, since two turns would take twice as long. */
const atOnce = (peers: number, count: number, ms: number) => (scene: Scene) =>
  within(ms / 500, "end of the calls", calls(peers, count, { tool: "sleep", caller: "c*", ms: 0, more: { ms } })(scene))
const large = (tool: string, bytes: number) => calls(1, 1, { tool, bytes, ms: 500 })
const keys = (tool: string, bytes: number, peers = 1) =>
  calls(peers, peers, { tool, caller: "c*", rows: list(sparse, bytes) })
const tasks = (count: number, more: Calls) => calls(1, count, { tool: "task", modern: true, ...more })
const listen = ({ request }: Peer, uris: ReadonlyArray<string> = []) =>
  void request("subscriptions/listen", { notifications: { toolsListChanged: true, resourceSubscriptions: uris } })
const listens = (count: number, headers: Http.Headers, uris?: ReadonlyArray<string>) =>
  each(count, { modern: true, caller: "", headers }, (peer) => listen(peer, uris))
/** They come as fast as the server answers, so no newcomer waits behind thousands in the system's queue of connections. */
const pacedListens = (count: number, headers: Http.Headers) =>
  each(count, { modern: true, caller: "", headers }, (peer) => (listen(peer), peer.responded))
const subscribe = (peer: Peer) => Promise.all(uris(8).map((uri) => peer.request("resources/subscribe", { uri })))
const chunked = (port: number) =>
  `${head(port)}Transfer-Encoding: chunked\r\n\r\nc800000\r\n${"x".repeat(200 * MiB)}\r\n0\r\n\r\n`

const long = "x".repeat(250 * KiB)
/** Short refusals of long requests, which must not keep them. */
const mistakes = {
  "unknown-uris": ["resources/read", { uri: `none://${long}` }],
  "unknown-tools": ["tools/call", { name: long }],
  "bad-arguments": ["tools/call", { name: "hold", arguments: { until: long, [long.slice(-99)]: 1 } }],
  "bad-cursors": ["tools/list", { cursor: long }],
  "bad-versions": ["tools/list", { _meta: { "io.modelcontextprotocol/protocolVersion": long } }]
} as const

const served = /^served$/
const working = /^(served|open)$/
const direct = ["stdio", "http"] as const
const fronts = ["proxy", "openapi"] as const
const all = [...direct, ...fronts, "proxy-stdio", "openapi-stdio"] as const

const flooding = floods.map((flood): Case => {
  const load: Load = async ({ port }) => {
    const { calls, session } = await endure(flood, { port, revision: MODERN, maxSessions: 10_000, seconds: 2 }, 3)
    const failure = calls.find((call) => call instanceof Error)
    if (failure || session !== "kept") throw failure ?? new Error(`the idle session is ${session}`)
  }
  return [`flood-${flood.id}`, flood.id === "hang-ups" ? ["http"] : ["http", "proxy"], load]
})

export const cases: ReadonlyArray<Case> = [
  // Ordinary work, which must not feel the budget.
  ["ordinary", ["http"], sessions([atOnce(32, 8, 4000), large("large", 4 * MiB)]), working],
  ["running", ["shared", "openapi"], atOnce(32, 8, 3000), served],
  ["large-result", ["stdio"], large("large", 4 * MiB), served],
  ["large-result", fronts, large("hold", 4 * MiB - KiB), served],

  // Waiting.
  ["parallel", ["pair", "openapi", "proxy-stdio"], atOnce(1, 20, 2000), served],
  ["slow-callers", ["proxy"], calls(8, 4, { caller: "c*" }), working],
  ["stuck-slots", ["http"], inTurn([calls(1, 8, { tool: "never", ms: 0 }), calls(1, 1, { ms: 0 })]), /^-3100[02]/, 2],
  ["beside-an-ask", direct, calls(1, 30, { tool: "beside", ms: 0, answer: accept }), served],
  ["greedy-in-turn", ["http"], inTurn(times(12, (at) => calls(1, 40, { caller: `c${at}`, rows: text })))],

  // Arguments that are far larger once parsed.
  ["keys", all, keys("hold", 13_000 * 20)],
  ...["zod", "raw"].map((tool): Case => [`keys-${tool}`, ["http"], keys(tool, 13_000 * 20)]),
  ...["hold", "zod", "raw"].map((tool): Case => [`keys-admitted-${tool}`, ["http"], keys(tool, 6 * KiB, 8)]),
  ["keys-short", direct, calls(1, 2000, { rows: list(sparse, 300) })],
  ["keys-in-text", direct, calls(1, 64, { rows: JSON.stringify(list(sparse, 6 * KiB)) })],
  ["nested", all, calls(1, 100, { rows: list(nested, 128 * KiB) })],
  ["two-byte", all, calls(1, 400, { rows: text })],
  ["two-byte-anonymous", ["http"], calls(50, 8, { caller: "", rows: text })],
  ["many-callers", ["http"], calls(500, 1, { caller: "c*", rows: text, ms: 0 })],
  [
    "never-settling",
    ["http"],
    calls(50, 8, { caller: "", tool: "never", rows: text }),
    /^(open|cut|-3100[02]|HTTP 503)/
  ],

  // Tasks and asks.
  ["tasks-nested", direct, tasks(48, { rows: list(nested) })],
  ["tasks-text", ["http"], tasks(400, { rows: text })],
  ["tasks-small", ["http"], tasks(1000, {})],
  ["tasks-results", ["http"], tasks(500, { bytes: 200_000, ms: 0 })],
  ["tasks-asking", ["http"], tasks(400, { tool: "askingTask", rows: text })],
  ["tasks-waiting-nested", direct, tasks(48, { modern: false, rows: list(nested) })],
  ["tasks-waiting-text", ["http"], calls(40, 8, { tool: "task", caller: "c*", rows: text })],
  ["tasks-waiting-results", ["http"], tasks(500, { modern: false, bytes: 200_000, ms: 0 })],
  ["answers", ["http"], calls(7, 8, { tool: "ask", caller: "", answer })],
  ["answers", ["stdio"], calls(1, 54, { tool: "ask", answer })],
  ...[false, true].flatMap((modern): Array<Case> => [
    [`asks-${modern ? MODERN : LEGACY}`, direct, calls(1, 100, { tool: "ask", modern, rows: list(nested, 32 * KiB) })],
    [`short-asks-${modern ? MODERN : LEGACY}`, ["http"], calls(60, 50, { tool: "ask", modern, caller: "c*" })]
  ]),

  // Replies.
  ["unread", all, calls(1, 600, { tool: "blob", deaf: true, bytes: 250_000 })],
  ["unread-large", all, calls(1, 64, { tool: "large", deaf: true, bytes: 4 * MiB - KiB, more: { until: 0 } })],
  ...Object.entries(mistakes).map(([name, [method, params]]): Case => {
    const load = each(1, { deaf: true }, ({ request }) => void times(600, () => request(method, params)))
    return [`unread-${name}`, ["stdio", "proxy-stdio"], load]
  }),
  ["replay", ["http"], inTurn(times(3, () => calls(28, 8, { caller: "", bytes: 250_000, ms: 1200 })))],
  ["paged", direct, calls(1, 16, { tool: "paged", bytes: 31 * MiB, ms: 200 })],
  ["long-responses", fronts, calls(1, 50, { bytes: 7 * MiB, ms: 200 })],
  ["upstream-pairs", ["proxy", "proxy-stdio"], replies(1, "[1,2]", 14.9 * MiB)],
  ["upstream-pairs", ["openapi"], replies(1, "[1,2]", 7.9 * MiB)],
  ["upstream-keys", fronts, replies(32, sparse, MiB)],

  ["sdk-servers", ["mounted"], calls(1000, 1, { tool: "sdk_tool0", caller: "greedy*", ms: 0 })],
  ["slow-headers", ["mounted"], calls(3000, 1, { tool: "keyed0_any", caller: "greedy*" })],
  [
    "slow-mounts",
    ["mounted"],
    inTurn(times(5, (at) => calls(700, 1, { tool: `keyed${at}_any`, caller: `greedy${at}-*` })))
  ],

  [
    "unwritten-records",
    ["audited"],
    calls(4, 500, { caller: "c*", rows: list(`{"a":"雷"}`, 4 * KiB), more: { until: 0 } })
  ],
  [
    "unwritten-refusals",
    ["audited"],
    calls(1, 6000, { tool: "never", rows: list(sparse, KiB) }),
    /^(open|cut|-3100[02]|HTTP 503)/
  ],

  // Those who never sign in.
  ["abandoned-sign-ins", ["login"], abandonedSignIns(100_000), undefined, 600],
  ["some-abandoned-sign-ins", ["login"], abandonedSignIns(5000)],
  ["nested-documents", ["login"], ownDocuments(list(nested, 15 * KiB), 400)],
  ["nested-documents-admitted", ["login"], ownDocuments(list(nested, 1400), 200)],
  [
    "unfinished-forms",
    ["login"],
    raw(
      4000,
      (port) => `${head(port).replace("/mcp", "/oauth/token")}Content-Length: 16384\r\n\r\n${"x".repeat(16_000)}`
    )
  ],

  // What never becomes a call.
  ["long-line", ["stdio"], raw(1, () => `"${"x".repeat(300 * MiB)}"\n`)],
  ["long-body", ["http"], raw(1, chunked), /413|cut/],
  ["header-lines", ["http"], listens(2040, lines(980)), /431|cut/],
  ["long-headers", ["http"], listens(4000, lines(90))],
  ["long-headers-paced", ["http"], pacedListens(4000, lines(90))],
  ["unfinished-headers", ["http", "proxy"], raw(8000, (port) => head(port, lines(90)))],
  ["unfinished-bodies", ["http", "proxy"], raw(1000, (port) => `${head(port)}Content-Length: 262000\r\n\r\n${text}`)],
  ["idle-connections", ["http"], raw(10_000, () => "")],
  ["pipelined", ["http"], pipelined(64, requestFor(blob(1), LEGACY)(1))],
  ["pipelined-long", ["http"], pipelined(2, `{"jsonrpc":"2.0","id":1,"method":"ping","params":{"rows":${text}}}`)],
  ["streams", ["http"], each(5000, { caller: "", deaf: true }, (peer) => void peer.listen())],
  ["subscriptions", ["http"], listens(600, {}, uris(1024))],
  ["session-subscriptions", ["http"], each(1500, { caller: "" }, subscribe)],
  [
    "handshakes",
    ["http"],
    each(12_000, { hello: { clientInfo: { name: "雷".repeat(4000), version: "1" } } }, () => {})
  ],
  ...flooding
]

/** About two minutes in all, and each way in. A burst of connections that times the machine is left out. */
export const short = `ordinary/http parallel/pair keys-admitted-hold/http nested/stdio nested/openapi two-byte/proxy
  tasks-nested/http answers/http long-headers-paced/http unread-large/proxy some-abandoned-sign-ins/login`.split(/\s+/)
