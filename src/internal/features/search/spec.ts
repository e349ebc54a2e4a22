/** The names of the two tools of tool search. */
export const searchToolsName = "search_tools"
export const callToolName = "call_tool"
