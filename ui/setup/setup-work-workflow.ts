// The CI workflow that runs `adlc-pi work`: one job for each ticket, which pushes that ticket's branch.

import { OLDEST_PI } from '../../src/repo/package.ts';
import { requireSource, stepsUpToInstall } from './workflows.ts';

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
