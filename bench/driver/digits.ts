/** Ids in place, without a string between: the driver does this twice for every call. */

const ZERO = 48

/** Writes `value` so that its last digit comes just before `end`. */
export const writeDigits = (bytes: Buffer, end: number, value: number) => {
  for (let rest = value, at = end - 1; rest > 0; rest = Math.trunc(rest / 10)) bytes[at--] = ZERO + (rest % 10)
}

/** `NaN` unless every byte is a digit. */
export const readDigits = (bytes: Buffer, start: number, end: number) => {
  let value = 0
  for (let at = start; at < end; at++) {
    const digit = (bytes[at] ?? 0) - ZERO
    if (digit < 0 || digit > 9) return NaN
    value = value * 10 + digit
  }
  return value
}
