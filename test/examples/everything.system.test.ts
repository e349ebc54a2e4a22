/** The official clients check what they receive against schemas of their own. */
import { describe, expect, it } from "vitest"
import { clients, connectClient } from "../support/clients.ts"
import { accept } from "../support/peer.ts"
import { fromRoot, startHttp } from "../support/process.ts"

const args = [fromRoot("build/examples/everything.js")]
const capabilities = { elicitation: {}, sampling: {}, roots: {} }
const answers = {
  "elicitation/create": () => accept({ name: "n", color: "c", context: "tides", titledMulti: ["value2"] }),
  "sampling/createMessage": () => ({ role: "assistant", model: "m", content: { type: "text", text: "hello" } }),
  "roots/list": () => ({ roots: [{ uri: "file:///a" }] })
}

describe.each(clients)("$name", (kind) => {
  it("reads, gets, completes, and answers each kind of question", async () => {
    const target = kind.transport === "stdio" ? { args } : { root: (await startHttp(args)).root }
    const { client, call } = await connectClient(kind, { ...target, capabilities, answers })
    const json = async (name) => JSON.parse((await call(name)).content[0].text)

    expect((await client.listResources()).resources).toHaveLength(7)
    const { contents } = await client.readResource({ uri: "test://template/a%20b/data" })
    expect(contents[0].text).toBe('{"id":"a b"}')
    const { messages } = await client.getPrompt({ name: "test_input_required_result_prompt" })
    expect(messages[0].content.text).toBe("Write about tides")
    const ref = { type: "ref/prompt", name: "test_prompt_with_arguments" }
    const { completion } = await client.complete({ ref, argument: { name: "arg1", value: "pe" } })
    expect(completion.values).toEqual(["pebble"])

    expect(await json("test_elicitation_sep1330_enums")).toEqual({ titledMulti: ["value2"] })
    expect(await json("test_input_required_result_multi_round")).toEqual([{ name: "n" }, { color: "c" }])
    expect(await json("test_input_required_result_multiple_inputs")).toMatchObject([
      { name: "n" },
      { text: "hello" },
      [{ uri: "file:///a" }]
    ])
  })
})
