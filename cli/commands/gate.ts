import type { Command } from 'commander';
import { wholeNumber } from '../arguments.ts';
import { dataOption } from '../deployment/data-option.ts';
import type { GateFlags } from '../gate/run.ts';

export function addGateCommands(program: Command): void {
  program
    .command('gate')
    .description(
      "Run a turnstile that holds only the service's public keys, and works while the server is out of reach.",
    )
    .argument('<server>', "the service's address")
    .addOption(dataOption())
    .option('--redis <url>', 'share lock-outs with the other gates on this Redis')
    .option('--host <address>', 'where to listen', '127.0.0.1')
    .option('--port <n>', 'the port, or 0 for a free one', wholeNumber(0, 65_535), 8090)
    .addHelpText(
      'after',
      '\nSet ANONPASS_GATE_TOKEN to the token that scanners must send: 16 or more characters.',
    )
    .action(async (server: string, flags: GateFlags) => {
      const { runGate } = await import('../gate/run.ts');
      await runGate(server, flags);
    });
}
