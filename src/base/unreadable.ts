import { AdlcError, codeOf } from './errors.ts';

/** Returns undefined when the input cannot be read or parsed. Any other error is a bug, so it is thrown on. */
export function unlessUnreadable<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof AdlcError || error instanceof SyntaxError || codeOf(error)) return undefined;
    throw error;
  }
}
