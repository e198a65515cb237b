// The repository and the machine around it: files, processes, git, checkpoints and the settings.
// Nothing here knows what phase a ticket is in.

export * from './attribution.ts';
export * from './checkpoint.ts';
export * from './clone.ts';
export * from './commit-message.ts';
export * from './commits.ts';
export * from './committing.ts';
export * from './displaced.ts';
export * from './errors.ts';
export * from './files.ts';
export * from './git.ts';
export * from './glob.ts';
export * from './host.ts';
export * from './ignore-rules.ts';
export * from './json.ts';
export * from './layout.ts';
export * from './lock.ts';
export * from './markdown.ts';
export * from './merging.ts';
export * from './package.ts';
export * from './processes.ts';
export * from './revision.ts';
export * from './secrets.ts';
export * from './settings.ts';
export * from './text.ts';
export * from './tracked-files.ts';
export * from './tree.ts';
export * from './trunk.ts';
export * from './work-records.ts';
export * from './workspace.ts';
