import { basename } from 'node:path';
import type { ShellValue } from './words.ts';

interface Wrapper {
  /** Flags whose value is the next word. */
  readonly valueFlags?: RegExp;
  /** Flags with which the rest is not run, or is run somewhere else. */
  readonly opaque?: RegExp;
  /** Words of its own before the command. */
  readonly operands?: number;
}

/** Programs that run the rest of their arguments. */
const WRAPPERS: ReadonlyMap<string, Wrapper> = new Map<string, Wrapper>([
  ['env', { valueFlags: /^(-u|--unset)$/, opaque: /^(-[CS]|--chdir|--split-string)/ }],
  ['sudo', { valueFlags: /^-[ugCp]$/, opaque: /^(-[Dil]|--chdir|--login)/ }],
  ['command', { opaque: /^-[vV]/ }],
  ['builtin', {}],
  ['exec', { valueFlags: /^-a$/ }],
  ['nohup', {}],
  ['setsid', {}],
  ['time', { valueFlags: /^-[fo]$/ }],
  ['nice', { valueFlags: /^-n$/ }],
  ['stdbuf', { valueFlags: /^-[ioe]$/ }],
  ['timeout', { valueFlags: /^(-[sk]|--signal|--kill-after)$/, operands: 1 }],
]);

/** The command that a chain of wrappers ends in. */
export function unwrap(words: readonly ShellValue[]): readonly ShellValue[] {
  let start = 0;
  const wrapperAt = (index: number): Wrapper | undefined => WRAPPERS.get(basename(words[index] ?? ''));
  for (let wrapper = wrapperAt(0); wrapper; wrapper = wrapperAt(start)) {
    for (start++; /^-|^\w+=/.test(words[start] ?? ''); start++) {
      if (wrapper.opaque?.test(words[start] ?? '')) return words;
      if (wrapper.valueFlags?.test(words[start] ?? '')) start++;
    }
    start += wrapper.operands ?? 0;
  }
  return start < words.length ? words.slice(start) : words;
}
