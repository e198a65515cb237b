// The GitHub workflows: one runs `verify`, and one runs `work`.

import { join } from 'node:path';
import { webAddressOf } from '../../src/flow/index.ts';
import {
  AdlcError,
  askGit,
  catching,
  isBadInput,
  lstat,
  nameOf,
  packagePath,
  readJson,
  WORKFLOW,
} from '../../src/repo/index.ts';

/** An address that a CI runner can fetch, without any credentials that it held. */
function fetchable(address: string): string | undefined {
  // A runner has no SSH key, and the large hosts serve the same path over HTTPS.
  const url = webAddressOf(address);
  return url && !/^(localhost|127\.|\[::1)/.test(url.hostname) ? url.href : undefined;
}

/** Where this copy of adlc-pi came from, pinned to its version. Undefined where that cannot be told. */
export function sourceOfThisCopy(folder: string = packagePath()): string | undefined {
  if (lstat(join(folder, '.git'))) {
    const origin = fetchable(askGit(folder, ['config', 'remote.origin.url']) ?? '');
    const commit = askGit(folder, ['rev-parse', 'HEAD']);
    return origin && commit && `git+${origin}#${commit}`;
  }
  const lock = catching(isBadInput, () => readJson(join(folder, '..', '.package-lock.json'))) as
    | { packages?: Record<string, { resolved?: string }> }
    | undefined;
  const resolved = lock?.packages?.['node_modules/adlc-pi']?.resolved ?? '';
  const address = fetchable(resolved);
  return address && (resolved.startsWith('git') ? `git+${address}` : address);
}

export function requireSource(given: string): string {
  const source = given.trim();
  // A bare package name is refused, because a registry may hold someone else's package under it.
  if (!/^(git\+)?(https?|ssh|git):\/\/[\w@:./~#%+=-]+$|^github:[\w./#-]+$|^\.\/[\w./-]+\.tgz$/.test(source)) {
    throw new AdlcError(
      `"${source}" is not a source for adlc-pi. Give a git URL with a commit (git+https://…#<commit>), a tarball's URL, or ./<path>.tgz.`,
    );
  }
  return source;
}

/** npm 12 fetches from git, or a tarball from its address, only when it is told to. */
function installLine(source: string, ...others: readonly string[]): string {
  const allowed = source.startsWith('.')
    ? []
    : [`--allow-${/^(git|ssh)|\.git(#|$)/.test(source) ? 'git' : 'remote'}=all`];
  return ['npm install --prefix "$RUNNER_TEMP/adlc-pi" --ignore-scripts', ...allowed, '"$SOURCE"', ...others].join(' ');
}

/** How every job begins; the caller adds the `run` that installs. The token is not kept, so a model cannot push with it. */
const stepsUpToInstall = (source: string, ref?: string): string => `      - uses: actions/checkout@v7
        with:${ref ? `\n          ref: ${ref}` : ''}
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: 24
          package-manager-cache: false
      - name: Install adlc-pi
        env:
          SOURCE: ${JSON.stringify(source)}`;

export function workflowFor(given: string): string {
  const source = requireSource(given);
  return `name: ADLC rails guard

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
  pull_request_review:
  merge_group:

permissions:
  contents: read
  pull-requests: read

jobs:
  rails-guard:
    runs-on: ubuntu-latest
    steps:
${stepsUpToInstall(source)}
        run: ${installLine(source)}
      - name: Read the labels and reviews
        id: pull
        shell: bash
        env:
          NUMBER: \${{ github.event.pull_request.number }}
          QUEUE_REF: \${{ github.event.merge_group.head_ref }}
          GH_TOKEN: \${{ github.token }}
        run: |
          # A merge queue names the pull request only in its branch.
          if [[ $QUEUE_REF =~ /pr-([0-9]+)-[0-9a-f]+$ ]]; then NUMBER=\${BASH_REMATCH[1]}; fi
          PULL="repos/$GITHUB_REPOSITORY/pulls/$NUMBER"
          ADLC_PR=$(gh api "$PULL" --jq '{user: {login: .user.login}, labels: [.labels[] | {name}]}')
          ADLC_PR_REVIEWS=$(gh api --paginate "$PULL/reviews?per_page=100" --jq '.[] | select(.state != "COMMENTED") | {state, user: {login: .user.login}}' | jq -cs .)
          printf 'request=%s\\nreviews=%s\\n' "$ADLC_PR" "$ADLC_PR_REVIEWS" >> "$GITHUB_OUTPUT"
      # If the tests need a compiler or a service that the runner lacks, set it up here.
      - run: corepack enable
      # This step runs the branch's code, so it has no token.
      - name: Run the tests and checks again, and check the rails, tickets and ledger
        env:
          BASE_REF: \${{ github.event.pull_request.base.ref }}
          RAILS_BASE: \${{ github.event.merge_group.base_sha }}
          ADLC_PR: \${{ steps.pull.outputs.request }}
          ADLC_PR_REVIEWS: \${{ steps.pull.outputs.reviews }}
        run: '"$RUNNER_TEMP/adlc-pi/node_modules/.bin/adlc-pi" verify'

  # A review starts a run of its own, and the pull request's run would keep its old verdict on a changed trust root.
  run-again:
    if: github.event_name == 'pull_request_review' && contains(github.event.pull_request.labels.*.name, 'trust-root-change') && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    permissions:
      actions: write
    steps:
      - env:
          GH_TOKEN: \${{ github.token }}
          GH_REPO: \${{ github.repository }}
          COMMIT: \${{ github.event.pull_request.head.sha }}
        run: |
          RUN=$(gh run list --workflow ${nameOf(WORKFLOW)} --event pull_request --commit "$COMMIT" --limit 1 --json databaseId --jq '.[].databaseId')
          [ -n "$RUN" ] || exit 0
          until [ "$(gh run view "$RUN" --json status --jq .status)" = completed ]; do sleep 20; done
          gh run rerun "$RUN"
`;
}

// The workflow that runs `adlc-pi work`: one job lists the tickets that are due, and each of them gets a job.

const PI = '@earendil-works/pi-coding-agent@1.11.0';

/** Only saves a run for nothing. Who is heard is decided by `work`. */
const IS_FOR_US = [
  "github.event_name == 'schedule'",
  "github.event_name == 'workflow_dispatch'",
  "github.event.label.name == 'adlc'",
  "startsWith(github.event.comment.body, '/adlc')",
  "(github.event.pull_request.head.repo.full_name == github.repository && (github.event.review.state == 'changes_requested' || startsWith(github.event.review.body, '/adlc')))",
].join(' || ');

/** A review's event would check out its pull request, and the settings must come from the trunk. */
const setUp = (source: string, ...others: readonly string[]): string =>
  `${stepsUpToInstall(source, `\${{ github.event.repository.default_branch }}`)}
        run: |
          ${installLine(source, ...others)}
          echo "$RUNNER_TEMP/adlc-pi/node_modules/.bin" >> "$GITHUB_PATH"`;

export function workWorkflowFor(given: string): string {
  const source = requireSource(given);
  return `name: ADLC work

# Builds the issues with the label "adlc", and the committed tickets, and follows their pull requests.
on:
  schedule:
    - cron: '17 * * * *'
  issues:
    types: [labeled]
  issue_comment:
    types: [created]
  pull_request_review:
    types: [submitted]
  workflow_dispatch:
    inputs:
      max-tokens:
        description: A budget in tokens for each ticket, beside the one in dollars
        required: false

# One run at a time. An event that is not for us must not take the place of a run that waits.
concurrency: \${{ (${IS_FOR_US}) && 'adlc-work' || github.run_id }}

permissions:
  contents: read
  issues: read
  pull-requests: read
  checks: read
  statuses: read

jobs:
  list:
    if: ${IS_FOR_US}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    outputs:
      tickets: \${{ steps.list.outputs.tickets }}
    steps:
      - name: Check that there is a token
        env:
          IS_SET: \${{ secrets.ADLC_TOKEN != '' }}
        run: |
          [ "$IS_SET" = true ] && exit 0
          echo '::error::Add the secret ADLC_TOKEN. CI does not start by itself on a pull request that was opened with GITHUB_TOKEN.'
          exit 1
${setUp(source)}
      - name: List the tickets that are due
        id: list
        shell: bash
        env:
          GH_TOKEN: \${{ github.token }}
        run: |
          TICKETS=$(adlc-pi work --label adlc --pr --list --json | jq -c '[.tickets[] | select(.cause == null and .due != false) | .id][:256]')
          echo "tickets=$TICKETS" | tee -a "$GITHUB_OUTPUT"

  work:
    needs: list
    if: needs.list.outputs.tickets != '[]'
    name: \${{ matrix.ticket }}
    runs-on: ubuntu-latest
    timeout-minutes: 355
    strategy:
      fail-fast: false
      max-parallel: 3
      matrix:
        ticket: \${{ fromJSON(needs.list.outputs.tickets) }}
    steps:
${setUp(source, PI)}
      - name: Install the sandbox
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap
          sudo sysctl -e -w kernel.apparmor_restrict_unprivileged_userns=0
      # If the tests need a compiler or a service that the runner lacks, set it up here.
      - run: corepack enable
      # A runner stops a job after six hours. --until ends the work before that, and pushes it for the next run.
      - name: Work on the ticket
        shell: bash
        timeout-minutes: 335
        env:
          # Name the key of your own provider here.
          ANTHROPIC_API_KEY: \${{ secrets.ANTHROPIC_API_KEY }}
          ADLC_MANIFEST_KEY: \${{ secrets.ADLC_MANIFEST_KEY }}
          GH_TOKEN: \${{ secrets.ADLC_TOKEN }}
          TICKET: \${{ matrix.ticket }}
          MAX_TOKENS: \${{ inputs.max-tokens }}
        run: |
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          adlc-pi work --label adlc --pr --yes --until=5h15m --ticket="$TICKET" \${MAX_TOKENS:+"--max-tokens=$MAX_TOKENS"}
      - name: Keep the log
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: adlc-log-\${{ strategy.job-index }}
          path: .git/adlc-pi/work/*.log
          include-hidden-files: true
          if-no-files-found: ignore
          retention-days: 14
`;
}
