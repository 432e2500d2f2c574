import { expect, test } from 'vitest';
import { usePrograms } from './programs.js';

const outputOfProgram = usePrograms();

test("no message is lost or held back by a TCP link's low-water mark", async () => {
  const units = ['transport/mesh', 'transport/link', 'transport/liveness', 'core/error'];
  const output = await outputOfProgram('mesh', units);
  expect(output.trimEnd().split('\n')).toEqual([
    'short message: yes',
    'long message: yes',
    'while polled: yes',
    'on request: yes',
    'closed unread: yes',
  ]);
});
