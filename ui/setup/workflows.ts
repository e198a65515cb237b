// The GitHub workflows: one runs `verify`, and one runs `work`.

import { join } from 'node:path';
import {
  AdlcError,
  askGit,
  catching,
  isBadInput,
  lstat,
  OLDEST_PI,
  packagePath,
  readJson,
} from '../../src/repo/index.ts';

/** An address that a CI runner can fetch, without any credentials that it held. */
function fetchable(address: string): string | undefined {
  const url = URL.parse(address.replace(/^git\+/, '').replace(/^([\w-]+@[\w.-]+):(?!\/)/, 'ssh://$1/'));
  if (!url || !/^(https?|ssh|git):$/.test(url.protocol) || /^(localhost|127\.|\[::1)/.test(url.hostname))
    return undefined;
  // A runner has no SSH key, and the large hosts serve the same path over HTTPS.
  const protocol = url.protocol === 'ssh:' ? 'https:' : url.protocol;
  return `${protocol}//${url.protocol === 'ssh:' ? url.hostname : url.host}${url.pathname}${url.hash}`;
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

/** How every job begins; the caller adds the `run` that installs. The token is not kept, so a model cannot push with it. */
export const stepsUpToInstall = (source: string): string => `      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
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
        run: npm install --prefix "$RUNNER_TEMP/adlc-pi" --ignore-scripts "$SOURCE"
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
`;
}

// The CI workflow that runs `adlc-pi work`: one job for each ticket, which pushes that ticket's branch.

/** The steps that both jobs begin with. */
const setUp = (source: string, packages: string): string => `${stepsUpToInstall(source)}
        run: |
          npm install --prefix "$RUNNER_TEMP/adlc-pi" --ignore-scripts ${packages}
          echo "$RUNNER_TEMP/adlc-pi/node_modules/.bin" >> "$GITHUB_PATH"`;

export function workWorkflowFor(given: string): string {
  const source = requireSource(given);
  return `name: ADLC work

# Starting this workflow is your triage of the tickets that \`adlc-pi work --list\` shows.
on:
  workflow_dispatch:
    inputs:
      max-tokens:
        description: The budget of each ticket
        default: '5000000'

concurrency: adlc-work

permissions:
  contents: read

jobs:
  list:
    runs-on: ubuntu-latest
    outputs:
      tickets: \${{ steps.list.outputs.tickets }}
    steps:
${setUp(source, '"$SOURCE"')}
      - name: List the tickets that can start
        id: list
        shell: bash
        run: |
          adlc-pi work --list
          TICKETS=$(adlc-pi work --list --json | jq -c '[.tickets[] | select(.cause == null and .after == []) | {id, branch}][:256]')
          echo "tickets=$TICKETS" >> "$GITHUB_OUTPUT"

  work:
    needs: list
    if: needs.list.outputs.tickets != '[]'
    name: \${{ matrix.ticket.id }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
    strategy:
      fail-fast: false
      matrix:
        ticket: \${{ fromJSON(needs.list.outputs.tickets) }}
    env:
      TICKET: \${{ matrix.ticket.id }}
      BRANCH: \${{ matrix.ticket.branch }}
    steps:
${setUp(source, `"$SOURCE" @earendil-works/pi-coding-agent@${OLDEST_PI}`)}
      # Install here whatever your tests need besides Node.
      - name: Work on the ticket
        shell: bash
        env:
          # Name the key of your own provider here.
          ANTHROPIC_API_KEY: \${{ secrets.ANTHROPIC_API_KEY }}
          ADLC_MANIFEST_KEY: \${{ secrets.ADLC_MANIFEST_KEY }}
          MAX_TOKENS: \${{ inputs.max-tokens }}
        run: |
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          # A branch from an earlier run is carried on.
          if git show-ref --quiet "refs/remotes/origin/$BRANCH"; then git branch "$BRANCH" "origin/$BRANCH"; fi
          adlc-pi work --yes --ticket="$TICKET" --max-tokens="$MAX_TOKENS"
      - name: Push its branch
        if: \${{ !cancelled() }}
        shell: bash
        env:
          GH_TOKEN: \${{ github.token }}
        run: |
          git show-ref --quiet "refs/heads/$BRANCH" || exit 0
          gh auth setup-git
          git push --no-verify origin "refs/heads/$BRANCH"
`;
}
