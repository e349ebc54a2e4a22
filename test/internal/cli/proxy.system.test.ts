import { request as send } from "node:http"
import { describe, expect, it } from "vitest"
import { clients, connectClient } from "../../support/clients.ts"
import { makeFolder } from "../../support/folder.ts"
import { audience, bearer, startIssuer } from "../../support/issuer.ts"
import { bin, start, startHttp, workbench } from "../../support/process.ts"
import { fixture, repliesIn, runToEnd, runUntilAnswered } from "../../support/programs.ts"
import { call, eventually, initialize, request, textOf } from "../../support/wire.ts"

const plainEntry = { command: process.execPath, args: [fixture("plain-sdk")] }
const plain = ["--", process.execPath, fixture("plain-sdk")]
const [, , , older, , newer] = clients
const MiB = 1024 * 1024

const listening = async (args, options = {}) => {
  const program = start([bin, "proxy", "-t", "http", "--address", "127.0.0.1:0", ...args], options)
  return eventually(() => {
    if (program.child.exitCode !== null) throw new Error(program.stderr)
    return /listening on (http:\/\/[\d.:]+)/.exec(program.stderr)?.[1]
  })
}

const namesBy = async (args, options = {}) => {
  const { stdout, stderr } = await runUntilAnswered([bin, "proxy", ...args], [request(1, "tools/list")], options)
  const { tools } = repliesIn(stdout).find(({ id }) => id === 1).result
  return {
    names: tools
      .map(({ name }) => name)
      .filter((name) => name !== "read_more")
      .sort(),
    stderr
  }
}

const configOf = (mcpServers) => makeFolder({ "hosts.json": JSON.stringify({ mcpServers }) })

