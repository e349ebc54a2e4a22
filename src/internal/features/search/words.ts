/** Cuts names, descriptions and queries into the words that are compared. */

const stopWords = new Set(
  (
    "a about all an and any are as at be by can could did do does for from has have how i if in into is it its me my of on " +
    "or our please s should so that the their them there these this those to was we were what when which will with would you your"
  ).split(" ")
)

/** Takes the commonest English endings off, so that "copies", "copied" and "copying" all meet "copy". */
const stem = (word: string): string =>
  word.length <= 3
    ? word
    : word
        .replace(/(?<=..)ie[sd]$/, "y")
        .replace(/(?<![su])s$/, "")
        .replace(/(?<=...)(?:ing|ed|er)$/, "")
        .replace(/(?<=..)([^aeiouls\d])\1$/, "$1")
        .replace(/(?<=...)e$/, "")

/** These scripts are written without spaces, so each character counts as a word. */
const unspaced = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]/gu

/** Classes of Unicode take several times as long to match, and most text needs none. */
const split = (text: string): Array<string> | null =>
  /[\u00c0-\u1fff\u3000-\ud7ff]/.test(text)
    ? text.replace(unspaced, " $& ").match(/[\p{L}\p{M}\p{N}]+/gu)
    : text.match(/[a-z\d]+/g)

export const wordsIn = (text: string): Set<string> => {
  const plain = text.replace(/https?:\/\/\S+/g, " ").replace(/([a-z])([A-Z])/g, "$1 $2")
  return new Set([...new Set(split(plain.toLowerCase()))].filter((word) => !stopWords.has(word)).map(stem))
}

/** The verbs that APIs use for the same few actions. */
const actions = [
  "create add new make insert",
  "get read fetch retrieve view show",
  "list show enumerate browse",
  "search find query lookup",
  "update edit change modify set",
  "delete remove erase destroy"
].map(wordsIn)

/** The other words for the actions that these words name. */
export const synonymsOf = (words: ReadonlySet<string>): Array<string> =>
  actions
    .flatMap((action) => ([...action].some((verb) => words.has(verb)) ? [...action] : []))
    .filter((verb) => !words.has(verb))

/** Names often have just the start of a long word, such as "doc" for "document", or "auth" for "authentication". */
export const abbreviationsOf = (words: ReadonlySet<string>): Array<string> =>
  [...words].flatMap((word) =>
    [3, 4].filter((length) => word.length >= length + 3).map((length) => word.slice(0, length))
  )
