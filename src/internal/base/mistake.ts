/** A misuse of this library that is found while a request runs. Its message says what to write instead. */
export class Mistake extends TypeError {}
