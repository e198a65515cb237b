// The words by which specs mark their parts, in the common languages and in OpenSpec, spec-kit and Kiro.

const anyOf = (words: string): string =>
  `(?:${words
    .trim()
    .split(/\s*,\s*/)
    .join('|')})`;

/** Chinese and Japanese put no space after a word. */
const startsWith = (words: string): RegExp =>
  new RegExp(`^${anyOf(words)}(?:(?!\\p{L})|(?<=[\\p{sc=Han}\\p{sc=Katakana}]))`, 'iu');

/** The whole heading, but for a remark in brackets. */
const isOneOf = (words: string): RegExp => new RegExp(`^${anyOf(words)}\\s*(\\(.*\\))?\\W*$`, 'iu');

export const CRITERIA_HEADING = new RegExp(
  anyOf(`
    acceptance, criteria, requirements, definition of done, done when, success,
    kriterien, kriterier, kriteerit, kritéri, kryteri, kriter(leri|ia), crit[eèé]r(es|ios|ii|i\\b), κριτήρια, критери, критері,
    anforderungen, exigences, requisit(os|i)\\b, wymagania, требования, вимоги, tiêu chí, معايير, מבחני קבלה, मानदंड,
    受け?入れ?(基準|条件), 完了条件, 要件, [验驗]收, 需求, (인수|수용|승인|완료) ?(기준|조건), 요구 ?사항`),
  'iu',
);

/** What lies under these is no criterion, even inside a section of criteria. */
export const OTHER_HEADING = isOneOf(`
  key entities, glossary, assumptions, out of scope, non-goals, non-requirements, notes, open questions,
  (removed|renamed) requirements, review (&|and) acceptance checklist`);

/** Where a test file is named for another reason than to check a criterion. */
export const PLAN_HEADING =
  /\b(files?|steps|reproduc\w+|tasks|plan|decisions|context|background|summary|description|problem|scope|rails|tests?|changes|implementation|alternatives)\b/i;

export const SCENARIO = startsWith(
  'sc[eé]nario, szenario, escenario, cenário, scenariusz, сценарий, シナリオ, [场場]景, 시나리오',
);
export const GIVEN = startsWith('given, angenommen, gegeben, étant donné, soit, dad[oa], дано, 前提, 假如, 给定');
export const WHEN = startsWith('when, wenn, quand, lorsque, [cq]uando, когда, もし, 当');
export const THEN = startsWith('then, dann, alors, entonces, então, allora, тогда, ならば, 那么, 则');
export const LATER_STEP = startsWith('and, but, und, aber, et, mais, y, pero, e(?= ), mas, и, но, かつ, 并且, 而且');
