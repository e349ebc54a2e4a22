/** Tools that run as tasks, and one beside them that never does. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Ask from "sluice-mcp/Ask"
import * as Call from "sluice-mcp/Call"
import { ToolError } from "sluice-mcp/Errors"
import * as Tool from "sluice-mcp/Tool"

const Named = Schema.Struct({ name: Schema.String })
const Confirmation = Schema.Struct({ confirm: Schema.Boolean })

const greet = Tool.make("greet", {
  description: "Say hello at once",
  input: Named,
  handler: ({ name }) => Effect.succeed(`Hello, ${name}!`)
})

const slowCompute = Tool.make("slow_compute", {
  description: "Wait for that many seconds",
  input: Schema.Struct({ seconds: Schema.Finite, label: Schema.optionalKey(Schema.String) }),
  task: true,
  handler: Effect.fnUntraced(function* ({ seconds, label = "it" }) {
    yield* Call.progress(0, { message: `Computing ${label}` })
    yield* Effect.sleep(seconds * 1000)
    return `Computed ${label}`
  })
})

const failingJob = Tool.make("failing_job", {
  description: "Report a tool error after a second, and only as a task",
  task: { required: true },
  handler: () => Effect.delay(Effect.fail(new ToolError({ message: "The job has failed" })), "1 second")
})

const protocolErrorJob = Tool.make("protocol_error_job", {
  description: "Throw an error whose text must stay private",
  task: true,
  handler: () => Effect.die(new Error("password=hunter2"))
})

const confirmDelete = Tool.make("confirm_delete", {
  description: "Ask before pretending to delete a file",
  input: Schema.Struct({ filename: Schema.String }),
  task: true,
  handler: Effect.fnUntraced(function* ({ filename }) {
    const { confirm } = yield* Ask.form("confirm", { message: `Delete ${filename}?`, schema: Confirmation })
    return `${confirm ? "Deleted" : "Kept"} ${filename}`
  })
})

const askName = Ask.form("user_name", { message: "Your name?", schema: Named })

const multiInput = Tool.make("multi_input", {
  description: "Ask two things at once",
  task: true,
  handler: Effect.fnUntraced(function* () {
    const askConsent = Ask.form("confirm", { message: "Go ahead?", schema: Confirmation })
    const [{ name }, { confirm }] = yield* Effect.all([askName, askConsent], { concurrency: "unbounded" })
    return `${name} said ${confirm ? "yes" : "no"}`
  })
})

const askThenStart = Tool.make("test_tool_with_task", {
  description: "Ask for a name, and only then start a task",
  task: { required: true, before: () => askName },
  handler: (_, { name }) => Effect.succeed(`Hello, ${name}!`)
})

export const tasks = [greet, slowCompute, failingJob, protocolErrorJob, confirmDelete, multiInput, askThenStart]
