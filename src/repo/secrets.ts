// The one screen for secrets. All that is committed, reported or sent to a reviewer passes through it. It knows
// secretlint's recommended rules, and the values of the environment's secret variables.

import { createRequire } from 'node:module';
import { nameOf } from './files.ts';
import { isRecord, parseIfJson, pretty } from './json.ts';

export interface FoundSecret {
  /** The rule that found it, or the variable that has it. */
  readonly kind: string;
  readonly start: number;
  readonly end: number;
}

/** What stands in a secret's place. A reader can still tell that one was there, and of what kind. */
export const MASK = /\[redacted secret: [\w-]+\]/;
const maskFor = (kind: string): string => `[redacted secret: ${kind.replace(/[^\w-]/g, '_')}]`;

// The library's rules

interface RuleMessage {
  readonly id: string;
  readonly data?: Readonly<Record<string, unknown>>;
}

/** The part of secretlint's interface for rules that its scanners use. */
interface Scanner {
  readonly meta: { readonly id: string };
  create(
    context: {
      createTranslator(): (id: string, data?: RuleMessage['data']) => RuleMessage;
      report(problem: { message: RuleMessage; range: readonly [number, number] }): void;
    },
    options: object,
  ): { file(source: { content: string; filePath: string; ext: string }): void };
}

let scanners: readonly Scanner[] | undefined;

/** The preset's one filter is left out: it would let a `secretlint-disable` comment switch the screen off. */
function loadScanners(): readonly Scanner[] {
  const preset = createRequire(import.meta.url)('@secretlint/secretlint-rule-preset-recommend');
  return (preset.rules as Scanner[]).filter(({ meta }) => !meta.id.endsWith('-filter-comments'));
}

/** The rules are called directly because secretlint's own runner is asynchronous, and the ledger's writes are not. */
function foundByRules(content: string, filePath: string): FoundSecret[] {
  scanners ??= loadScanners();
  const found: FoundSecret[] = [];
  for (const scanner of scanners) {
    const kind = scanner.meta.id.replace('@secretlint/secretlint-rule-', '');
    const report = ({ message, range: [start, end] }: { message: RuleMessage; range: readonly [number, number] }) => {
      // Some rules give the secret's length, but start their range at the name in front of it.
      const value = Object.values(message.data ?? {}).find((each) => String(each).length === end - start);
      const shift = typeof value === 'string' ? Math.max(0, content.indexOf(value, start) - start) : 0;
      if (message.id !== 'AWSAccountID') found.push({ kind, start: start + shift, end: end + shift });
    };
    scanner
      .create({ createTranslator: () => (id, data) => ({ id, data }), report }, { enableIDScanRule: true })
      .file({ content, filePath, ext: '' });
  }
  return found;
}

/** What the library misses. It knows a private key only whole and bare, which in a diff or a cut-off text it is not. */
const MORE_SHAPES = {
  privatekey:
    /-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:.{0,120}?[A-Za-z0-9+/=]{40,})+(?:.{0,160}?-----END [A-Z ]+-----)?/gs,
  jwt: /(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,}/g,
  google: /\bAIza[\w-]{35}(?![\w-])/g,
};

// The environment

const SECRET_NAME =
  /(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY)S?(_|$)|(^|_)(KEY|PASS|PWD|PAT|AUTH)(_|$)/i;
/** Variables that are about a secret, or about another kind of key. */
const HARMLESS_NAME =
  /_(ID|NAME|FILE|PATH|DIR|URL|URI|HOST|SOCK|USER|USERNAME|TYPE|MODE|METHOD|HEADER|PREFIX|PROVIDER|COMMAND|HELPER)$|(^|_)(PUBLIC|PUBLISHABLE)_|(^|_)(CACHE|CONFIG|PRIMARY|PARTITION|SORT|PROJECT)_KEY(_\d+)?$/i;
