/** The variable by which `adlc-pi work` tells the pi that it starts that no person is there. It holds a `WorkerMark`. */
export const WORKER_MARK = 'ADLC_PI_WORKER';

export interface WorkerMark {
  /** The copy of adlc-pi that drives it. */
  readonly source: string;
  /** The person's checkout. */
  readonly checkout: string;
}
