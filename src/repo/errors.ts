/** Marks every line after the first. A message may hold a name with a line break, which must not pass for our words. */
const markContinued = (message: string): string => message.replace(/(?:\r\n?|\n)(?:\| )?/g, '\n| ');

/** A failure that the user can act on. Its message is shown as it is, with no stack. */
export class AdlcError extends Error {
  override name = 'AdlcError';

  constructor(message: string, options?: ErrorOptions) {
    super(markContinued(message), options);
  }
}

/** A gate's "no", as opposed to a failure to run it. */
export class GateRefusal extends AdlcError {}

export const messageOf = (error: unknown): string =>
  markContinued(error instanceof Error ? error.message : String(error));

export const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException | undefined)?.code;

export const isMissing = (error: unknown): boolean => ['ENOENT', 'ENOTDIR', 'ELOOP'].includes(codeOf(error) ?? '');

/** Node refused a call: a file is unreadable, a path is malformed, a process is gone. Our own bugs carry no code. */
export const isSystemError = (error: unknown): boolean => codeOf(error) !== undefined;

/** A file could not be read, or does not hold what it should. */
export const isBadInput = (error: unknown): boolean =>
  error instanceof AdlcError || error instanceof SyntaxError || isSystemError(error);

/** Returns undefined when `action` throws the kind of error that is expected. Any other error is thrown on. */
export function catching<T>(isExpected: (error: unknown) => boolean, action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (isExpected(error)) return undefined;
    throw error;
  }
}

export type Attempt<T> =
  { readonly value: T; readonly error?: undefined } | { readonly value?: undefined; readonly error: string };

/** For callers to which a failure is a fact to report. */
export function attempt<T>(action: () => T): Attempt<T> {
  try {
    return { value: action() };
  } catch (error) {
    return { error: messageOf(error) };
  }
}
