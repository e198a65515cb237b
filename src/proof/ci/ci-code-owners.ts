// Who owns a file, by GitHub's rules for CODEOWNERS.
import ignore from 'ignore';
import { MIB } from '../../repo/files.ts';
import { splitLines } from '../../repo/text.ts';

/** GitHub does not load a larger file. */
const MAX_BYTES = 3 * MIB;
const OWNER = /^(@[\w-]+(\/[\w.-]+)?|[^@\s]+@[^@\s]+\.[^@\s]+)$/;
/** Parts of gitignore's syntax that CODEOWNERS lacks: negation, an escaped `#`, and ranges. */
const UNSUPPORTED = /^(!|\\#)|(?<!\\)\[/;

function matches(pattern: string, path: string): boolean {
  const rule = ignore({ ignorecase: false, allowRelativePaths: true }).add(pattern);
  // Unlike in gitignore, `docs/*` does not reach into the folders that it matches.
  const folder = path.slice(0, path.lastIndexOf('/') + 1);
  const isNested = pattern.endsWith('/*') && !pattern.includes('**') && folder !== '' && rule.ignores(folder);
  return !isNested && rule.ignores(path);
}

/** The owners on the last valid line that matches, in lower case: `@user`, `@org/team` or an email address. */
export function ownersOf(file: Buffer | undefined, path: string): string[] {
  const rules = splitLines(file && file.length < MAX_BYTES ? file.toString() : '').map(
    (line): string[] => line.replace(/(^|\s)#.*/, '').match(/(?:\\.|\S)+/g) ?? [],
  );
  const rule = rules.findLast(
    ([pattern, ...owners]) =>
      pattern && !UNSUPPORTED.test(pattern) && owners.every((owner) => OWNER.test(owner)) && matches(pattern, path),
  );
  return rule?.slice(1).map((owner) => owner.toLowerCase()) ?? [];
}