/** With another name, such as TOKEN_ENCODING or SLOT_KEY, a value must also look generated. */
const SURE_NAME =
  /(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|_PASS|_PWD|(API|ACCESS|SECRET|PRIVATE|SIGNING)_?KEY)$/i;
export const MIN_SECRET_CHARS = 8;

/** Whether a text has a long run of letters and digits, as no word or ordinary path has. */
export const looksRandom = (text: string): boolean =>
  (text.match(/[A-Za-z0-9]{16,}/g) ?? []).some((run) => /\d/.test(run) && /\D/.test(run));

/** Values that ordinary text has too: a word, a number, a path, or an address with no password. */
function isCommonValue(value: string): boolean {
  if (value.length < MIN_SECRET_CHARS || /^([A-Z]?[a-z]{1,12}|[A-Z]{1,12}|[\d.]{1,12})$/.test(value)) return true;
  const isPlace = /^(~|\.{0,2}|[A-Za-z]:|\w+:\/)[/\\]|^[\w./\\-]+\.[a-z][a-z0-9]{1,4}$/.test(value);
  // A Base64 secret can start with a slash too.
  return isPlace && !/[+=]/.test(value) && !(looksRandom(value) && /[A-Z]/.test(value));
}

const given = new Map<string, string>();

/** Teaches the screen a secret that is not in this process's environment. */
export function addSecret(value: string, kind: string): void {
  if (value.length >= MIN_SECRET_CHARS) given.set(value, kind);
}

/** Each value with its variable's name, the longest first. */
function knownValues(): [value: string, kind: string][] {
  const fromEnv = Object.entries(process.env).flatMap(([name, text = '']): [string, string][] => {
    const isSecret =
      SECRET_NAME.test(name) && !HARMLESS_NAME.test(name) && (SURE_NAME.test(name) || /^(?=.*\d).{12}/s.test(text));
    const password = /^[\w+]+:\/\/[^:/\s]*:([^@/\s]+)@/.exec(text)?.[1];
    const value = password ?? (isSecret ? text.trim() : '');
    return isCommonValue(value) ? [] : [[value, name]];
  });
  return [...given, ...fromEnv]
    .flatMap(([value, kind]) =>
      [...new Set([value, JSON.stringify(value).slice(1, -1)])].map((form): [string, string] => [form, kind]),
    )
    .sort(([a], [b]) => b.length - a.length);
}

// Screening

function find(text: string, values: readonly [string, string][], path = 'text'): FoundSecret[] {
  if (text.length < MIN_SECRET_CHARS) return [];
  const found = foundByRules(text, path);
  for (const [kind, shape] of Object.entries(MORE_SHAPES))
    for (const { index, 0: value } of text.matchAll(shape))
      found.push({ kind, start: index, end: index + value.length });
  for (const [value, kind] of values)
    for (let start = text.indexOf(value); start >= 0; start = text.indexOf(value, start + value.length))
      found.push({ kind, start, end: start + value.length });
  const apart: FoundSecret[] = [];
  for (const secret of found.sort((a, b) => a.start - b.start)) {
    const last = apart.at(-1);
    if (last && secret.start < last.end) apart[apart.length - 1] = { ...last, end: Math.max(last.end, secret.end) };
    else apart.push(secret);
  }
  return apart;
}

/** In order, and none overlaps another. Some rules apply only to files of a certain name, such as .npmrc. */
export const findSecrets = (text: string, path?: string): FoundSecret[] => find(text, knownValues(), path);

/** Each line of a secret gets its own mask, so that line numbers stay as they were. */
function masked(text: string, secrets: readonly FoundSecret[]): string {
  const pieces = secrets.map(
    ({ kind, start, end }, index) =>
      text.slice(secrets[index - 1]?.end ?? 0, start) + text.slice(start, end).replace(/[^\r\n]+/g, maskFor(kind)),
  );
  return pieces.join('') + text.slice(secrets.at(-1)?.end ?? 0);
}

export const screen = (text: string, path?: string): string => masked(text, findSecrets(text, path));

