// Takes the base branch's edits back out of a merged file, to see whether what remains is the frozen rail.
// A freeze holds only a hash, and after a rebase or a squash no commit holds the frozen text.
import { type Change, diffLines } from 'diff';

/** Bounds on the work for one file. Past them the answer is no. */
const MAX_EDIT_LENGTH = 2000;
const MAX_STEPS = 2000;

/** One way in which an edit can appear in the merged file, and the text from before it. */
interface Form {
  readonly now: string;
  readonly was: string;
}

/** Each run of changes in a diff, with the unchanged text on either side. */
function hunksOf(parts: readonly Change[]): (Form & { before: string; after: string })[] {
  const hunks = [{ now: '', was: '', before: '', after: '' }];
  for (const { added, removed, value } of parts) {
    const hunk = hunks.at(-1) as (typeof hunks)[number];
    if (added) hunk.now += value;
    else if (removed) hunk.was += value;
    else {
      hunk.after = value;
      hunks.push({ now: '', was: '', before: value, after: '' });
    }
  }
  return hunks.filter(({ now, was }) => now !== was);
}

/** What is left of two versions of a line without the words that they begin and end with. */
function differenceOf(was: string, now: string): Form {
  const [a = [], b = []] = [was, now].map((line): string[] => line.match(/\w+|\W/g) ?? []);
  const shorter = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < shorter && a[start] === b[start]) start++;
  while (start + end < shorter && a.at(-1 - end) === b.at(-1 - end)) end++;
  return { was: a.slice(start, a.length - end).join(''), now: b.slice(start, b.length - end).join('') };
}

/** The edits from `older` to `newer`, in order, each with the forms that it may have in `merged`. */
function editsOf(older: string, newer: string, merged: string): Form[][] | undefined {
  const lines = diffLines(older, newer, { maxEditLength: MAX_EDIT_LENGTH });
  return (
    lines &&
    hunksOf(lines).flatMap(({ now, was, before, after }): Form[][] => {
      // Whoever keeps both sides of a conflict may put a blank line between them.
      if (was === '') return [[now, `\n${now}`, `${now}\n`].map((text) => ({ now: text, was }))];
      if (now === '') {
        const above = before.slice(before.lastIndexOf('\n', before.length - 2) + 1);
        const below = after.slice(0, after.indexOf('\n') + 1);
        return [
          [
            { now: above, was: above + was },
            { now: below, was: was + below },
          ],
        ];
      }
      if (merged.includes(now)) return [[{ now, was }]];
      // Where both sides changed one line, such as an import, the base's part of it is a few words.
      const [old, fresh] = [was.split(/(?<=\n)/), now.split(/(?<=\n)/)];
      return fresh.map((line, index) => [differenceOf(old[index] ?? '', line)]);
    })
  );
}

/** Whether `merged` holds every edit from `older` to `newer`, and without them is a text that `isWanted`. */
export function unmergesTo(merged: string, older: string, newer: string, isWanted: (text: string) => boolean): boolean {
  const edits = editsOf(older, newer, merged);
  if (!edits) return false;
  let steps = 0;
  const search = (index: number, from: number, done: string): boolean => {
    if (++steps > MAX_STEPS) return false;
    const forms = edits[index];
    if (!forms) return isWanted(done + merged.slice(from));
    for (const { now, was } of forms.filter((form) => form.now !== '')) {
      for (let at = merged.indexOf(now, from); at >= 0 && steps <= MAX_STEPS; at = merged.indexOf(now, at + 1)) {
        if (search(index + 1, at + now.length, done + merged.slice(from, at) + was)) return true;
      }
    }
    // Both sides may have made the same edit, which then stays.
    return forms.some(({ now }) => merged.includes(now, from)) && search(index + 1, from, done);
  };
  return search(0, 0, '');
}
