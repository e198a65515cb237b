// What one command of a project's scripts does: whether it runs tests, and whether it is safe to run unasked.

import { UNKNOWN } from './ci-steps.ts';
import { type Folder, packageManager } from './project.ts';
import { launched, type Reached } from './scripts.ts';

export const anyOf = (...patterns: readonly RegExp[]): RegExp =>
  new RegExp(patterns.map(({ source }) => source).join('|'));

// These patterns are matched against one command, as its words with spaces between them.

export const TEST_RUNS = {
  javascript: anyOf(
    /^(jest|vitest|mocha|ava|tap|tape|uvu|borp|jasmine|karma|cypress|(c8|nyc)(?! (report|check-coverage)))( |$)/,
    /^((node|tsx) (.* )?--test|(deno|bun|playwright|ng|react-scripts) test)\b/,
  ),
  python:
    /^(py\.?test|unittest|nox|coverage run|hatch test|(django(-admin)?|(python\S* )?\S*manage\.py) test|(python\S* )?\S*run_?tests\.py)( |$)/,
  ruby: /^((bin\/)?rspec\b|(bin\/)?(rake|rails) (.* )?(test|spec)\b|(bin\/)?rake( default)?$|ruby .*(_test|test_\S*)\.rb)/,
  php: /^(php )?(\S*\/)?(phpunit|pest)(\.phar)?( |$)/,
  go: /^(\w*go(?<!cargo) test|gotestsum)\b/,
  rust: /^cargo (test|nextest|miri|bench|llvm-cov|tarpaulin)\b/,
  jvm: /^\S*(gradle|mvn)w? .*\b(test|verify|check|build)( |$)/,
  c: /^(ctest|meson test)\b/,
  other: /^((dotnet|mix|swift|dart) test|bats|prove)\b/,
};
export type Ecosystem = keyof typeof TEST_RUNS;
export const TEST_RUN = anyOf(...Object.values(TEST_RUNS));

export const PYTHON_TOOL =
  /^(ruff|black|isort|flake8|pylint|mypy|(based)?pyright|ty|pyrefly|pycodestyle|pyflakes|codespell)\b/;
export const LINTER = anyOf(
  PYTHON_TOOL,
  /^(eslint|oxlint|oxfmt|xo|standard|tslint|stylelint|prettier|dprint|knip|publint|svelte-check|markdownlint(-cli2)?)( |$)/,
  /^(biome (check|ci|lint|format)|(vue-)?ts(c|go) .*--noEmit|(flow|astro) check|next lint|deno (lint|fmt|check))\b/,
  /^(cargo (fmt|clippy|check)|rustfmt|go vet|gofmt|gofumpt|goimports|golangci-lint run|staticcheck|revive)\b/,
  /^(rubocop|standardrb|phpstan|psalm|phpcs|php-cs-fixer|swiftlint|ktlint|clang-format|shellcheck|yamllint|typos)\b/,
  /^(mix (format|credo)|dotnet format|dart (analyze|format)|\S*(gradle|mvn)w? .*(spotless|checkstyle|ktlint|detekt))/,
);

const INSTALLS = anyOf(
  /^(npm|pnpm|yarn|bun|pip3?|uv|poetry|pdm|pipenv|cargo|go|gem|bundle|composer|make)( pip| tool| mod)? (ci|i|install|add|sync|get|update|download|dlx|x)( |$)/,
  /^(yarn( --\S+)*$|(sudo|apt(-get)?|brew|rustup|corepack|uvx|pipx|bunx|pnpx|cross|pre-commit|prek|tox)( |$))/,
  /^go run \S+@|^uv (run .*--with|build|tool)|^cargo \+|^cargo .* (--target[ =]|-Z)|^pip3? |^npx (-y|--yes)/,
);
export const REACHES_OUT = anyOf(
  /^(curl|wget|ssh|scp|rsync|docker|podman|kubectl|helm|terraform|aws|gcloud|az|gh|vercel|netlify|wrangler|firebase)\b/,
  /^(twine|goreleaser|semantic-release|changeset|codecov|coveralls|adlc(-pi)?)\b|^(npm|pnpm|yarn|cargo)(@.*)? (audit|outdated)/,
  /^(?!echo|printf)(\S+ ){0,3}(\S*[/:_-])?(?<!--(no-)?)(publish|deploy|release|upload)([:._-]\S*)?( |$)/,
);
const NEVER_ENDS =
  /(^| )--watch(All)?(=true)?( |$)|^(tsc|rollup|webpack|babel) (.* )?-w\b|^nodemon|^\S+ (watch|serve|dev)\b/;
const REWRITES = anyOf(
  / --(fix|fix-only|write|apply|apply-unsafe|in-place|auto-?correct(-all)?|write-changes)(=true)?( |$)/,
  /^(prettier|gofmt|gofumpt|goimports|shfmt|typos|codespell) (.* )?-[a-z]?w\b|^(sed|perl|clang-format) (.* )?-p?i|^rubocop .*-[aA]\b/,
  /^git (add|am|apply|checkout|clean|commit|config|fetch|merge|pull|push|rebase|reset|restore|rm|stash|submodule|switch|tag)\b/,
  /^(go (fmt|generate|fix|mod tidy(?! -diff))|cargo fix|lint-staged)\b|spotless:?[aA]pply|ktlintFormat/,
  // These rewrite files unless they are told to check.
  /^(?!.* (--check\S*|--diff|--dry-run|--verify-no-changes|--list-different|-c)( |$))(black|isort|oxfmt|rustfmt|php-cs-fixer|(cargo|deno|dprint) fmt|(ruff|mix|dotnet|dart) format)\b/,
);
const UNSAFE = anyOf(INSTALLS, REACHES_OUT, NEVER_ENDS, REWRITES);
/** What a program in another language shows of the same, where it starts a command. */
const UNSAFE_SOURCE = /\b(npm|pnpm|yarn|cargo) (publish|install)\b|\bgit push\b|\btwine upload\b|["' ]--(fix|write)\b/;
export const NEEDS_CI = new RegExp(`${UNKNOWN}|\\$\\{?(GITHUB|RUNNER|CI)_`);

export const lineOf = ({ words }: Reached): string => launched(words).join(' ');

export function isUnsafe(reached: Reached): boolean {
  const [program = '', ...args] = launched(reached.words);
  const file = /^(node|tsx|ts-node|bun|zx|python3?|ruby)$/.test(program)
    ? args.find((arg) => /\.\w+$/.test(arg))
    : program;
  const isOtherProgram = reached.scripts.length === 0 && file !== undefined && /\.([cm]?[jt]s|py|rb)$/.test(file);
  return (
    [lineOf(reached), reached.words.join(' ')].some((line) => UNSAFE.test(line)) ||
    (isOtherProgram && UNSAFE_SOURCE.test(reached.folder.text(file)))
  );
}

/** A command of a package script, as it must be typed outside it, where the package's programs are not on the path. */
export function withLauncher(text: string, program: string, folder: Folder): string {
  if (/^(npm|npx|pnpm|yarn|bun|deno|node|sh|bash|make|cargo|go)$|\//.test(program) || !text.startsWith(program))
    return text;
  const manager = packageManager(folder);
  return `${{ npm: 'npx', pnpm: 'pnpm exec' }[manager] ?? `${manager} run`} ${text}`;
}
