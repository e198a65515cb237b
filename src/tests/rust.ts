// Tells the test items of a Rust file from its code.
import {
  type Attribute,
  type Body,
  compact,
  type InlineParser,
  Malformed,
  parseFile,
  type RustItem,
  type SplitSource,
  type TestItem,
  type Token,
  withoutComments,
} from './rust-syntax.ts';

/** The last word of the attribute's path, so `tokio::test` counts. */
const TEST_MARK = /^(test|rstest|test_case|test_matrix|quickcheck|proptest|\w+_test)$/;

/** The arguments of `name(a, b)`. */
function argumentsOf([, group]: Attribute): Token[][] {
  const parts: Token[][] = [[]];
  for (const token of withoutComments(group?.inside ?? []))
    token.text === ',' ? parts.push([]) : parts.at(-1)?.push(token);
  return parts.filter((part) => part.length > 0);
}

/** Whether a `cfg` attribute or predicate can be true only in a test build. */
function needsTest(predicate: Attribute): boolean {
  const [word, parts] = [predicate[0]?.text, argumentsOf(predicate)];
  if (word === 'cfg' || word === 'all') return parts.some(needsTest);
  return word === 'any' ? parts.length > 0 && parts.every(needsTest) : word === 'test' && predicate.length === 1;
}

const wordOf = (attribute: Attribute): string | undefined => attribute[0]?.text;

/** The attribute, or those that a `cfg_attr` may stand for. */
const expand = (attribute: Attribute): Attribute[] =>
  wordOf(attribute) === 'cfg_attr' ? argumentsOf(attribute).slice(1).flatMap(expand) : [attribute];

const isTestMark = (attribute: Attribute): boolean =>
  TEST_MARK.test(attribute.findLast(({ kind }) => kind === 'word')?.text ?? '');

const isTest = ({ kind, attributes }: RustItem): boolean =>
  kind === 'fn' && attributes.flatMap(expand).some(isTestMark);

const isTestOnly = ({ attributes }: RustItem | Body): boolean =>
  attributes.some((attribute) => wordOf(attribute) === 'cfg' && needsTest(attribute));

const isTestItem = (item: RustItem): boolean => isTestOnly(item) || isTest(item);

/** Whether the attribute makes a test depend on something other than `cfg(test)`, such as a platform. */
function isCondition(attribute: Attribute): boolean {
  if (wordOf(attribute) === 'cfg') return !/^cfg\((test|all\(test\))\)$/.test(compact(attribute));
  return (
    wordOf(attribute) === 'cfg_attr' &&
    expand(attribute).some((inner) => isTestMark(inner) || ['cfg', 'ignore'].includes(wordOf(inner) ?? ''))
  );
}

const attributeText = (attributes: readonly Attribute[]): string =>
  attributes.map((attribute) => (wordOf(attribute) === 'doc' ? '' : `#[${compact(attribute)}]`)).join('');

/** What an item inherits from the modules and impls around it. */
interface Scope {
  readonly path: string;
  readonly text: string;
  readonly isTestOnly: boolean;
  readonly isConditional: boolean;
}

/** Outside test code only conditions count, so that the build may change a crate's lints and features. */
function enter(outer: Scope, owner: RustItem | Body): Scope {
  const isInTests = outer.isTestOnly || isTestOnly(owner);
  const conditions = owner.attributes.filter(isCondition);
  return {
    path: 'name' in owner ? `${outer.path}${owner.name}::` : outer.path,
    text: outer.text + attributeText(isInTests ? owner.attributes : conditions),
    isTestOnly: isInTests,
    isConditional: outer.isConditional || conditions.length > 0,
  };
}

/** Numbers the second and later uses of a name. */
function createNamer(): (name: string) => string {
  const counts = new Map<string, number>();
  return (name) => {
    const count = (counts.get(name) ?? 0) + 1;
    counts.set(name, count);
    return count === 1 ? name : `${name} #${count}`;
  };
}

/** Gives the line of each offset. They must come in rising order. */
function createLineCounter(source: string): (offset?: number) => number {
  let [line, position] = [1, 0];
  return (offset = 0) => {
    for (; position < offset; position++) if (source[position] === '\n') line++;
    return line;
  };
}

