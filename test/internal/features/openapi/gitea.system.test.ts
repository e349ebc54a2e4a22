/** A real Gitea, driven through its own document. `GITEA_BIN` names the program; without it, this test is skipped. */
import { execFileSync, spawn } from "node:child_process"
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { delimiter, dirname } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { clients, connectClient } from "../../../support/clients.ts"
import { makeFolder } from "../../../support/folder.ts"
import { bin } from "../../../support/process.ts"
import { freePort } from "../../../support/redis.ts"
import { eventually } from "../../../support/wire.ts"

const program = process.env.GITEA_BIN

/** It listens on loopback alone, and makes no request of its own. */
const settingsFor = (port: number, folder: string) => `I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
ROOT_URL = http://127.0.0.1:${port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
PATH = ${folder}/gitea.db
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
`

const startGitea = async () => {
  const [port, { cwd, save }] = [await freePort(), makeFolder()]
  const flags = ["--work-path", cwd, "--config", save("app.ini", settingsFor(port, cwd))]
  const options = { cwd, env: { HOME: cwd, PATH: dirname(program) + delimiter + process.env.PATH }, encoding: "utf8" }
  const run = (...args) => execFileSync(program, [...flags, ...args], options)
  run("migrate")
  const user = [
    "--username",
    "tester",
    "--email",
    "tester@example.com",
    "--random-password",
    "--must-change-password=false"
  ]
  run("admin", "user", "create", ...user)
  const [token] = /[\da-f]{40}/.exec(
    run("admin", "user", "generate-access-token", "--username", "tester", "--scopes", "all", "--raw")
  )
  const server = spawn(program, [...flags, "web"], { ...options, stdio: "ignore" })
  const exited = once(server, "exit")
  onTestFinished(() => (server.kill("SIGKILL"), exited))
  const root = `http://127.0.0.1:${port}`
  await eventually(() =>
    fetch(`${root}/api/v1/version`).then(
      ({ ok }) => ok,
      () => false
    )
  )
  return { root, token }
}

it.skipIf(!program)("creates, pages, uploads, reads back, updates and deletes", { timeout: 120_000 }, async () => {
  const { root, token } = await startGitea()
  const args = [
    bin,
    "openapi",
    `${root}/swagger.v1.json`,
    "--base-url",
    root,
    "--header",
    "Authorization: token ${env:TOKEN}"
  ]
  const { client, call } = await connectClient(clients[2], { args, env: { TOKEN: token } })
  expect((await client.listTools()).tools.length).toBeGreaterThan(400)
  expect(client.getInstructions()).toContain("Gitea API")
  const json = async (name, input) => {
    const { isError, content } = await call(name, input)
    expect(isError, content[0].text).toBeFalsy()
    return JSON.parse(content[0].text)
  }
  const repo = { owner: "tester", repo: "notes" }

  await json("createCurrentUserRepo", { body: { name: "notes", auto_init: true } })
  const titles = Array.from({ length: 7 }, (_, at) => `Note ${at} & more 🍵`)
  for (const title of titles) await json("issueCreateIssue", { ...repo, body: { title } })

  const seen = []
  for (let page = 1; page !== undefined;) {
    const [body, headers] = (await call("issueListIssues", { ...repo, limit: 3, page })).content
    seen.push(...JSON.parse(body.text).map(({ title }) => title))
    const next = /<([^>]+)>; rel="next"/.exec(headers.text)?.[1]
    page = next && Number(new URL(next).searchParams.get("page"))
  }
  expect(seen.toSorted((a, b) => a.localeCompare(b))).toEqual(titles)

  const bytes = Buffer.concat([Buffer.from("%PDF-1.7\r\n--\r\n"), randomBytes(50_000)])
  const attachment = { base64: bytes.toString("base64"), name: "Räksmörgås 1.pdf", type: "application/pdf" }
  const stored = await json("issueCreateIssueAttachment", { ...repo, index: 1, body: { attachment } })
  expect(stored).toMatchObject({ name: attachment.name, size: bytes.length })
  const download = await fetch(stored.browser_download_url, { headers: { authorization: `token ${token}` } })
  expect(Buffer.from(await download.arrayBuffer()).equals(bytes)).toBe(true)
  await json("repoCreateFile", { ...repo, filepath: "docs/a b.pdf", body: { content: attachment.base64 } })
  const [raw] = (await call("repoGetRawFile", { ...repo, filepath: "docs/a b.pdf" })).content
  expect(raw.resource.blob).toBe(attachment.base64)

  await json("issueEditIssue", { ...repo, index: 1, body: { state: "closed" } })
  expect((await json("issueListIssues", { ...repo, state: "closed" })).map(({ title }) => title)).toEqual([titles[0]])
  expect((await call("issueListIssues", { ...repo, status: "closed" })).isError).toBe(true)

  expect((await call("repoDelete", repo)).content[0].text).toContain("HTTP 204")
  expect(await call("repoGet", repo)).toMatchObject({
    isError: true,
    content: [{ text: expect.stringContaining("HTTP 404") }]
  })
})
