/** A failure that the user can act on. Its message is shown as it is, with no stack. */
export class AdlcError extends Error {
  override name = 'AdlcError';
}

/** A gate's "no", as opposed to a failure to run it. */
export class GateRefusal extends AdlcError {}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException | undefined)?.code;

export const isMissing = (error: unknown): boolean => ['ENOENT', 'ENOTDIR', 'ELOOP'].includes(codeOf(error) ?? '');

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
