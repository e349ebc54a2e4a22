import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import * as Content from "../src/Content.ts"
import * as Prompt from "../src/Prompt.ts"
import * as Tool from "../src/Tool.ts"
import { open } from "./support/peer.ts"
import { revisions } from "./support/wire.ts"

const annotations = { priority: 0 }
const text = (value) => ({ type: "text", text: value, annotations })
const link = { uri: "n://a", name: "a", description: "A note" }

/** A block, its wire form, and for one that came later, its first revision and what is sent before that. */
const blocks = [
  [Content.text("a", { annotations }), text("a")],
  [Content.image({ data: Uint8Array.of(1), mimeType: "i/p" }), { type: "image", data: "AQ==", mimeType: "i/p" }],
  [Content.resource({ uri: "n://a", text: "" }), { type: "resource", resource: { uri: "n://a", text: "" } }],
  [
    Content.resource({ uri: "n://a", mimeType: "x/y", blob: Uint8Array.of(1) }),
    { type: "resource", resource: { uri: "n://a", mimeType: "x/y", blob: "AQ==" } }
  ],
  [
    Content.audio({ data: "AQ==", mimeType: "a/w", annotations }),
    { type: "audio", data: "AQ==", mimeType: "a/w", annotations },
    "2025-03-26",
    text("[Audio (a/w), which this client cannot receive]")
  ],
  [
    Content.link({ ...link, annotations }),
    { type: "resource_link", ...link, annotations },
    "2025-06-18",
    text("a: n://a\nA note")
  ]
]

describe.each(revisions)("content in %s", (revision) => {
  const handler = () => Effect.succeed(blocks.map(([block]) => block))
  const items = [Tool.make("all", { handler }), Prompt.make("all", { handler })]
  const expected = blocks.map(([, wire, since = revision, before]) => (revision >= since ? wire : before))

  it("is sent in a tool's result, as text where the revision lacks it", async () => {
    const { result } = await (await open(revision, { items })).request("tools/call", { name: "all" })
    expect(result.content).toEqual(expected)
  })

  it("is sent the same way in a prompt", async () => {
    const { result } = await (await open(revision, { items })).request("prompts/get", { name: "all" })
    expect(result.messages.map(({ content }) => content)).toEqual(expected)
  })
})
