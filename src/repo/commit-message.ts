// A ticket's commit message, in the habit of the project: its log, commitlint's rules and a sign-off.

import { join } from 'node:path';
import { catching, isBadInput } from './errors.ts';
import { listNames, nameOf, parentOf, readText, stat } from './files.ts';
import { askGit, type Repo, splitNul } from './git.ts';
import { screen } from './secrets.ts';
import { joinBlocks, joinLines, oneLine, printable } from './text.ts';

const COMMITS_READ = 30;
const MAX_SUBJECT = 72;
const USUAL_TYPES = 'feat fix docs style refactor perf test build ci chore revert'.split(' ');
const CONVENTIONAL = new RegExp(`^(${USUAL_TYPES.join('|')})(?:\\(([^)]+)\\))?!?: `);
/** As in `net/http: close idle connections`. */
const AREA = /^([\w./-]+): /;
const ISSUE_KEY = /^(\[?)[A-Z][A-Z\d]+-\d+(\]?:? )/;
const COMMITLINT_FILE = /^(\.commitlintrc|commitlint\.config\.)/;

/** The types that a title's words suggest. The first that fits wins. */
const TYPE_BY_TITLE: readonly (readonly [string, RegExp])[] = [
  ['refactor', /^(refactor|rename|extract|simplify|clean|tidy|move|split)\b/i],
  ['perf', /^(speed up|optimi[sz]e)\b/i],
  ['chore', /^(bump|upgrade|record the steps|bring the branch|answer the review)\b/i],
  ['feat', /^(add|support|allow|implement|introduce)\b/i],
  [
    'fix',
    /\b(fix(es)?|bug|crash(es)?|regression|wrong(ly)?|broken|incorrect(ly)?|fails?|leaks?|prevent|repair|throws|does ?n.?t)\b/i,
  ],
];

export interface CommitFacts {
  readonly id: string;
  readonly title: string;
  /** The ticket's files, from which a type and a scope are taken. */
  readonly paths?: readonly string[];
  /** The person's own message. It stands as it is, and gets only the trailers that it lacks. */
  readonly message?: string;
  /** More lines of the form `Key: value`. */
  readonly trailers?: readonly string[];
}

/** The latest messages that people wrote, newest first. Bots have habits of their own. */
function recentMessages(repo: Repo, paths: readonly string[] = []): string[] {
  const log = ['--literal-pathspecs', 'log', '-z', '--no-merges', '--no-show-signature', `-${COMMITS_READ}`];
  return splitNul(askGit(repo.root, [...log, '--format=%an%n%B', '--', ...paths.slice(0, 100)]) ?? '')
    .filter((entry) => !/^.*\[bot\]\n/.test(entry))
    .map((entry) => entry.slice(entry.indexOf('\n') + 1));
}

const isHabit = (messages: readonly string[], pattern: RegExp): boolean =>
  messages.filter((message) => pattern.test(message)).length > messages.length / 2;