describe("proxy", () => {
  it("serves a command, which gets only the variables that are named", async () => {
    const args = [bin, "proxy", "--env", "A=b=c", "--env", "PASSED", ...plain]
    const { stdout } = await runUntilAnswered(args, [call(1, "env")], {
      env: { PASSED: "yes", SLUICE_MCP_API_KEYS: "secret" }
    })
    expect(JSON.parse(textOf(repliesIn(stdout)[0]))).toMatchObject({ A: "b=c", PASSED: "yes" })
    expect(stdout).not.toContain("secret")
  })

  it.each(["mcp", "sse"])("serves a URL at /%s on stdio", async (path) => {
    const { root } = await startHttp()
    const { stdout } = await runUntilAnswered(
      [bin, "proxy", "--url", `${root}/${path}`],
      [call(1, "echo", { text: "hi" })]
    )
    expect(repliesIn(stdout).map(textOf)).toEqual(["hi"])
  })

  it("sends a result of 4 MiB whole, and a longer text in pages", async () => {
    const { call } = await connectClient(newer, { root: await listening(plain) })
    const room = 4 * MiB - JSON.stringify({ content: [{ type: "text", text: "" }] }).length
    expect((await call("blob", { bytes: room })).content.map(({ text }) => text.length)).toEqual([room])
    const first = await call("blob", { bytes: room + 1 })
    const second = await call("read_more", { cursor: first._meta["sluice-mcp/nextCursor"] })
    expect(first.content[0].text.length + second.content[0].text.length).toBe(room + 1)
  })

  it("passes an app's page whose result has 5 MiB, and no more", async () => {
    const uri = "ui://test/page"
    const empty = { contents: [{ uri, mimeType: "text/html;profile=mcp-app", text: "" }] }
    const fitting = 5 * MiB - JSON.stringify(empty).length
    const read = async (bytes) => {
      const args = [bin, "proxy", "--env", `BYTES=${bytes}`, "--", process.execPath, fixture("upstream-app")]
      return repliesIn((await runUntilAnswered(args, [request(1, "resources/read", { uri })])).stdout)[0]
    }
    expect((await read(fitting)).result.contents[0].text.length).toBe(fitting)
    expect((await read(fitting + 1)).error.message).toContain("maxOutputBytes")
  })

  it.each([
    ["", "read_more"],
    ["up_", "read_more"],
    ["up_", "up_read_more"]
  ])("with the prefix %j, gives the pages of an upstream that pages through %s", async (prefix, reader) => {
    const paging = ["--", process.execPath, bin, "proxy", "--page-bytes", "1000", ...plain]
    const { call } = await connectClient(newer, { root: await listening([`--prefix=${prefix}`, ...paging]) })
    const pages = [await call(`${prefix}blob`, { bytes: 2000 })]
    for (let cursor; (cursor = pages.at(-1)._meta["sluice-mcp/nextCursor"]);) {
      expect(pages.at(-1).content[1].text).toContain(
        `call ${prefix}read_more with {"cursor":${JSON.stringify(cursor)}}`
      )
      pages.push(await call(reader, { cursor }))
    }
    expect(pages.length).toBeGreaterThan(2)
    expect(pages.map(({ content }) => content[0].text).join("")).toHaveLength(2000)
  })

  it.each([clients[0], clients[2], clients[3], clients[5]])("shows $name the name of a lone upstream", async (kind) => {
    const info = { name: "notes", version: "2.1", title: "Notes", icons: [{ src: "https://example.com/a.png" }] }
    const upstream = {
      command: process.execPath,
      args: [fixture("upstream-older")],
      env: { INFO: JSON.stringify(info) }
    }
    const shownWith = async (servers) => {
      const { cwd } = configOf(servers)
      const args = ["--config", "hosts.json"]
      const where =
        kind.transport === "stdio" ? { args: [bin, "proxy", ...args], cwd } : { root: await listening(args, { cwd }) }
      const { client } = await connectClient(kind, where)
      await client.listTools()
      return client.getServerVersion()
    }
    expect(await shownWith({ upstream })).toEqual(info)
    expect((await shownWith({ upstream, other: plainEntry })).name).toBe("sluice-mcp")
  })

  it.each([{}, { elicitation: { form: {} } }, { sampling: {}, elicitation: { url: {} } }])(
    "tells an upstream only what its stdio client can do: %j",
    async (capabilities) => {
      const args = [bin, "proxy", "--", process.execPath, fixture("upstream-older")]
      for (const kind of [clients[0], clients[2]]) {
        const { call } = await connectClient(kind, { args, capabilities })
        const { extensions: _, ...told } = JSON.parse((await call("seen")).content[0].text).capabilities
        expect(told).toEqual(capabilities)
      }
    }
  )

  it("ends a call at --timeout", async () => {
    const { stdout } = await runUntilAnswered(
      [bin, "proxy", "--timeout", "0.2", ...plain],
      [call(1, "sleep", { ms: 60_000 })]
    )
    expect(repliesIn(stdout)[0].error.code).toBe(-31002)
  })

  it.each([
    [[], true],
    [["--no-roots"], false]
  ])("with %j, declares roots: %s", async (flags, declared) => {
    const { stdout } = await runUntilAnswered(
      [bin, "proxy", ...flags, "--", process.execPath, fixture("upstream-older")],
      [initialize("2025-11-25", { roots: {} }), call(1, "seen")]
    )
    expect("roots" in JSON.parse(textOf(repliesIn(stdout).at(-1))).capabilities).toBe(declared)
  })

  it.each([
    [[], false],
    [["--isolation", "caller"], false],
    [["--roots"], true]
  ])("over HTTP with %j, declares roots: %s", async (flags, declared) => {
    const root = await listening([...flags, "--api-key", "ada=one", "--", process.execPath, fixture("upstream-older")])
    const { call } = await connectClient(older, { root, headers: { "X-API-Key": "one" } })
    expect("roots" in JSON.parse((await call("seen")).content[0].text).capabilities).toBe(declared)
  })

  it("refuses a caller past --max-processes", async () => {
    const root = await listening(["--max-processes", "1", "--api-key", "ada=one", "--api-key", "bob=two", ...plain])
    const as = (key) => connectClient(newer, { root, headers: { "X-API-Key": key } })
    await (await as("one")).call("gauge")
    await expect((await as("two")).call("gauge")).rejects.toThrow(/maxProcesses \(1\).*--isolation shared/)
  })

  it.each(["echo,sleep", "ecko"])("serves nothing if --exclude %s matches nothing", async (pattern) => {
    const { names, stderr } = await namesBy(["--exclude", "ENV", "--exclude", pattern, ...plain])
    expect(names).toEqual([])
    expect(stderr).toContain(`is not served, since --exclude has "${pattern}", which matches nothing`)
  })

  it("pages at --page-bytes", async () => {
    const { stdout } = await runUntilAnswered(
      [bin, "proxy", "--page-bytes", "1000", ...plain],
      [call(1, "blob", { bytes: 1000 })]
    )
    expect(repliesIn(stdout)[0].result._meta).toHaveProperty(["sluice-mcp/nextCursor"])
  })

  it.each([
    [[], 0],
    [["--isolation", "shared"], 1],
    [["--isolation", "caller"], 0]
  ])("with %j, shows one caller %i of another's calls", async (flags, peak) => {
    const root = await listening([...flags, "--api-key", "ada=one", "--api-key", "two==", ...plain])
    const [ada, other] = await Promise.all([
      connectClient(older, { root, headers: { "X-API-Key": "one" } }),
      connectClient(newer, { root, headers: { "X-API-Key": "two==" } })
    ])
    await ada.call("sleep", { ms: 1 })
    expect(JSON.parse((await other.call("gauge")).content[0].text).peak).toBe(peak)
  })

  it.each([
    [[], "Give one of -- COMMAND, --url and --config"],
    [["npx", "server"], 'Put -- before the command "npx"'],
    [["--config", "a.json", ...plain], "Give one of"],
    [["--isolation", "session", ...plain], "shared or caller"],
    [["--max-processes", "0", ...plain], "--max-processes must be a number"],
    [["--roots", "--no-roots", ...plain], "Give one of --roots"],
    [["--timeout", "soon", ...plain], "a number of seconds"],
    [["--prefix", "a b", ...plain], "--prefix may have only"],
    [["--page-bytes", "long", ...plain], "--page-bytes must be a number of bytes"],
    [["--memory", "1 gallon", ...plain], "--memory must be a number of bytes"],
    [["--env", "NOT_SET_ANYWHERE", ...plain], "which is not set"],
    [["--api-key", "k", ...plain], "--api-key needs -t http"],
    [["-t", "http", "--api-key", "", ...plain], "--api-key holds no key"],
    [["-t", "http", "--api-key", "a=k", "--api-key", "b=k", ...plain], "--api-key number 2 has the same key as a"],
    [["-t", "http", "--api-key-file", "none", ...plain], "none does not exist"],
    [["-t", "http", "--jwt-issuer", "http://localhost", ...plain], "needs --jwt-audience"],
    [["-t", "http", "--jwt-scope", "read", ...plain], "need --jwt-issuer"],
    [["-t", "http", "--jwt-issuer", "http://localhost", "--api-key", "k", ...plain], "either API keys or"]
  ])("refuses %j", async (args, text) => {
    expect(await runToEnd([bin, "proxy", ...args])).toEqual({
      code: 2,
      stdout: "",
      stderr: expect.stringContaining(text)
    })
  })
})

