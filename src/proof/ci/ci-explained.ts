// Whether a suppression says why it is there.
import { splitLines } from '../../repo/text.ts';
import { type FoundMarker, isAllowedInRails, markersIn } from '../../tests/markers.ts';

/** Where each tool takes a reason. The last is any comment after the marker. */
const REASONS = [
  /lint-disable.*?\s--+\s(.*)/,
  /biome-ignore[^:]*:(.*)/,
  /@ts-[\w-]+(.*)/,
  /(?:#\[ignore\s*=|\breason\s*=|(?:@Disabled|\bt\.Skipf?|\b(?:t|pytest|unittest)\.skip)\()\s*["'`](.*)/,
  /# (?:noqa|type: ignore).*?\s-+\s(.*)/,
  /.*\S\s+(?:\/\/|\/\*|#)\s(.*)/,
];
const COMMENT_LINE = /^\s*(?:\/\/|\/\*|#\s)(.*)/;

/** A reason stands on the marker's line, or in a comment just above it. `.only(` has no good one. */
export function isExplained({ path, lineNo, marker, line }: FoundMarker, file: Buffer | undefined): boolean {
  const above = splitLines(String(file))[lineNo - 2] ?? '';
  const hasMarker = (text: string): boolean => markersIn(path, Buffer.from(text)).length > 0;
  const reasons = [...REASONS.map((shape) => shape.exec(line)?.[1]), COMMENT_LINE.exec(above)?.[1]];
  return (
    isAllowedInRails(marker) && reasons.some((text) => text && /\p{L}{2}/u.test(text) && !hasMarker(`# ${text.trim()}`))
  );
}
