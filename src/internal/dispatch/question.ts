/** A question, whether it travels as a request to the client or as the result of a held call. */

/** What a handler asks of its client. `params` is JSON text. */
export interface Question {
  readonly key: string
  readonly method: string
  readonly params: string
  /** How large a result may be that puts this to the client, with the call's other open questions. */
  readonly maxResultBytes: number
}

/** Takes the text of the client's response, as `{"result":…}`. With none, the ask goes unanswered. */
export type Answered = (response: string | undefined) => void

/** A question that is ready for its client. */
export interface Outbound {
  /** What the server keeps for it and for the handler's other open questions, besides the request. */
  readonly keptBytes: number
  /** Gives the function that withdraws it, or nothing if it cannot reach the client. */
  readonly send: (answered: Answered) => (() => void) | undefined
}
