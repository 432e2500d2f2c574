import { readFileSync } from 'node:fs';
import { cpus, machine, release, totalmem } from 'node:os';

/** The CPUs on which a process or a thread may run. */
export function allowedCpus(id = 'self') {
  const [, list] = /^Cpus_allowed_list:\s*(.*)$/m.exec(readFileSync(`/proc/${id}/status`, 'utf8'));
  return list.split(',').flatMap((span) => {
    const [first, last = first] = span.split('-').map(Number);
    return Array.from({ length: last - first + 1 }, (_, index) => first + index);
  });
}

function coreOf(cpu) {
  try {
    return readFileSync(`/sys/devices/system/cpu/cpu${cpu}/topology/thread_siblings_list`, 'utf8');
  } catch {
    return cpu;
  }
}

/** One CPU number for each physical core that this process may use. */
export const CORES = [...new Map(allowedCpus().map((cpu) => [coreOf(cpu), cpu])).values()];

export function describeMachine() {
  const cores = `${CORES.length} ${CORES.length === 1 ? 'core' : 'cores'}`;
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${cpus()[0]?.model ?? machine()}, ${cores}, ${memory}, Linux ${release()}, Node ${process.version}`;
}