/** The text of commitlint's settings, or nothing. They may be a program, which is read and never run. */
function commitlintText({ root }: Repo): string {
  const read = (name: string): string => catching(isBadInput, () => readText(join(root, name))) ?? '';
  const file = listNames(root).find((name) => COMMITLINT_FILE.test(name));
  return file ? read(file) : (/"commitlint"\s*:\s*\{.*/s.exec(read('package.json'))?.[0] ?? '');
}

/** What follows a rule's level, as plain words: `always`, `feat`, `fix`. None for a rule that is off or absent. */
function ruleWords(config: string, rule: string): string[] {
  const text = new RegExp(`\\b${rule}["']?\\s*:(\\s*\\[[^\\]]*|(?:\\s*\\n\\s*-.*)+)`).exec(config)?.[1] ?? '';
  const [level = '0', ...words] = text.replace(/(\/\/|#).*/g, '').match(/[\w@][\w@./-]*/g) ?? [];
  return /^0$|Disabled$/.test(level) ? [] : words;
}

function typeOf(title: string, paths: readonly string[]): string {
  if (paths.length > 0 && paths.every((path) => /\.(mdx?|rst|adoc)$|^docs?\//.test(path))) return 'docs';
  return TYPE_BY_TITLE.find(([, words]) => words.test(title))?.[0] ?? 'feat';
}

/** What earlier commits to these files called the place, or else the name of their folder. */
function areaOf(repo: Repo, paths: readonly string[], earlier: (message: string) => string | undefined): string {
  const used = paths.length > 0 ? recentMessages(repo, paths).map(earlier).find(Boolean) : undefined;
  const [first = 'core'] = paths;
  const folder = parentOf(first)
    .split('/')
    .find((name) => !/^(src|lib|packages|apps|crates|pkg|internal|tests?|)$/.test(name));
  return used ?? folder ?? nameOf(first).replace(/(?<=.)\..*/, '');
}

function conventionalPrefix(repo: Repo, config: string, log: readonly string[], facts: CommitFacts): string {
  const { title, paths = [] } = facts;
  const allowed = (rule: string): string[] =>
    ruleWords(config, rule)[0] === 'always' ? ruleWords(config, rule).slice(1) : [];
  const [wanted, types, scopes] = [typeOf(title, paths), allowed('type-enum'), allowed('scope-enum')];
  const type = types.find((each) => each.toLowerCase().includes(wanted)) ?? types[0] ?? wanted;
  const [emptyScope] = ruleWords(config, 'scope-empty');
  const isRequired = emptyScope === 'never';
  if (!isRequired && (emptyScope || paths.length === 0 || !isHabit(log, /^\w+\([^)]+\)!?: /))) return `${type}: `;
  const area = areaOf(repo, paths, (message) => CONVENTIONAL.exec(message)?.[2]).toLowerCase();
  const listed = scopes.find((scope) => scope === area || paths.some((path) => path.split('/').includes(scope)));
  const scope = scopes.length === 0 ? area : (listed ?? (isRequired ? scopes[0] : undefined));
  return scope ? `${type}(${scope}): ` : `${type}: `;
}

function prefixOf(repo: Repo, config: string, log: readonly string[], facts: CommitFacts): string {
  const { id, title, paths = [] } = facts;
  if (CONVENTIONAL.test(title)) return '';
  if (/conventional|angular|type-enum/.test(config) || isHabit(log, CONVENTIONAL))
    return conventionalPrefix(repo, config, log, facts);
  if (isHabit(log, ISSUE_KEY)) {
    const [, open, close] = log.map((message) => ISSUE_KEY.exec(message)).find(Boolean) ?? [];
    return ISSUE_KEY.test(`${id} `) && !title.includes(id) ? `${open}${id}${close}` : '';
  }
  const wantsArea = paths.length > 0 && isHabit(log, AREA) && !AREA.test(title);
  return wantsArea ? `${areaOf(repo, paths, (message) => AREA.exec(message)?.[1])}: ` : '';
}

/** Lines of at most `width`, broken between words where there is room. */
const wrap = (text: string, width: number): string[] =>
  (text.match(new RegExp(`\\S.{0,${width - 1}}(?= |$)|\\S{${width}}`, 'gu')) ?? []).map((line) => line.trimEnd());

function draft(repo: Repo, config: string, log: readonly string[], facts: CommitFacts): string {
  const title = oneLine(screen(facts.title)).replace(/(?<=[^.])\.$/, '');
  const prefix = prefixOf(repo, config, log, { ...facts, title });
  const [when, ...cases] = ruleWords(config, 'subject-case');
  const isLintedLower = when ? when === 'never' || cases.includes('lower-case') : /conventional|angular/.test(config);
  const isLower = isLintedLower || (!when && prefix !== '' && isHabit(log, /^\S+ [a-z]/));
  // commitlint refuses any capital at the start. Elsewhere a name such as `API` keeps its own.
  const start = isLintedLower ? /^\p{Lu}+/u : /^\p{Lu}(?=\p{Ll}*\b)/u;
  const subject = prefix + (isLower ? title.replace(start, (letters) => letters.toLowerCase()) : title);
  const limit = Number(ruleWords(config, 'header-max-length')[1]) || (config ? MAX_SUBJECT : subject.length);
  if (subject.length <= limit) return subject;
  return joinBlocks(wrap(subject, limit)[0]?.replace(/[.,:;]+$/, ''), wrap(title, MAX_SUBJECT).join('\n'));
}

function signOff(repo: Repo, config: string, log: readonly string[]): string | undefined {
  const isWanted =
    isHabit(log, /^Signed-off-by: /m) ||
    ruleWords(config, 'signed-off-by')[0] === 'always' ||
    ruleWords(config, 'trailer-exists').includes('Signed-off-by') ||
    stat(join(repo.root, '.github', 'dco.yml')) ||
    askGit(repo.root, ['config', '--bool', 'format.signOff']) === 'true';
  const committer = isWanted && /^.*>/.exec(askGit(repo.root, ['var', 'GIT_COMMITTER_IDENT']) ?? '')?.[0];
  return committer ? `Signed-off-by: ${committer}` : undefined;
}

export const ticketTrailer = (id: string): string => `ADLC-Ticket: ${oneLine(id)}`;

export function commitMessage(repo: Repo, facts: CommitFacts): string {
  const [config, log] = [commitlintText(repo), recentMessages(repo)];
  const text = screen(printable(facts.message ?? '')).trim() || draft(repo, config, log, facts);
  const trailers = [ticketTrailer(facts.id), ...(facts.trailers ?? []), signOff(repo, config, log)];
  const missing = joinLines(...trailers.filter((line) => line && !text.split('\n').includes(line)));
  // git reads trailers from the last paragraph alone.
  const endsInTrailers = /\n\n([\w-]+: .*\n)+$/.test(`${text}\n`);
  return `${(endsInTrailers ? joinLines : joinBlocks)(text, missing)}\n`;
}
