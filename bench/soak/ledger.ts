/** Matches each message of the server with the request that it is for. One that has no open request is a fault. */
import { within } from "../driver/link.ts"

export interface Message {
  readonly id?: number | string | null
  readonly method?: string
  readonly params?: {
    readonly progressToken?: number
    readonly message?: string
    readonly _meta?: Readonly<Record<string, number>>
  }
  readonly result?: { readonly content?: ReadonlyArray<{ readonly text: string }>; readonly [field: string]: unknown }
  readonly error?: { readonly code: number }
}

/** The messages of one request. */
export class Ticket {
  readonly id: number
  readonly #messages: Array<Message> = []
  #wake: (() => void) | undefined

  constructor(id: number) {
    this.id = id
  }

  get unread(): ReadonlyArray<Message> {
    return this.#messages
  }

  add(message: Message) {
    this.#messages.push(message)
    this.#wake?.()
  }

  async next() {
    if (this.#messages.length === 0) {
      await within(30, `message for request ${this.id}`, new Promise<void>((wake) => (this.#wake = wake)))
    }
    return this.#messages.shift() as Message
  }
}

/** The soak sends a request's id as its progress token, and as the text of the question that it causes. */
const ownerOf = ({ id, method, params }: Message) =>
  method === undefined
    ? id
    : (params?.progressToken ?? params?._meta?.["io.modelcontextprotocol/subscriptionId"] ?? Number(params?.message))

export class Ledger {
  readonly faults: Array<string> = []
  /** How often each tool should have run. */
  readonly runs: Record<string, number> = {}
  readonly #open = new Map<unknown, Ticket>()
  /** Requests with no readable id. Their refusals are all alike, so any will do for any. */
  readonly #nameless: Array<Ticket> = []
  #lastId = 0

  fault(problem: unknown) {
    this.faults.push((problem instanceof Error ? problem.message : String(problem)).slice(0, 1000))
  }

  /** Keeps a request open for the length of `use`, which must read all that comes for it. */
  async track<A>(use: (ticket: Ticket) => Promise<A>) {
    const ticket = new Ticket(++this.#lastId)
    this.#open.set(ticket.id, ticket)
    const outcome = await use(ticket).finally(() => this.#open.delete(ticket.id))
    if (ticket.unread.length > 0) this.fault(`one message too many: ${JSON.stringify(ticket.unread[0])}`)
    return outcome
  }

  expectNameless(ticket: Ticket) {
    this.#nameless.push(ticket)
  }

  receive(text: string) {
    const message = JSON.parse(text) as Message
    // The server withdraws a question that is no longer wanted.
    if (message.method === "notifications/cancelled") return
    const owner = ownerOf(message) ?? undefined
    const ticket = owner === undefined ? this.#nameless.shift() : this.#open.get(owner)
    if (ticket === undefined) this.fault(`a message for no open request: ${text}`)
    else ticket.add(message)
  }
}
