/** The user agent: it holds credentials and keeps sessions by the rules of docs/protocol.md. */
import type { Agent, AgentOptions } from './api.ts';

export type * from './api.ts';
export type * from './platform.ts';
export { Problem, type ProblemCode, type ProblemReport } from './problem.ts';

export declare function createAgent(options: AgentOptions): Agent;
