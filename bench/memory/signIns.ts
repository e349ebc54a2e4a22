/** Floods of hosts that never sign in. */
import { execFileSync } from "node:child_process"
import { createHash } from "node:crypto"
import { once } from "node:events"
import { createServer } from "node:https"
import type { AddressInfo } from "node:net"
import { Agent, type Dispatcher } from "undici"
import * as Http from "../driver/http.ts"
import { MODERN } from "../driver/messages.ts"

const redirectUri = "https://host.example/callback"
const verifier = "v".repeat(43)
const form = { "content-type": "application/x-www-form-urlencoded" }

const code_challenge = createHash("sha256").update(verifier).digest("base64url")
const asking = { response_type: "code", code_challenge, code_challenge_method: "S256" }

/**
 * Each host registers, has its user allow it, and never comes back from the provider. It fails if the flood leaves a file, or if a
 * user who had signed in before it cannot go on afterwards.
 */
export const abandonedSignIns =
  (count: number) =>
  async ({ port }: { readonly port: number }) => {
    const [root, agent] = [`http://${Http.host}:${port}`, new Agent()]
    const send = async (url: string, status: number, headers: Http.Headers = {}, body?: string) => {
      const { origin, pathname, search } = new URL(url, root)
      const method: Dispatcher.HttpMethod = body === undefined ? "GET" : "POST"
      const response = await agent.request({ origin, path: pathname + search, method, headers, body: body ?? null })
      const text = await response.body.text()
      if (response.statusCode !== status)
        throw new Error(`${pathname} gave ${response.statusCode}: ${text.slice(0, 200)}`)
      const cookie = [response.headers["set-cookie"] ?? []]
        .flat()
        .map((line) => line.split(";")[0])
        .join("; ")
      return { text, cookie, location: response.headers.location as string }
    }
    const begin = async () => {
      const metadata = { client_name: "x".repeat(80), redirect_uris: [redirectUri], token_endpoint_auth_method: "none" }
      const { client_id } = JSON.parse((await send("/oauth/register", 201, Http.json, JSON.stringify(metadata))).text)
      const query = { ...asking, client_id, state: "s".repeat(200) }
      const page = await send(`/oauth/authorize?${new URLSearchParams(query).toString()}`, 200)
      const fields = [...page.text.matchAll(/name="(\w+)" value="([\w-]+)"/g)]
        .slice(0, 3)
        .map(([, name, value]) => `${name}=${value}`)
      return { client_id, ...(await send("/oauth/consent", 303, { ...form, cookie: page.cookie }, fields.join("&"))) }
    }
    const finish = async ({ client_id, location, cookie }: Awaited<ReturnType<typeof begin>>) => {
      const back = await send((await send(location, 302)).location, 303, { cookie })
      return grant({
        client_id,
        grant_type: "authorization_code",
        code_verifier: verifier,
        code: new URL(back.location).searchParams.get("code")!
      })
    }
    const grant = async (fields: Record<string, string>) =>
      JSON.parse((await send("/oauth/token", 200, form, new URLSearchParams(fields).toString())).text)
    const files = async ({ access_token }: { access_token: string }) => {
      const _meta = {
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": {}
      }
      const mirrors = { "mcp-protocol-version": MODERN, "mcp-method": "tools/call", "mcp-name": "files" }
      const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "files", _meta } })
      return JSON.parse(
        (await send("/mcp", 200, { ...Http.json, ...mirrors, authorization: `Bearer ${access_token}` }, body)).text
      ).result.content[0].text
    }

    const [first, unfinished] = [await begin(), await begin()]
    const tokens = await finish(first)
    const before = await files(tokens)
    let begun = 0
    const lane = async () => {
      while (begun++ < count) await begin()
    }
    await Promise.all(Array.from({ length: 32 }, lane))
    if ((await files(tokens)) !== before) throw new Error("the flood has left files")
    await files(
      await grant({ client_id: first.client_id, grant_type: "refresh_token", refresh_token: tokens.refresh_token })
    )
    await files(await finish(unfinished))
    await agent.close()
  }

/** Each of 1,000 hosts has a metadata document of its own, with `junk` among its keys. Their consent pages must have `status`. */
export const ownDocuments =
  (junk: string, status: number) =>
  async ({ port }: { readonly port: number }) => {
    const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout - -out -"
    const pem = execFileSync("openssl", request.split(" "), { stdio: "pipe" })
    const site = createServer({ key: pem, cert: pem }, ({ url }, response) =>
      response.end(`{"client_id":"${origin}${url}","redirect_uris":["${redirectUri}"],"jwks":{"keys":[],"x":${junk}}}`)
    )
    await once(site.listen(0, Http.host), "listening")
    const origin: string = `https://${Http.host}:${(site.address() as AddressInfo).port}`
    let begun = 0
    const lane = async () => {
      while (begun++ < 1000) {
        const query = new URLSearchParams({ ...asking, client_id: `${origin}/${begun}` }).toString()
        const page = await fetch(`http://${Http.host}:${port}/oauth/authorize?${query}`)
        const text = await page.text()
        if (page.status !== status) throw new Error(`the consent page gave ${page.status}: ${text.slice(-400)}`)
      }
    }
    await Promise.all(Array.from({ length: 16 }, lane)).finally(() => site.close().closeAllConnections())
  }
