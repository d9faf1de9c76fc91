export interface DemoFlags {
  readonly port: number;
  readonly epochSeconds: number;
  readonly seats: number;
  readonly codes: number;
  readonly upstream?: URL;
  readonly data?: string;
  readonly redis?: string;
  readonly revocable?: boolean;
  readonly credits?: number;
  readonly json?: boolean;
}
