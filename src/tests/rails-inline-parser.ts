// What a language's parser tells about the tests inside a source file.

export interface TestItem {
  /** Unique in its file, and steady while the item keeps its name: `tests::multiplies`. */
  readonly name: string;
  /** A test itself, as opposed to a helper or an import among the tests. */
  readonly isTest: boolean;
  /** Built only under a condition beyond testing, such as a platform or a feature. */
  readonly isConditional: boolean;
  /** Its text with its attributes and those of the test modules around it, less white space. */
  readonly text: string;
  readonly firstLine: number;
  readonly lastLine: number;
}

export interface SplitSource {
  readonly items: readonly TestItem[];
  /** All that is not a test item, less white space. */
  readonly code: string;
  /** False for a file so broken, as in mid-edit, that its items cannot be told apart. */
  readonly isWellFormed: boolean;
}

export interface InlineParser {
  split(text: string): SplitSource;
  /** The code of `base` with the test items of `other`. */
  withTestsOf(base: string, other: string): string;
}
