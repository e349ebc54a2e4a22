/** What stands around a company's endpoint: its ticket system, its nodes and its people. */
import { execFileSync } from "node:child_process"
import { expect } from "vitest"
import { connectClient } from "./clients.ts"
import { bin, startHttp } from "./process.ts"
import { bodyOf, documentOf, listen } from "./restApi.ts"
import { eventually } from "./wire.ts"

/** Runs a part of a long test, and names it if it fails. */
export const step = async (name: string, work: () => Promise<unknown>) => {
  try {
    await work()
  } catch (error) {
    error.message = `In the step "${name}": ${error.message}`
    throw error
  }
}

export const bearer = (token: string) => ({ authorization: `Bearer ${token}` })

/** A REST API of tickets and of hours worked. An export is answered only by `finishExports`. */
export const startDesk = async () => {
  const tickets = new Map([
    ["1", "The printer is on fire"],
    ["2", "A duplicate"]
  ])
  const exports = []
  const { baseUrl, seen } = await listen(({ method, url }, response) => {
    const id = url.split("/")[2]
    if (url === "/export") exports.push(response)
    else if (url === "/hours") response.end("Logged")
    else if (!tickets.has(id)) response.writeHead(404).end()
    else response.end(method === "DELETE" && tickets.delete(id) ? "Deleted" : tickets.get(id))
  })
  const parameters = [{ name: "id", in: "path", required: true, schema: { type: "string" } }]
  const ticketsDocument = documentOf({
    export: { method: "get" },
    get: { method: "get", path: "/tickets/{id}", parameters }
  })
  ticketsDocument.paths["/tickets/{id}"].delete = {
    ...ticketsDocument.paths["/tickets/{id}"].get,
    operationId: "delete"
  }
  return {
    baseUrl,
    seen,
    tickets,
    exports,
    finishExports: () => exports.forEach((response) => response.end("Exported")),
    documents: {
      "tickets.json": JSON.stringify(ticketsDocument),
      "hours.json": JSON.stringify(documentOf({ log: { path: "/hours", ...bodyOf("text/plain", { type: "string" }) } }))
    }
  }
}

export const startNode = async (file: string, env) => {
  const node = await startHttp([bin, "proxy", "--config", file], { env })
  const admin = await eventually(() => /status page is at (\S+)/.exec(node.stderr)?.[1])
  return Object.assign(node, {
    status: async () => (await fetch(`${admin}status.json`)).json(),
    /** The id and the command line of each server that it has started. */
    processes: () =>
      execFileSync("ps", ["-A", "-ww", "-o", "ppid=,pid=,args="], { encoding: "utf8" })
        .split("\n")
        .map((line) => /^\s*(\d+)\s+(.*)/.exec(line))
        .flatMap((match) =>
          Number(match?.[1]) === node.child.pid && match[2].includes(process.execPath) ? [match[2]] : []
        )
  })
}

export const asLine = ({ caller, method, name, outcome }) => `${caller} ${method} ${name} ${outcome}`

/**
 * A person at an official client. Each of their calls checks its outcome, and adds to `ledger` the line that the audit log
 * should have for it. They answer a question with `approves`.
 */
export const connectPerson = async (kind, root: string, caller: string, token: string, ledger: Array<string>) => {
  const person = { caller, token, approves: true, questions: [], changes: 0 }
  const answer = ({ message }) => {
    person.questions.push(message)
    return person.approves ? { action: "accept", content: { approve: true } } : { action: "decline" }
  }
  const { client, call } = await connectClient(kind, {
    root,
    headers: bearer(token),
    capabilities: { elicitation: { form: {} } },
    answers: { "elicitation/create": answer },
    notifications: { "notifications/tools/list_changed": () => person.changes++ }
  })
  const note = (method: string, name: string, outcome: string) => ledger.push(asLine({ caller, method, name, outcome }))
  const refused = async (method: string, name: string, outcome: string, request: Promise<unknown>) => {
    note(method, name, outcome)
    const error = await request.then(
      (result) => expect.unreachable(`${caller} has reached ${name}: ${JSON.stringify(result)}`),
      (reason) => reason
    )
    return `${error.code} ${error.message.replaceAll(name, "NAME")}`
  }
  return Object.assign(person, {
    client,
    tools: async () => (await client.listTools()).tools.map(({ name }) => name),
    /** Gives the result's text. */
    call: async (name: string, input = {}, outcome = "ok") => {
      note("tools/call", name, outcome)
      const { content, isError = false } = await call(name, input)
      const text = content.map((block) => block.text).join("")
      expect(isError, `${caller} calls ${name}: ${text}`).toBe(outcome !== "ok")
      return text
    },
    read: async (uri: string) => {
      note("resources/read", uri, "ok")
      return (await client.readResource({ uri })).contents[0].text
    },
    /** These give the error's code and message, with `NAME` for what was asked for. */
    cannotCall: (name: string, input = {}, outcome = "denied") =>
      refused("tools/call", name === "call_tool" ? input.name : name, outcome, call(name, input)),
    cannotRead: (uri: string, outcome = "denied") =>
      refused("resources/read", uri, outcome, client.readResource({ uri }))
  })
}
