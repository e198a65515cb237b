// Diagrams and tables, read off the machines themselves.
import type { AnyStateNode } from 'xstate';
import { lifecycleMachine } from '../machines/lifecycle.ts';
import { reviewLoopMachine } from '../machines/review-loop.ts';
import type { TicketMeta } from '../machines/vocabulary.ts';
import { workMachine } from '../machines/work.ts';

export const DIAGRAMS = ['lifecycle', 'waiting', 'health', 'review', 'work'] as const;
export type Diagram = (typeof DIAGRAMS)[number];

const REGIONS: Readonly<Record<Diagram, AnyStateNode>> = {
  lifecycle: lifecycleMachine.states.ticket as AnyStateNode,
  waiting: lifecycleMachine.states.waiting as AnyStateNode,
  health: lifecycleMachine.states.health as AnyStateNode,
  review: reviewLoopMachine.root,
  work: workMachine.root,
};

/** Many phases take these events, so drawing them would bury the rest. The table lists them. */
const EVERYWHERE = new Set(['person.rolledBack', 'ticket.closed', 'spec.changed', 'code.changed', 'pull.outdated']);
/** The README's picture leaves out these states, which are off the main line. */
const SIDE_STATES = new Set(['inert', 'away', 'broken', 'queued', 'sliced']);
const GUARD_LABELS: Readonly<Record<string, string>> = {
  isTrivialAndFrozen: 'trivial',
  hasSlices: 'slices',
  isDryLongEnough: 'enough dry rounds',
  hasCandidates: 'candidates',
  hasSurvivors: 'survivors',
  isIdleTooLong: 'third time unchanged',
  isLooping: 'repeats, failed gates or no change',
  wasRestarted: 'second time',
  hasCause: 'with a cause',
  reachesReviewCap: 'at the cap',
  hasBlock: 'at the cap on reviews',
  staysBlocked: 'it was blocked',
  isReviewedPatch: 'same patch as reviewed',
  isDelivered: 'in a pull request',
  mayFailChecks: 'three times at most',
  isAcceptedPatch: 'same patch as accepted',
};

/** The README's picture leaves out these shortcuts too. */
const SIDE_CONDITIONS = new Set<string | undefined>([
  GUARD_LABELS.reachesReviewCap,
  GUARD_LABELS.mayFailChecks,
  GUARD_LABELS.isReviewedPatch,
  GUARD_LABELS.isAcceptedPatch,
]);

interface Edge {
  readonly from: string;
  readonly to: string | undefined;
  readonly event: string;
  readonly condition: string | undefined;
}

/** Of guards that were joined with `and`, the last is the transition's own. */
function conditionOf(guard: unknown): string | undefined {
  if (typeof guard === 'string') return GUARD_LABELS[guard];
  const { type, params, name, guards } = Object(guard);
  if (name === 'not') return guards[0] === 'isPaused' ? undefined : 'the phase moved';
  if (name === 'and') return conditionOf(guards.at(-1));
  return type === 'routeIs' ? params.join(', ') : undefined;
}

function edgesOf(region: AnyStateNode): Edge[] {
  return Object.values(region.states).flatMap((state) =>
    [...[...state.transitions.values()].flat(), ...(state.always ?? [])].map(({ eventType, target, guard }) => ({
      from: state.key,
      to: target?.[0]?.key,
      event: eventType,
      condition: conditionOf(guard),
    })),
  );
}

const labelOf = (state: AnyStateNode): string => (state.meta?.phase && state.meta.pill) || state.key;

export function mermaidOf(diagram: Diagram, current?: string, mainLineOnly = false): string {
  const region = REGIONS[diagram];
  const isShown = (key: string): boolean => !mainLineOnly || !SIDE_STATES.has(key);
  const edges = edgesOf(region)
    .filter(({ from, to, event }) => to && to !== from && !EVERYWHERE.has(event) && isShown(from) && isShown(to))
    .filter(({ event, condition }) => !mainLineOnly || !(event === 'model.blocked' || SIDE_CONDITIONS.has(condition)));
  const states = Object.values(region.states).filter(
    ({ key }) => key === current || edges.some(({ from, to }) => from === key || to === key),
  );
  const order = states.map(({ key }) => key);
  const deciders = states.filter(({ tags }) => tags.includes('personsTurn')).map(({ key }) => key);
  const describeEdge = ({ event, condition }: Edge): string =>
    (mainLineOnly && condition) || [event, condition && `(${condition})`].filter(Boolean).join(' ');
  const arrows = [...Map.groupBy(edges, ({ from, to }) => `${from} ${to}`).values()].map((group) => {
    const label = group.map(describeEdge).join(', ');
    const [from = '', to = ''] = [group[0]?.from, group[0]?.to];
    // Mermaid may break a cycle at any edge. To keep the order, a back edge is drawn forwards and reversed afterwards.
    if (mainLineOnly && order.indexOf(to) < order.indexOf(from)) return `  ${to} -.->|"${label}"| ${from}`;
    return `  ${from} -->${label && `|"${label}"|`} ${to}`;
  });
  return [
    `flowchart ${diagram === 'lifecycle' || diagram === 'work' ? 'TD' : 'LR'}`,
    ...states.map(
      (state) => `  ${state.key}${deciders.includes(state.key) ? `(["${labelOf(state)}"])` : `["${labelOf(state)}"]`}`,
    ),
    ...arrows,
    ...(deciders.length > 0
      ? ['  classDef person fill:#fff3cd,stroke:#b58900,color:#24292f', `  class ${deciders.join(',')} person`]
      : []),
    ...(current ? ['  classDef current stroke:#0969da,stroke-width:4px', `  class ${current} current`] : []),
  ].join('\n');
}

export function stateTable(current?: string): string {
  const edges = edgesOf(REGIONS.lifecycle);
  const rows = Object.values(REGIONS.lifecycle.states).map(({ key, meta }) => {
    const { phase, writes } = meta as TicketMeta;
    const own = edges.filter(({ from }) => from === key);
    const events = [...Map.groupBy(own, ({ event }) => event)].map(([event, group]) => {
      const targets = [...new Set(group.flatMap(({ to }) => to ?? []))];
      return `\`${event}\`${targets.length > 3 ? ' → a phase reached before' : targets.length > 0 ? ` → ${targets.join(', ')}` : ''}`;
    });
    return `| \`${key}\`${key === current ? ' (current)' : ''} | ${phase ?? ''} | ${writes} | ${events.join('<br>')} |`;
  });
  const anywhere = [...REGIONS.lifecycle.transitions].map(([event, [transition]]) =>
    [`\`${event}\``, transition?.target?.[0]?.key].filter(Boolean).join(' → '),
  );
  return [
    '| State | Phase | The model may write | Events |',
    '|---|---|---|---|',
    ...rows,
    `| every state | | | ${anywhere.join('<br>')} |`,
  ].join('\n');
}
