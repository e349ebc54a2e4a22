/** A client that has the tasks extension, on a connection in memory or over HTTP, and the tools that it calls. */
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { onTestFinished } from "vitest"
import * as Ask from "../../../../src/Ask.ts"
import * as Auth from "../../../../src/Auth.ts"
import * as Task from "../../../../src/Task.ts"
import * as Tool from "../../../../src/Tool.ts"
import { listen, postStateless, readEvents, replyIn } from "../../../support/http.ts"
import { accept, everyAsk, open } from "../../../support/peer.ts"
import { eventually, request } from "../../../support/wire.ts"

export const extension = { extensions: { "io.modelcontextprotocol/tasks": {} } }
export const capabilities = { ...everyAsk, ...extension }

export const yes = accept({ ok: true })
export const confirm = (key = "confirm", message = "Go ahead?") =>
  Effect.map(Ask.form(key, { message, schema: Schema.Struct({ ok: Schema.Boolean }) }), ({ ok }) => `ok=${ok}`)

/** A task whose handler is this effect. */
export const task = (name, effect, more = {}) => Tool.make(name, { task: true, ...more, handler: () => effect })

/** A step that notes its name in `log`, and gives it. */
export const noted = (log, name, work = Effect.void) =>
  Task.step(
    name,
    Schema.String,
    Effect.as(
      Effect.andThen(
        Effect.sync(() => log.push(name)),
        work
      ),
      name
    )
  )

const clientOf = (send) => {
  const get = (taskId) => send("tasks/get", { taskId })
  const call = (name, args = {}, more = {}) => send("tools/call", { name, arguments: args, ...more })
  const start = async (name, args?) => {
    const reply = await call(name, args)
    if (reply.result?.resultType !== "task") throw new Error(`No task was made: ${JSON.stringify(reply)}`)
    return reply.result.taskId
  }
  const until = (taskId, matches) =>
    eventually(async () => {
      const { result } = await get(taskId)
      return result !== undefined && matches(result) && result
    }, 30_000)
  /** The task, once it is no longer working. */
  const settled = (taskId) => until(taskId, ({ status }) => status !== "working")
  return {
    send,
    get,
    call,
    start,
    until,
    settled,
    run: async (name, args?) => settled(await start(name, args)),
    text: async (taskId) => (await settled(taskId)).result.content[0].text,
    update: (taskId, inputResponses) => send("tasks/update", { taskId, inputResponses }),
    cancel: (taskId) => send("tasks/cancel", { taskId })
  }
}

const inMemory = { url: "memory:" }

export const onStdio = async (options, settings = inMemory, services = Layer.empty) => {
  const layer = Layer.provideMerge(Task.layer(settings), services)
  const peer = await open("2026-07-28", options, { capabilities, services: layer })
  const watch = async (taskIds) => {
    peer.start("subscriptions/listen", { notifications: { taskIds } })
    return peer.inbox
  }
  const tasks = (use) => peer.runtime.runPromise(Task.Tasks.use(use))
  return { ...clientOf(peer.request), peer, tasks, watch, logs: peer.logs, stop: () => peer.runtime.dispose() }
}

/** A client without the extension, which answers nothing by itself. */
export const withoutTasks = (revision, options, settings = inMemory, capabilities = everyAsk) =>
  open(revision, options, { capabilities, services: Task.layer(settings) })

const usualNow = Date.now

/** Moves the time of day, and no timer, until the test ends. */
export const leap = (millis) => {
  const now = Date.now
  Date.now = () => now() + millis
  onTestFinished(() => void (Date.now = usualNow))
}

/** The client is Ada, and `as` gives another. */
export const onHttp = async (options, settings = inMemory) => {
  const caller = Effect.map(HttpServerRequest, ({ headers }) => headers["x-user"] ?? Auth.anonymous)
  const { root, logs, runtime, server } = await listen(
    { ...(!options.auth && { caller }), ...options },
    Task.layer(settings)
  )
  const as = (user, more = {}) => {
    const post = (method, params) => {
      const headers = { ...(user && { "x-user": user }), ...(params.taskId && { "mcp-name": params.taskId }), ...more }
      return postStateless(root, request(1, method, params), { capabilities, headers })
    }
    const watch = async (taskIds) =>
      readEvents(await post("subscriptions/listen", { notifications: { taskIds } })).inbox
    return { ...clientOf(async (method, params) => replyIn(await post(method, params))), watch }
  }
  return { ...as("ada"), as, root, logs, runtime, memory: server.core.memory, stop: () => runtime.dispose() }
}
