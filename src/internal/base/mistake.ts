/** A misuse of this library that is found while a request runs. Its message says what to write instead. */
export class Mistake extends TypeError {}

/** The text of whatever was thrown. */
export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error))
