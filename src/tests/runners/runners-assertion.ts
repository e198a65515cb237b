// Tells from a failure message whether an assertion failed, or something else went wrong.

const THROWN = /^([\w.$]*(?:Error|Exception|Iteration|Exit))\b(?: \[\w+\])?:?\s*(.*)/;
/** jest and vitest throw a plain Error from some matchers. */
const MATCHER = /^(expect[.(]|Snapshot\b|promise (resolved|rejected))/;
/** Go and Rust give no error class, so any failure counts as an assertion unless it matches one of these. */
const ACCIDENT =
  /^panic: |^(called `|index out of bounds|attempt to )|^not (yet )?implemented|^thrown: |\b(test timed out|Timeout >)|\b(fixture '.*' not found|process (exited|was killed)|program crashed|ended pytest)/im;

export function isAssertion(message = ''): boolean {
  const [, kind, words = ''] = THROWN.exec(message) ?? [];
  if (kind === undefined) return message.trim() !== '' && !ACCIDENT.test(message);
  return /assert|comparison/i.test(kind) || (kind === 'Error' && MATCHER.test(words));
}