describe("proxy --config", () => {
  const config = ["--config", "hosts.json"]

  it("prefixes the names of several servers, filters them, and serves on without one that will not start", async () => {
    const folder = configOf({
      "my plain": { ...plainEntry, disabledTools: ["env"] },
      bench: { command: process.execPath, args: [workbench], includeTools: ["echo", "sleep"] },
      broken: { command: "./no-such-program" }
    })
    const { names, stderr } = await namesBy(
      [...config, "--include", "e*", "--include", "bench_s*", "--exclude", "bench_echo"],
      folder
    )
    expect(names).toEqual(["bench_sleep", "my_plain_echo"])
    expect(stderr).toMatch(/broken.*Cannot start/)
  })

  it("keeps the names of a server that is alone beside this proxy", async () => {
    const folder = configOf({ plain: plainEntry, self: { command: process.execPath, args: [bin, "proxy", ...config] } })
    expect((await namesBy([...config, "--include", "echo"], folder)).names).toEqual(["echo"])
  })

  const having = (name, START_MS = "0") => ({
    command: process.execPath,
    args: [fixture("upstream-older")],
    env: { DEFINES: JSON.stringify({ tools: [{ name }, { name: "read" }] }), START_MS }
  })
  const [files, db] = [having("write"), having("Slow_Write", "700")]
  const off = { ...db, disabled: true }
  it.each([
    [{ files, db: off }, "--exclude files_write", ["read"]],
    [{ files, db: off }, "--exclude FILES_w* --exclude db_drop", ["read"]],
    [{ files, db: off }, "--prefix my_ --exclude my_files_write", ["my_read"]],
    [{ "my files": files }, "--exclude my_files_write --include my_files_read", ["read"]],
    [{ read: having("read_one") }, "--include read_*", ["read_one"]],
    [{ r: files }, "--include r_* --include read", ["read"]],
    [{ files: { ...files, disabledTools: ["gone", "write"] } }, "--exclude crash", ["read"]],
    [{ files }, "--exclude method:DELETE", [], "method:DELETE"],
    [{ files, db }, "--exclude slow_write", ["db_read", "files_read", "files_write"]],
    [{ files, db }, "--exclude *_write", ["db_read", "files_read"]],
    [{ files, db }, "--exclude files_wirte", ["db_Slow_Write", "db_read"], "files_wirte"],
    [{ files, db }, "--exclude write,slow_write", [], "write,slow_write"],
    [{ files, db: { command: "./no-such-program" } }, "--exclude wirte", [], "wirte"]
  ])("applies a pattern, or withholds what it guards: case %#", async (servers, flags, served, slip?) => {
    const { names, stderr } = await namesBy([...config, ...flags.split(" ")], configOf(servers))
    expect(names.filter((name) => /read|write/i.test(name))).toEqual(served)
    expect(/--exclude has "(.*)", which matches nothing/.exec(stderr)?.[1]).toBe(slip)
  })

  it("does not call a pattern wrong while a server that may have it is down", async () => {
    const folder = configOf({ files, db: { command: "./no-such-program" } })
    const { stderr } = await namesBy([...config, "--exclude", "drop*"], folder)
    expect(stderr).toContain('"drop*", which matches nothing in the servers that have started')
    expect(stderr).not.toContain("remove it")
  })

  it("refuses a bad file in one line", async () => {
    const { code, stderr } = await runToEnd(
      [bin, "proxy", ...config],
      [],
      configOf({ a: { command: "x", args: "-y" } })
    )
    expect([code, stderr]).toEqual([
      1,
      "sluice-mcp proxy: hosts.json:1:42: mcpServers.a.args must be an array, not string\n"
    ])
  })
})

