/** The bounds of one `Skill.directory`, and the error for what breaks them. */
import { InvalidConfig } from "../../../Errors.ts"
import { KiB, MiB } from "../../base/bounds.ts"

/** The files and folders under it, hidden ones included. What is inside a hidden folder does not count. */
export const maxEntries = 10_000
export const maxFolderDepth = 16
export const maxSkillUriLength: number = KiB
/** As it is written, and as JSON. */
export const maxFrontmatterBytes: number = 16 * KiB
/** The entries of all of its skills, as `skills/list` sends them. */
export const maxListBytes: number = 8 * MiB

/** The specification has every host accept this much of one skill, and no more. */
export const maxSkillFiles = 512
export const maxSkillBytes: number = 16 * MiB

export const fault = (path: string, problem: string): InvalidConfig => new InvalidConfig({ field: path, problem })

export const asFault = (path: string, error: unknown): InvalidConfig =>
  error instanceof InvalidConfig ? error : fault(path, `cannot be read: ${(error as Error).message}`)
