// The default grace periods, which take too long to wait for in `npm test`.
import { expect, test } from 'vitest';
import { signal } from '../support/processes.js';
import { announcedPids, folderWith, run, startRun } from './support.js';

test('after a signal, a rank behind a shell may take 7 s to save, and 30 s at most', async () => {
  const cwd = folderWith({
    'app.js': `
      process.on('SIGTERM', () => setTimeout(() => console.log('saved'), 7000));
      setInterval(() => {}, 1000);
      console.log('pid ' + process.pid);`,
  });
  const launcher = startRun(['sh', '-c', '"$0" app.js; true', process.execPath], {}, cwd);
  await announcedPids(launcher, 1);
  signal(launcher.pid, 'SIGTERM');
  await launcher.exited;
  expect(launcher.stdout).toContain('[0] saved\n');
  expect(launcher.stderr).toContain('killing what is still running 30 s after SIGTERM');
});

test("after a rank's failure the others get 5 s, whatever --grace says", async () => {
  const script = "trap '' TERM; [ $RANK = 0 ] && exit 3; sleep 300";
  const { stderr } = await run(['-n', '2', '--grace', '600', 'sh', '-c', script]);
  expect(stderr).toContain('killing what is still running 5 s after SIGTERM');
});
