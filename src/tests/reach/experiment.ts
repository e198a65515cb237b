// The runs in the scratch copy: first with probes in the changed code, and then with one mutant at a time.

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Host, listNames, settingsOrDefaults } from '../../repo/index.ts';
import type { ScratchCopy } from '../copies.ts';
import type { TestRun } from '../run-tests.ts';
import type { ChangedFile } from './changed-code.ts';
import { type Mutant, mutated } from './mutants.ts';
import type { Probed } from './probes.ts';
import type { TestSelection } from './selection.ts';

export interface ParsedFile {
  readonly file: ChangedFile;
  /** Absent for a language that has no probes. */
  readonly probed?: Probed;
  readonly mutants: readonly Mutant[];
}

/** A file's changed lines. One that holds two statements may be in both. */
export interface Coverage {
  readonly file: ChangedFile;
  readonly isLoaded: boolean;
  readonly reached: ReadonlySet<number>;
  readonly missed: readonly number[];
}

export interface TriedMutant {
  readonly mutant: Mutant;
  readonly survived: boolean;
}

/** How the ticket's tests ran before anything was broken. */
export interface Control {
  readonly tests: TestSelection;
  readonly runs: readonly TestRun[];
  readonly seconds: number;
}

export class Experiment {
  readonly #host: Host;
  readonly #copy: ScratchCopy;
  /** The folder in which the probes leave their files. */
  readonly #marks: string;
  readonly #files: readonly ParsedFile[];
  readonly #deadline: number;

  constructor(host: Host, copy: ScratchCopy, marks: string, files: readonly ParsedFile[], deadline: number) {
    this.#host = host;
    this.#copy = copy;
    this.#marks = marks;
    this.#files = files;
    this.#deadline = deadline;
  }

  get secondsLeft(): number {
    return (this.#deadline - performance.now()) / 1000;
  }

  #write({ path }: ChangedFile, text: string): void {
    writeFileSync(join(this.#copy.root, path), text);
  }

  async #run(tests: TestSelection, note: string, seconds: number): Promise<TestRun[]> {
    const { ws, signal, progress } = this.#host;
    const { root: cwd, env } = this.#copy;
    progress?.([note]);
    const end = performance.now() + 1000 * Math.min(seconds, this.secondsLeft, settingsOrDefaults(ws).timeoutSeconds);
    const runs = await tests.run(() => ({
      cwd,
      env,
      signal,
      timeoutSeconds: Math.max(0, end - performance.now()) / 1000,
    }));
    signal?.throwIfAborted();
    return runs;
  }

  /** What the probes see adds up over the calls. */
  async probe(tests: TestSelection, note: string, seconds: number = this.secondsLeft): Promise<Control> {
    for (const [index, { file, probed }] of this.#files.entries())
      if (probed) this.#write(file, probed.source(`_adlcReach${index}`, join(this.#marks, `${index}-`)));
    const started = performance.now();
    const runs = await this.#run(tests, note, seconds);
    for (const { file } of this.#files) this.#write(file, file.text);
    return { tests, runs, seconds: (performance.now() - started) / 1000 };
  }

  coverage(): Coverage[] {
    const marks = new Set(listNames(this.#marks));
    return this.#files.flatMap(({ file, probed }, index) => {
      if (!probed) return [];
      const hasFired = probed.lines.map((_, probe) => marks.has(`${index}-${probe}`));
      // In a circle of imports, a function can run before the rest of its file.
      const isLoaded = hasFired.includes(true);
      hasFired[0] = isLoaded;
      const where = (wanted: boolean): Set<number> =>
        new Set(probed.lines.flatMap((lines, probe) => (hasFired[probe] === wanted ? [...lines] : [])));
      return { file, isLoaded, reached: where(true), missed: [...where(false)].sort((a, b) => a - b) };
    });
  }

  /** Stops when the time is up. A mutant that hangs or does not compile has not survived. */
  async challenge(mutants: readonly Mutant[], control: Control): Promise<TriedMutant[]> {
    const tried: TriedMutant[] = [];
    for (const mutant of mutants) {
      if (this.secondsLeft <= 0) break;
      const { file, lines } = mutant;
      this.#write(file, mutated(mutant));
      const note = `mutant ${tried.length + 1} of ${mutants.length}: ${file.path}:${lines[0]}`;
      const runs = await this.#run(control.tests, note, 2 + 3 * control.seconds);
      this.#write(file, file.text);
      if (this.secondsLeft <= 0 && runs.some(({ ending }) => ending === 'timed out')) break;
      // An error outside any test shows only in the exit code.
      const exitsAsBefore = runs.every(({ code }, index) => code === 0 || code === control.runs[index]?.code);
      tried.push({ mutant, survived: exitsAsBefore && control.tests.hasPassed(runs) });
    }
    return tried;
  }
}
