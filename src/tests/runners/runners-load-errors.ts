// Tells from a compiler's or runtime's message why a test file did not load.
import type { LoadFailure } from './runner.ts';

/** tsc's parse errors are TS1xxx, except 1192 (no default export). The other patterns are from vite and its parsers. */
const JS_SYNTAX =
  /\bTS1(?!192)\d{3}:|Transform failed|Failed to parse source|Parse failure|PARSE_ERROR|^(Rollup|Rolldown|Parse)Error/m;
const JS_MISSING =
  /\bTS(1192|2305|2307|2339|2353|2551|2554|2614|2694|2724):|Named export .* not found|No "exports" main|is not defined by "exports"|Failed to (load url|resolve import)|Could not locate module|TypeError: .*(is not a (function|constructor)|is not iterable|of undefined|convert undefined or null|as it is undefined|extends value undefined)/;

const PYTHON_SYNTAX = /\b(Indentation|Tab)Error: /;
const PYTHON_MISSING =
  /\b(Import|Attribute)Error: |TypeError: .*(unexpected keyword|positional argument|keyword-only argument|takes no arguments)/;
const GO_SYNTAX = /\.go:\d+:\d+: (expected |missing (','|import path)|illegal |.* not terminated|newline in )/;
const GO_MISSING =
  /\.go:\d+:\d+: .*(undefined|unknown field|(too many|not enough) (arguments|return values)|assignment mismatch|cannot use .* as |does not implement|\(no value\) used as value|mismatched types|is not in (std|GOROOT))|no required module provides|no (non-test )?Go files|does not contain package|^stat .*: directory not found/m;
/** rustc's parse errors have no code, except those for unterminated literals and comments. */
const RUST_SYNTAX = /^error(: (expected |unexpected |unknown start of token|.* delimiter)|\[E07(48|58|62|63|65|66)\])/m;
/** The codes for a name, field, method, trait or signature that is not there. */
const RUST_MISSING =
  /^error\[E0(023|026|027|046|050|053|061|063|107|277|308|369|405|407|412|422|423|425|432|433|531|532|559|560|574|576|583|599|600|603|608|609|610|614|615|616|618|624|769)\]|^error: couldn't read/m;

export function causeOf(message: string): LoadFailure['cause'] {
  if (JS_SYNTAX.test(message)) return 'syntax';
  if (JS_MISSING.test(message)) return 'missing';
  if ([PYTHON_SYNTAX, GO_SYNTAX, RUST_SYNTAX].some((words) => words.test(message))) return 'syntax';
  if ([PYTHON_MISSING, GO_MISSING, RUST_MISSING].some((words) => words.test(message))) return 'missing';
  if (/does not provide an export|cannot find|no module named|cannot import name/i.test(message)) return 'missing';
  return /syntax ?error/i.test(message) ? 'syntax' : 'other';
}
