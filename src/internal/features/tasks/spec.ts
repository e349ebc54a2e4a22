/** The names that the specification of tasks fixes. */

export const extensionId = "io.modelcontextprotocol/tasks"
