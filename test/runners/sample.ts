// Runs a command in a sample project, with nothing of this machine's own set-up.
import { CLEAN_ENV, Project } from '../../scripts/harness/project.ts';
import { runTests, testId } from '../../src/tests/run-tests.ts';

export const optionsFor = (project) => ({
  cwd: project.dir,
  timeoutSeconds: 100,
  env: { ...Object.fromEntries(Object.keys(process.env).map((name) => [name, undefined])), ...CLEAN_ENV },
});

export const runIn = (project, command) => runTests(command, optionsFor(project));
export const run = (files, command) => runIn(Project.create(files), command);
export const statuses = ({ tests }) => Object.fromEntries(tests.map((test) => [testId(test), test.status]));
export const named = ({ tests }, name) => tests.find((test) => test.name === name);
export const causes = ({ loadFailures }) =>
  Object.fromEntries(loadFailures.map(({ file, cause, blocks }) => [file, [cause, ...blocks.toSorted()]]));
