import { Option } from 'commander';

export interface DataOption {
  readonly data: string;
}

/** `--data`, for every command that works on a deployment. */
export function dataOption(): Option {
  return new Option('--data <folder>', "the deployment's folder")
    .env('ANONPASS_DATA')
    .default('.', 'the current folder');
}
