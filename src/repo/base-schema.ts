import * as v from 'valibot';
import { AdlcError } from './errors.ts';

export const NonBlank = v.pipe(v.string(), v.regex(/\S/, 'must not be blank'));

/** Throws an error that names each faulty field of the file `name`. */
export function parseWith<S extends v.GenericSchema>(schema: S, value: unknown, name: string): v.InferOutput<S> {
  const result = v.safeParse(schema, value);
  if (result.success) return result.output;
  const faults = result.issues.map((issue) => `${name}: ${v.getDotPath(issue) ?? 'the file'}: ${issue.message}`);
  throw new AdlcError(faults.slice(0, 20).join('\n'));
}

/** Undefined for a value that does not fit. */
export function readWith<S extends v.GenericSchema>(schema: S, value: unknown): v.InferOutput<S> | undefined {
  const result = v.safeParse(schema, value);
  return result.success ? result.output : undefined;
}
