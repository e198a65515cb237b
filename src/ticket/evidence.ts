// What a step saw, beside its event. A field is there only if its check ran.

/** A file that the record names by the SHA-256 of its bytes. */
export interface Artifact {
  readonly path: string;
  readonly hash: string;
}

export interface BuildEvidence {
  /** The test command, where one ran, and then the project's other checks. */
  readonly commands: readonly string[];
  /** The test command's. Null where there is none. */
  readonly exitCode: number | null;
  /** A `TestEvidence`. Absent where no test command ran. */
  readonly tests?: object;
  /** Whole sentences, for the report. */
  readonly notChecked?: readonly string[];
}

export interface ReviewEvidence {
  readonly lenses: readonly string[];
  /** Null for a review that was made outside pi. */
  readonly rounds: number | null;
  /** The models that reviewed. */
  readonly by: string;
  readonly ticketHash: string;
  /** In the toolkit's form. */
  readonly revision: string;
  /** The list of the reviewed files. The transcript and the prompt's hashes lie beside it. */
  readonly inputs: Artifact;
  readonly proseOnly?: true;
  /** It had only manifests, CI or settings beside prose, and so two lenses. */
  readonly noCode?: true;
  /** The lenses that the person let it end without. They are not among `lenses`. */
  readonly unfinished?: readonly string[];
  /** It covered only what had changed since the review before. */
  readonly followsUp?: true;
  readonly unread?: readonly string[];
}

export interface AcceptanceEvidence {
  readonly packet: Artifact;
  /** The snapshots of the behavior, before and after. */
  readonly snapshots?: readonly Artifact[];
}

export interface StepEvidence {
  readonly premortem?: { readonly risks: number };
  /** The gaps are those that the person waived. */
  readonly coldstart?: { readonly gaps: readonly object[] };
  readonly forecast?: { readonly certifiedWidth: number; readonly riskyPairs: number };
  /** The run of the tests before the build. */
  readonly red?: { readonly command: string; readonly exitCode: number | null; readonly red: boolean };
  /** The files of old tests in which P3 changed or removed lines. */
  readonly rewritten?: readonly string[];
  readonly build?: BuildEvidence;
  /** The builder's own words on its change, which nothing has checked. */
  readonly summary?: string;
  readonly review?: ReviewEvidence;
  readonly acceptance?: AcceptanceEvidence;
  readonly delivery?: AcceptanceEvidence;
  readonly lessons?: { readonly clusters: number };
  readonly rejections?: { readonly rejections: number; readonly lenses: number };
  readonly skillRot?: { readonly skills: number; readonly stale: number };
  /** The files that were the ticket's when it was reopened. Until then, commits to any other file were other work. */
  readonly ownFiles?: readonly string[];
}
