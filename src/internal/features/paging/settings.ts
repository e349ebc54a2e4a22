/** The `paging` option of a server or a tool, and its bounds. */
import * as Effect from "effect/Effect"
import { InvalidConfig } from "../../../Errors.ts"
import { count, MiB } from "../../base/bounds.ts"
import { isObject } from "../../base/json.ts"
import { checkOptions } from "../../base/options.ts"

/** Whether long texts are sent in pages. `pageBytes` is at least 512, and by default the tool's `maxOutputBytes`. */
export type Paging = boolean | { readonly pageBytes?: number | undefined }

/** The `paging` option among those of a server or a tool. */
export const pagingIn = (options: object): Paging | undefined => (options as { readonly paging?: Paging }).paging

/** Room for the longest notice, the cursor and some text. */
export const minPageBytes = 512
/** The longest result that is paged, as JSON. */
export const maxPagedBytes: number = 32 * MiB

export const checkPaging: (paging: unknown, field: string) => Effect.Effect<void, InvalidConfig> = Effect.fnUntraced(
  function* (paging: unknown, field: string) {
    if (!isObject(paging)) return
    yield* checkOptions(paging, { pageBytes: "number" }, field)
    if ((yield* count(`${field}.pageBytes`, paging.pageBytes, minPageBytes)) >= minPageBytes) return
    const problem = `must be at least ${minPageBytes}, since a page also says how to get the next`
    return yield* new InvalidConfig({ field: `${field}.pageBytes`, problem })
  }
)
