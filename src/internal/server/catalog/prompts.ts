/** Checks and compiles a prompt. */
import * as Effect from "effect/Effect"
import { InvalidConfig } from "../../../Errors.ts"
import type { Prompt } from "../../../Prompt.ts"
import { type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { has, type Revision } from "../../protocol/revision.ts"
import type { Codec } from "../../schema/codec.ts"
import { compileArguments } from "../../schema/compile.ts"
import { type Compiled, describe, type Entry, listingOf } from "./entry.ts"
import type { Completers } from "./item.ts"

export interface PromptEntry extends Entry {
  readonly options: Prompt["options"]
  readonly input: Codec
  /** Whether its arguments go to another server, as they were sent. */
  readonly isForwarded: boolean
  readonly complete: Completers<string> | undefined
}

const argumentsOf = (revision: Revision, { properties, required }: JsonObject): ReadonlyArray<JsonObject> =>
  Object.entries(objectOrEmpty(properties)).map(([name, property]) => {
    const { title, description } = objectOrEmpty(property)
    return {
      name,
      title: has(revision, "titles") ? title : undefined,
      description,
      required: Array.isArray(required) && required.includes(name)
    }
  })

export const promptEntry = ({
  name,
  options,
  foreign
}: Prompt<unknown>): Effect.Effect<Compiled<PromptEntry>, InvalidConfig> => {
  const invalid = (problem: string): InvalidConfig =>
    new InvalidConfig({ field: `The prompt ${JSON.stringify(name)}`, problem })
  if (name === "") return Effect.fail(invalid("needs a name"))
  return Effect.mapBoth(compileArguments(options.input), {
    onFailure: ({ message }) => invalid(`has an input schema that ${message}`),
    onSuccess: (input) => ({
      key: name,
      visible: options.visible,
      options,
      input,
      isForwarded: foreign !== undefined,
      complete: options.complete,
      listing: listingOf((revision) => ({
        name,
        ...describe(revision, options),
        arguments: argumentsOf(revision, input.json)
      }))
    })
  })
}
