// A change to prose alone needs less review than one to code.
import { modeOf } from '../repo/tree.ts';
import { isTestPath } from '../repo/workspace-path-kinds.ts';
import type { Change } from '../ticket/candidate.ts';

const PROSE =
  /\.(md|markdown|rst|adoc|asciidoc)$|(^|\/)(README|LICEN[CS]E|COPYING|NOTICE|AUTHORS|CONTRIBUTORS|CHANGE(S|LOG)|NEWS)(\.txt)?$/i;
/** A model acts on these as a machine does on code. Agents keep theirs in hidden folders, such as .claude. */
const INSTRUCTIONS =
  /(^|\/)(AGENTS?|CLAUDE|GEMINI|SKILL|(APPEND_)?SYSTEM)(\.\w+)?\.md$|(^|\/)(\.[^/]+|skills?|agents?|charters)\/|prompt|instructions\.md$/i;

export const isProse = (path: string): boolean => PROSE.test(path) && !INSTRUCTIONS.test(path) && !isTestPath(path);

/** A link or a program may have the name of a document. */
export const isProseAlone = ({ paths, tree }: Change): boolean =>
  paths.every((path) => isProse(path) && modeOf(tree.get(path) ?? '100644') === '100644');
