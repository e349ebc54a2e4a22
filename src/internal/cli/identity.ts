/** What the command calls itself, as a server and as a client. */
export const identity = { name: "sluice-mcp", version: "0.2.0" } as const

/** The name under which the command keeps its own tokens. */
export const commandSpace = "the command"
