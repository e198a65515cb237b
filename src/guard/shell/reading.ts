// The commands that are sure to change nothing.
import type { ShellValue } from './words.ts';

const ALWAYS_READS = /^(echo|printf|cat|head|tail|wc|ls|pwd|cd|grep|true|test|\[|nl|cut|tr|stat|du|diff|cmp|jq|which)$/;

/** Programs that only read, unless an argument makes them write or start another program. */
const READS_UNLESS: ReadonlyMap<string, RegExp> = new Map([
  ['find', /^-(delete|exec|ok|fprint|fls)/],
  ['rg', /^--(pre|hostname-bin)/],
  ['sort', /^(-\w*o|--(o|co))/],
  ['git', /^(--out|--op|-\w*O)/],
]);

/** `words` are the program and its arguments. One whose value is not known is undefined. */
export function onlyReads([program = '', ...args]: readonly ShellValue[]): boolean {
  if (ALWAYS_READS.test(program)) return true;
  const [first = '', second = ''] = args;
  if (program === 'git' && !/^(log|status|diff|show|blame|grep|ls-files|rev-parse)$/.test(first)) return false;
  const printsLines = program === 'sed' && first === '-n' && /^[\d,$]+p$/.test(second);
  const writes = printsLines ? /^-(?!n$)/ : READS_UNLESS.get(program);
  return writes !== undefined && args.every((arg) => arg !== undefined && !writes.test(arg));
}
