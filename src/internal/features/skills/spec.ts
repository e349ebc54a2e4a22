/** The names that the specification of skills fixes. */

export const extensionId = "io.modelcontextprotocol/skills"

export const directoryType = "inode/directory"

export const listSkills = "skills/list"
export const getSkill = "skills/get"
export const readDirectory = "resources/directory/read"
