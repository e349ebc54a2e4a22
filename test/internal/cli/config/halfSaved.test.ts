import { describe, expect, it } from "vitest"
import { Document } from "../../../../src/internal/cli/config/document.ts"
import { signOfCut } from "../../../../src/internal/cli/config/halfSaved.ts"
import { configIn } from "../../../../src/internal/cli/config/read.ts"
import { accessBy } from "../../../../src/internal/features/roles/roles.ts"
import { makeFolder } from "../../../support/folder.ts"

const servers = `mcpServers:
  git:
    command: git-server
  files:
    command: files-server
    args:
      - /srv/public
      - --read-only
    exclude:
      - move*
`
const auth = "auth:\n  keys:\n    ada: a-0123456789abcdef\n    bob: b-0123456789abcdef\n"
const roles = `roles:
  engineers:
    members:
      - ada
    allow:
      - files_*
  support:
    allow:
      - files_*read
      - git_*
    members:
      - bobby
      - ada
    deny:
      - git_log
      - git_blame
    readOnly: true
  careful:
    members: [ada]
    confirm:
      - files_delete
`

const reader = () => {
  const { save } = makeFolder()
  return (text) => new Document(save("c.yaml", text))
}

/** All that a file gives, as a list in which a wider file has an entry that the narrower one lacks. */
const grantsOf = ({ own, upstreams }) => {
  const decide = accessBy(own.roles)
  const tools = ["files read", "files write", "files delete", "git log", "git blame", "git show"].flatMap((name) =>
    [true, false].map((readOnlyHint) => {
      const [upstream, ownName] = name.split(" ")
      return { kind: "tool", name, upstream, ownName, annotations: { readOnlyHint } }
    })
  )
  const levels = { deny: [], confirm: ["asked"], allow: ["asked", "unasked"] }
  return [
    ...own.keys.map(({ key }) => key),
    ...upstreams.map(({ target, options }) => JSON.stringify([target.command, target.args, options])),
    ...["ada", "bob", "bobby"].flatMap((caller) =>
      tools.flatMap((tool) => levels[decide({ caller }, tool)].map((level) => JSON.stringify([caller, tool, level])))
    )
  ]
}

describe("a YAML file that is cut short", () => {
  it.each([
    ["roles", servers + auth + roles],
    ["servers", auth + roles + servers],
    ["keys", roles + servers + auth],
    ["roles, with CRLF", (servers + auth + roles).replaceAll("\n", "\r\n")],
    ["roles, with no last line break", (servers + auth + roles).trimEnd()]
  ])("at any byte gives nothing that the whole does not, where it ends with its %s", (_, whole) => {
    const read = reader()
    const last = read(whole)
    const granted = new Set(grantsOf(configIn(last, {})))
    const widening = Array.from(whole, (_, length) => read(whole.slice(0, length))).flatMap((document) => {
      try {
        const config = configIn(document, {})
        return config.own.auth && grantsOf(config).some((grant) => !granted.has(grant)) ? document : []
      } catch {
        return []
      }
    })
    expect(widening.length).toBeGreaterThan(5)
    expect(widening.filter((document) => signOfCut(last, document) === undefined).map(({ text }) => text)).toEqual([])
  })

  const plain = servers + auth + roles.split("  careful")[0]
  const [withArgs, denying] = [servers.split("    exclude")[0], plain.split("    readOnly")[0]]
  const newRole = "  guests:\n    members: [cy]\n    allow: [git_*]\n"
  it.each([
    ["a new role at the end", plain, plain + newRole, undefined],
    ["a new server at the end", servers, `${servers}  web:\n    url: https://example.com\n`, undefined],
    ["no last role", plain, plain.split("  support")[0], undefined],
    ["no last server", servers, servers.split("  files")[0], undefined],
    ["no last key", servers + auth, (servers + auth).split("    bob")[0], undefined],
    ["another last argument", withArgs, withArgs.replace("--read-only", "--ro"), undefined],
    [
      "a pattern put first, and the last one cut",
      denying,
      denying.replace("git_log\n      - git_blame", "git_show\n      - git_log"),
      "it ends before roles.support.deny"
    ],
    [
      "a pattern in the place of the last one",
      denying,
      denying.replace("git_blame", "git_show"),
      "it ends before roles.support.deny"
    ],
    ["another name for its last role", plain, plain.replace("support", "helpers"), undefined],
    ["another last value", plain, plain.replace("readOnly: true", "readOnly: false"), undefined],
    ["a restriction less in its middle", plain, plain.replace("      - git_blame\n", ""), undefined],
    ["a restriction less before the end mark", plain, plain.replace("    readOnly: true\n", "...\n"), undefined],
    [
      "a restriction less at its end",
      plain,
      plain.replace("    readOnly: true\n", ""),
      "it ends before roles.support.readOnly"
    ],
    [
      "a new role, and nothing of what followed",
      plain,
      plain.split("  support")[0] + newRole,
      "it ends before roles.guests.deny"
    ],
    ["a new role, and no longer the end mark", `${plain}...\n`, plain + newRole, "it no longer ends with the line ..."]
  ])("is told from one with %s", (_, before, after, sign) => {
    const read = reader()
    expect(signOfCut(read(before), read(after))).toBe(sign)
  })
})
