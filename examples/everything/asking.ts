/** Tools that ask the client. None of them knows which revision it serves. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Ask from "sluice-mcp/Ask"
import * as Call from "sluice-mcp/Call"
import * as Tool from "sluice-mcp/Tool"

/** A tool whose text is the answer, as JSON. */
const reporting = (name: string, description: string, ask: Effect.Effect<unknown, Ask.AskError, Call.Call>) =>
  Tool.make(name, { description, handler: () => Effect.map(ask, (answer) => JSON.stringify(answer)) })

const askName = (key: string) =>
  Ask.form(key, { message: "Your name?", schema: Schema.Struct({ name: Schema.String }) })
const askColor = Ask.form("step2", { message: "Pick a color", schema: Schema.Struct({ color: Schema.String }) })
const askConsent = Ask.form("confirm", { message: "Go ahead?", schema: Schema.Struct({ ok: Schema.Boolean }) })
const askGreeting = Ask.model("greeting", { messages: "Say hello", maxTokens: 50 })
const askRoots = Ask.roots("client_roots")

const sampling = Tool.make("test_sampling", {
  description: "Pass a prompt to the client's model",
  input: Schema.Struct({ prompt: Schema.String }),
  handler: ({ prompt }) => Effect.map(Ask.model("reply", { messages: prompt, maxTokens: 100 }), ({ text }) => text)
})

const Account = Schema.Struct({ username: Schema.String, email: Schema.String })

const elicitation = Tool.make("test_elicitation", {
  description: "Show the user a message, and ask for an account",
  input: Schema.Struct({ message: Schema.String }),
  handler: ({ message }) =>
    Effect.map(Ask.form("account", { message, schema: Account }), ({ username, email }) => `${username} <${email}>`)
})

const askWithDefaults = Ask.form("profile", {
  message: "Check these values",
  schema: Schema.Struct({
    name: Schema.String.annotate({ default: "John Doe" }),
    age: Schema.Int.annotate({ default: 30 }),
    score: Schema.Number.annotate({ default: 95.5 }),
    status: Schema.Literals(["active", "inactive", "pending"]).annotate({ default: "active" }),
    verified: Schema.Boolean.annotate({ default: true })
  })
})

const plain = { type: "string", enum: ["option1", "option2", "option3"] }
const titled = ["One", "Two", "Three"].map((title, index) => ({ const: `value${index + 1}`, title }))

const askChoices = Ask.form("choices", {
  message: "Choose in five ways",
  schema: {
    type: "object",
    properties: {
      untitledSingle: plain,
      titledSingle: { type: "string", oneOf: titled },
      legacyEnum: { type: "string", enum: ["opt1", "opt2", "opt3"], enumNames: ["One", "Two", "Three"] },
      untitledMulti: { type: "array", items: plain },
      titledMulti: { type: "array", items: { anyOf: titled } }
    }
  }
})

const askWhatItCan = Effect.gen(function* () {
  const { can } = yield* Call.Call
  const asks = [can.form && askName("user_name"), can.model && askGreeting, can.roots && askRoots]
  return yield* Effect.all(
    asks.filter((ask) => ask !== false),
    { concurrency: "unbounded" }
  )
})

const together = Effect.all([askName("user_name"), askGreeting, askRoots], { concurrency: "unbounded" })
const inTurn = Effect.all([askName("step1"), askColor])

// An answer reaches the handler only with the state that its question came with.
const checkState = Effect.as(askConsent, "state-ok")

// The suite also sends this tool an answer with no state, which counts only under `replay`.
const replayed = Tool.make("test_input_required_result_elicitation", {
  description: "Ask for a name",
  replay: true,
  handler: () => Effect.map(askName("user_name"), (answer) => JSON.stringify(answer))
})

export const asking = [
  sampling,
  elicitation,
  reporting("test_elicitation_sep1034_defaults", "Ask with a default in each field", askWithDefaults),
  reporting("test_elicitation_sep1330_enums", "Ask with each kind of choice", askChoices),
  reporting("test_missing_capability", "Ask the model, whether or not the client has one", askGreeting),
  reporting("test_streaming_elicitation", "Ask for consent", askConsent),
  replayed,
  reporting("test_input_required_result_sampling", "Ask the model", askGreeting),
  reporting("test_input_required_result_list_roots", "Ask for the roots", askRoots),
  reporting("test_input_required_result_request_state", "Say whether the state came back", checkState),
  reporting("test_input_required_result_tampered_state", "Ask for consent", askConsent),
  reporting("test_input_required_result_multiple_inputs", "Ask three things at once", together),
  reporting("test_input_required_result_multi_round", "Ask two things in turn", inTurn),
  reporting("test_input_required_result_capabilities", "Ask only what the client can answer", askWhatItCan)
]