/** Fields by which a ticket or an entry names things. The engine acts on them, so they must stay as they are. */
const NAMING_FIELDS = new Set(
  'gate type ts ticket id parent phase branch onBranch anchor path file files key freeze joined terms scope rails edges sliceOf base checkpoint route risk category'.split(
    ' ',
  ),
);

/** A copy of a JSON value with `change` applied to each string. It is told whether the string names something. */
export function mapTexts<T>(value: T, change: (text: string, isName: boolean) => string): T {
  const walk = (item: unknown, isName: boolean, isFreeForm: boolean): unknown => {
    if (typeof item === 'string') return change(item, isName);
    if (Array.isArray(item)) return item.map((each) => walk(each, isName, isFreeForm));
    if (!isRecord(item)) return item;
    const fields = Object.entries(item).map(([field, each]) => [
      field,
      walk(
        each,
        isName || (!isFreeForm && NAMING_FIELDS.has(field)),
        isFreeForm || field === 'data' || field === 'body',
      ),
    ]);
    return Object.fromEntries(fields);
  };
  return walk(value, false, false) as T;
}

/**
 * Screens a JSON value, and returns the same one if it has no secret. A weak password is left in a name, such as a
 * path: it may be there by chance, and the path would no longer name its file.
 */
export function screenRecord<T>(value: T): T {
  const values = knownValues();
  const texts: string[] = [];
  mapTexts(value, (text) => {
    texts.push(text);
    return text;
  });
  if (find(texts.join('\n'), values).length === 0) return value;
  const strong = values.filter(([secret]) => looksRandom(secret));
  return mapTexts(value, (text, isName) => masked(text, find(text, isName ? strong : values)));
}

/** Screens the text of one of our files. JSON stays JSON, and a file with no secret stays byte for byte. */
export function screenFile(path: string, text: string): string {
  const value = path.endsWith('.json') ? parseIfJson(text.replace(/^\uFEFF/, '')) : undefined;
  if (value === undefined) return screen(text);
  const screened = screenRecord(value);
  return JSON.stringify(screened) === JSON.stringify(value) ? text : pretty(screened);
}

const LOOSE_SHAPES = [
  /\b(gh[pousr]_|github_pat_|glpat-|sk-|xox[abprs]-|AIza)[\w-]{16,}/,
  /-----BEGIN [A-Z ]*PRIVATE KEY/,
  /\bbearer\s+(?=[\w.~+/-]*\d)[\w.~+/-]{16,}/i,
  /(password|secret|token|api[-_]?key)["']?\s*[=:]\s*["']?\S{8,}/i,
  /(?<![\w+=])(?=[\w+=]*\d)(?=[\w+=]*[a-z])(?=[\w+=]*[A-Z])[\w+=]{32,}|[0-9a-fA-F]{41,}/,
];

/** A stricter test, for a short text that can be worded another way. It would mistake much ordinary code. */
export const mayQuoteSecret = (text: string): boolean =>
  findSecrets(text).length > 0 || LOOSE_SHAPES.some((shape) => shape.test(text.split(MASK).join(' ')));

// Files of credentials

const CREDENTIALS_FILE =
  /^(\.env(\..+)?|.+\.env|\.?(netrc|pgpass|pypirc|htpasswd|git-credentials)|credentials(\.(json|ya?ml|toml|ini|csv))?|\.?secrets?\.(json|ya?ml|toml|ini)|id_(rsa|dsa|ecdsa|ed25519)|.+\.(key|p12|pfx|ppk|jks|keystore))$/i;
const NOT_CREDENTIALS =
  /(^|[._-])(example|sample|template|tmpl|tpl|dist|defaults?|schema)([._-]|$)|\.([cm]?[jt]sx?|md)$/i;

/** Whether a file's name says that it keeps credentials. `.env.example` and its like do not. */
export const isCredentialsName = (path: string): boolean =>
  CREDENTIALS_FILE.test(nameOf(path)) && !NOT_CREDENTIALS.test(nameOf(path));
