// Why a test file did not load, from the words of its compiler or runtime.
import type { LoadFailure } from './runner.ts';

/** tsc numbers its parse errors from 1000, but for 1192 (no default export). The rest are vite's and its parsers'. */
const JS_SYNTAX =
  /\bTS1(?!192)\d{3}:|Transform failed|Failed to parse source|Parse failure|PARSE_ERROR|^(Rollup|Rolldown|Parse)Error/m;
const JS_MISSING =
  /\bTS(1192|2305|2307|2339|2353|2551|2554|2614|2694|2724):|Named export .* not found|No "exports" main|is not defined by "exports"|Failed to (load url|resolve import)|Could not locate module|TypeError: .*(is not a (function|constructor)|is not iterable|of undefined|as it is undefined|extends value undefined)/;

export function causeOf(message: string): LoadFailure['cause'] {
  if (JS_SYNTAX.test(message)) return 'syntax';
  if (JS_MISSING.test(message)) return 'missing';
  if (/does not provide an export|cannot find|no module named|cannot import name/i.test(message)) return 'missing';
  return /syntax ?error/i.test(message) ? 'syntax' : 'other';
}
