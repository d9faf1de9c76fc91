/** Terminals for credits: shops, charging points, and whatever else gives or takes them. */
export type { Offer } from '../../protocol/credits.ts';
export { Terminal, type Receipt, type Reservation, type TerminalOptions } from './terminal.ts';
