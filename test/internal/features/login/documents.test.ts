import { createServer } from "node:net"
import { expect, it, onTestFinished } from "vitest"
import { isPublic } from "../../../../src/internal/features/login/documents.ts"
import { hostAt, User, withLogin } from "../../../support/login.ts"
import { bind } from "../../../support/process.ts"

it.each(["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433", "0x7f.1"])(
  "makes no connection for a metadata document at %s",
  async (name) => {
    let connections = 0
    const listener = createServer((socket) => (connections++, socket.destroy()))
    const port = await bind(listener)
    onTestFinished(() => void listener.close())
    const { root } = await withLogin()
    const host = await hostAt(root, { client_id: `https://${name}:${port}/client.json` })
    const page = await new User("ada").open(host.authorizationUrl())
    expect([page.status, page.text]).toEqual([400, expect.stringContaining("is not a public address")])
    expect(await host.exchange("code")).toMatchObject({ error: "invalid_client" })
    expect(connections).toBe(0)
  }
)

it.each(
  `10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 198.18.0.1
  :: ::1 fd00::1 fe80::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001::1`.split(/\s+/)
)("does not take %s for a public address", (address) => expect(isPublic(address)).toBe(false))

it.each(["8.8.8.8", "::ffff:8.8.8.8", "2606:4700::1"])("takes %s for one", (address) =>
  expect(isPublic(address)).toBe(true)
)