describe("access to the proxy", () => {
  const statusOf = (root: string, headers = {}) => {
    const body = JSON.stringify(request(1, "initialize", { protocolVersion: "2025-11-25", capabilities: {} }))
    const all = { "Content-Type": "application/json", Accept: "application/json, text/event-stream", ...headers }
    return new Promise((resolve) =>
      send(`${root}/mcp`, { method: "POST", headers: all }, (reply) => resolve(reply.resume().statusCode)).end(body)
    )
  }

  it("takes keys from a file and from the environment", async () => {
    const { cwd } = makeFolder({ keys: Buffer.from("\ufeff# The team\r\nada = one\r\n\r\ntwo\r\n", "utf16le") })
    const root = await listening(["--api-key-file", "keys", ...plain], {
      cwd,
      env: { SLUICE_MCP_API_KEYS: "bo=three, fourfourfourfourfou=" }
    })
    const keys = ["one", "two", "three", "fourfourfourfourfou=", "ada", "bo=three"]
    const statuses = await Promise.all(keys.map((key) => statusOf(root, { Authorization: `Bearer ${key}` })))
    expect([...statuses, await statusOf(root)]).toEqual([200, 200, 200, 200, 401, 401, 401])
  })

  it.each(["ada=", "ada= hush", "=hush", "ada==hush", "ada: hush", 'ada="hush"', "ada=${hush}", "ada=undefined"])(
    "refuses the slip %s by its position",
    async (slip) => {
      const env = { SLUICE_MCP_API_KEYS: `bob=${"b".repeat(16)},${slip}` }
      const { code, stderr } = await runToEnd([bin, "proxy", "-t", "http", ...plain], [], { env })
      expect([code, stderr]).toEqual([2, expect.stringContaining("Entry 2 of SLUICE_MCP_API_KEYS")])
      expect(stderr).not.toMatch(/ada|hush|bbb|Warning/)
    }
  )

  it("refuses spaces around the sign in the variable", async () => {
    const env = { SLUICE_MCP_API_KEYS: "ada = hush" }
    const { code, stderr } = await runToEnd([bin, "proxy", "-t", "http", ...plain], [], { env })
    expect([code, stderr]).toEqual([2, expect.stringMatching(/Entry 2 .* no spaces/)])
  })

  it("warns of a short key", async () => {
    const { stderr } = await startHttp([bin, "proxy", "--url", "http://127.0.0.1:1", "--api-key", "ada=hush"])
    expect(stderr).toMatch(/Warning: --api-key has a key of under 16 /)
  })

  it("does not start open when the variable for keys is empty", async () => {
    const outcome = await runToEnd([bin, "proxy", "-t", "http", ...plain], [], { env: { SLUICE_MCP_API_KEYS: "" } })
    expect(outcome).toMatchObject({ code: 2, stderr: expect.stringContaining("holds no key") })
  })

  it("takes the tokens of an issuer, for its audience and with its scope", async () => {
    const { options, sign } = await startIssuer()
    const flags = [
      "--jwt-issuer",
      options.issuer,
      "--jwks-url",
      options.jwksUrl,
      "--jwt-audience",
      audience,
      "--jwt-scope",
      "use"
    ]
    const root = await listening([...flags, ...plain])
    const claims = [{ scope: "use" }, { scope: "other" }, { scope: "use", aud: "another" }]
    const statuses = await Promise.all(claims.map(async (each) => statusOf(root, bearer(await sign(each)))))
    expect(statuses).toEqual([200, 403, 401])
  })

  it("accepts the hosts and origins that it is given", async () => {
    const flags = ["--allowed-host", "a.test", "--public-url", "https://b.test", "--allowed-origin", "https://c.test"]
    const root = await listening([...flags, ...plain])
    const tries = [
      { Host: "a.test" },
      { Host: "b.test" },
      { Origin: "https://c.test" },
      { Host: "d.test" },
      { Origin: "https://d.test" }
    ]
    expect(await Promise.all(tries.map((headers) => statusOf(root, headers)))).toEqual([200, 200, 200, 403, 403])
  })
})
