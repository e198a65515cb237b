import { riskOf } from '../ticket/risk.ts';
import type { Ticket } from '../ticket/ticket.ts';

export interface Assignment {
  readonly id: string;
  readonly tier: 'cheap' | 'mid' | 'frontier';
  readonly railDensity: number;
  readonly belowFloor: boolean;
  readonly reason: string;
}

/** The more of a ticket its rails cover, the cheaper the model that can build it. */
export function routeModel(ticket: Ticket, floor: number): Assignment {
  const railDensity = Math.min(1, (ticket.rails?.length ?? 0) / Math.max(1, ticket.scope?.length ?? 0));
  const assign = (tier: Assignment['tier'], reason: string, belowFloor = false): Assignment => ({
    id: ticket.id,
    tier,
    railDensity,
    belowFloor,
    reason,
  });
  if (['contract', 'spec', 'architecture'].includes(String(ticket.category)))
    return assign('frontier', `tests cannot check ${ticket.category} work`);
  if (railDensity < floor) return assign('frontier', `too few rails for its scope (floor ${floor})`, true);
  if (riskOf(ticket).tier === 'high') return assign('frontier', 'high risk');
  return railDensity >= 0.5 ? assign('cheap', 'well covered by rails') : assign('mid', 'partly covered by rails');
}
