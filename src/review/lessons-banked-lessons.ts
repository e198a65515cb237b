import { catching, isBadInput } from '../repo/errors.ts';
import { listNames, readText } from '../repo/files.ts';
import { at } from '../repo/git-repo.ts';
import { LENS_NOTES, LESSONS } from '../repo/layout.ts';
import { bullets, oneLine } from '../repo/text.ts';
import type { Workspace } from '../repo/workspace.ts';

const MAX_LESSONS = 60;

function lessonsIn(name: string, text: string): string[] {
  if (name.endsWith('.json')) return [String(JSON.parse(text)?.message ?? name)];
  const questions = [...text.matchAll(/^\s*- \[[ xX]\] (.*)$/gm)].map(([, line = '']) =>
    line.replace(/\*\([^()]*cluster[^()]*\)\*/, ''),
  );
  return questions.length > 0 ? questions : [text.replace(/^---\r?\n[\s\S]*?\n---/, '').replace(/^#.*$/gm, '')];
}

/** The lessons as a short list for a prompt; empty when there are none. */
export function bankedLessons(ws: Workspace): string {
  const lessons = [LESSONS, LENS_NOTES].flatMap((folder) =>
    listNames(at(ws, folder))
      .filter((name) => /\.(md|json)$/.test(name))
      .flatMap(
        (name) => catching(isBadInput, () => lessonsIn(name, readText(at(ws, `${folder}/${name}`)) ?? '')) ?? [],
      ),
  );
  return bullets([...new Set(lessons.map((lesson) => oneLine(lesson, 400)).filter(Boolean))], MAX_LESSONS);
}
