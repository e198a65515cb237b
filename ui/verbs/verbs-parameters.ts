// The words and flags that a verb takes. Both its parser and its usage are made from these.

export interface Parameter {
  /** The flag's name, without dashes. A positional word has none. */
  readonly flag?: string;
  /** How the usage shows the value. A flag without one is a switch. */
  readonly value?: string;
  /** This only marks the usage. The verb reports a missing value when it asks for it. */
  readonly isRequired?: boolean;
  readonly isRepeatable?: boolean;
  /** How many positional words the parameter stands for. */
  readonly words: number;
}

export const flag = (name: string, value?: string): Parameter => ({
  flag: name,
  value: value && `<${value}>`,
  words: 0,
});
export const word = (...names: string[]): Parameter => ({ value: `<${names.join('> <')}>`, words: names.length });
export const oneOf = (...choices: string[]): Parameter => ({ value: choices.join('|'), words: 1 });
export const required = (parameter: Parameter): Parameter => ({ ...parameter, isRequired: true });
export const repeatable = (parameter: Parameter): Parameter => ({ ...parameter, isRepeatable: true });

export const TICKET = flag('ticket', 'id');
export const STORE = flag('tickets', 'store');
export const DIR = flag('dir', 'path');
export const REASON = flag('reason', 'text');

export function describeParameter({ flag: name, value, isRequired, isRepeatable }: Parameter): string {
  const text = [name && `--${name}`, value].filter(Boolean).join(' ');
  return `${isRequired ? text : `[${text}]`}${isRepeatable ? '...' : ''}`;
}