function splitFile(source: string, file: Body): SplitSource {
  const [uniqueName, lineAt] = [createNamer(), createLineCounter(source)];
  const items: TestItem[] = [];
  const asCode = (tokens: readonly Token[]): string => compact(tokens, { comments: true });

  /** Collects the item's tests, and returns its code. */
  function visit(item: RustItem, scope: Scope): string {
    const { body, tokens, syntax } = item;
    const isAmongTests = scope.isTestOnly || isTestItem(item);
    // Among tests a trait is one helper, and so is an impl with nothing in it.
    const isOpened =
      !isAmongTests || item.kind === 'mod' || (item.kind === 'impl' && body?.items.some(({ kind }) => kind));
    if (body && isOpened) {
      const inside = visitBody(body, enter(scope, item));
      const brace = tokens.indexOf(syntax.at(-1) as Token);
      return isAmongTests ? '' : `${asCode(tokens.slice(0, brace))}{${inside}}${asCode(tokens.slice(brace + 1))}`;
    }
    if (!isAmongTests) return asCode(tokens);
    if (item.kind === '') return '';
    items.push({
      name: uniqueName(scope.path + item.name),
      isTest: isTest(item),
      isConditional: scope.isConditional || item.attributes.some(isCondition),
      text: scope.text + attributeText(item.attributes) + compact(syntax),
      firstLine: lineAt(tokens[0]?.start),
      lastLine: lineAt(item.end),
    });
    return '';
  }

  function visitBody(body: Body, scope: Scope): string {
    const code = body.items.map((item) => visit(item, scope)).join('');
    return scope.isTestOnly ? '' : asCode(body.preamble) + code;
  }

  const code = visitBody(file, enter({ path: '', text: '', isTestOnly: false, isConditional: false }, file));
  return { items, code, isWellFormed: true };
}

/** Keeps a line comment at the end of one piece from swallowing the start of the next. */
const joinPieces = (pieces: readonly string[]): string =>
  pieces
    .filter((piece) => piece !== '')
    .map((piece, index, all) => {
      const mayEndInComment = piece.includes('//', piece.lastIndexOf('\n') + 1);
      return mayEndInComment && !/^\s*?\n/.test(all[index + 1] ?? '\n') ? `${piece}\n` : piece;
    })
    .join('');

/** The items by a key that finds the same item in another version of the file. */
function keyed(items: readonly RustItem[]): Map<string, RustItem> {
  const uniqueName = createNamer();
  return new Map(items.map((item) => [uniqueName(`${item.kind} ${item.name}`), item]));
}

function graft(base: string, baseFile: Body, other: string, otherFile: Body): string[] {
  const around = (source: string, item: RustItem, body: Body, inside: string[]): string[] => [
    source.slice(item.start, body.start),
    ...inside,
    source.slice(body.end, item.end),
  ];

  /** Each test goes before the code that follows it in `other`, because a macro must be defined before its use. */
  function merge(ours: readonly RustItem[], theirs: readonly RustItem[], mark = ''): string[] {
    const code = keyed(ours.filter((item) => !isTestItem(item)));
    const isTheirCode = (item: RustItem): boolean => mark === '' && !isTestItem(item);
    const keys = new Map([...keyed(theirs.filter(isTheirCode))].map(([key, item]) => [item, key]));
    const matches = new Map<string, { before: string[]; body?: Body }>();
    let waiting: string[] = [];
    for (const item of theirs) {
      const key = keys.get(item);
      if (key === undefined) {
        // A helper that `base` has as code would be defined twice.
        const twin = code.get(`${item.kind} ${item.name}`);
        const isDefined = twin && item.kind !== 'impl' && !twin.attributes.some(isCondition) && !isTest(item);
        if (item.kind !== '' && !isDefined) waiting.push(mark, other.slice(item.start, item.end));
      } else if (code.has(key)) {
        matches.set(key, { before: waiting, body: item.body });
        waiting = [];
      } else if (item.body) {
        const tests = merge([], item.body.items);
        if (tests.length > 0) waiting = waiting.concat(around(other, item, item.body, tests));
      }
    }
    const pieces = [...code].flatMap(([key, item]) => {
      const { before = [], body } = matches.get(key) ?? {};
      if (!item.body) return [...before, base.slice(item.start, item.end)];
      return [...before, ...around(base, item, item.body, merge(item.body.items, body?.items ?? []))];
    });
    return pieces.concat(waiting);
  }

  const items = merge(baseFile.items, otherFile.items, isTestOnly(otherFile) ? '\n#[cfg(test)]' : '');
  return [base.slice(0, baseFile.start), ...items, base.slice(baseFile.end)];
}

/** As rustc reads a file. */
const normalize = (text: string): string => text.replace(/^\uFEFF/, '').replaceAll('\r\n', '\n');

function tryParse(source: string): Body | undefined {
  try {
    return parseFile(source);
  } catch (error) {
    if (error instanceof Malformed) return undefined;
    throw error;
  }
}

function split(text: string): SplitSource {
  const source = normalize(text);
  const file = tryParse(source);
  return file ? splitFile(source, file) : { items: [], code: source.replace(/\s+/g, ''), isWellFormed: false };
}

/** Where either file is malformed, no test can be moved, and `base` comes back as it is. */
function withTestsOf(baseText: string, otherText: string): string {
  const [base, other] = [normalize(baseText), normalize(otherText)];
  const [baseFile, otherFile] = [tryParse(base), tryParse(other)];
  if (!baseFile || !otherFile) return baseText;
  if (isTestOnly(baseFile)) return withTestsOf('', otherText);
  if (isTestOnly(otherFile) && base.trim() === '') return otherText;
  const merged = joinPieces(graft(base, baseFile, other, otherFile));
  const bom = baseText.startsWith('\uFEFF') ? '\uFEFF' : '';
  return bom + (baseText.includes('\r\n') ? merged.replaceAll('\n', '\r\n') : merged);
}

export const parser: InlineParser = { split, withTestsOf };
