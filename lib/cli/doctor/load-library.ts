// The program that isolation.ts starts. It loads one vendor's library, and says how far it has got.
import { writeSync } from 'node:fs';
import { messageOf } from '../../common/errors.js';
import type { Backend } from '../../common/options.js';
import type { HostCard } from '../../vendors/cards.js';
import { setLoadListener } from '../../vendors/libraries.js';
import { loadVendor, REGISTRY } from '../../vendors/registry.js';
import { PROGRESS_FD, type Progress } from './isolation.js';

// The write is synchronous, because the library may take this thread and never give it back.
const send = (progress: Progress) => void writeSync(PROGRESS_FD, `${JSON.stringify(progress)}\n`);

const [backend, cards] = JSON.parse(process.argv[2] ?? '') as [Backend, HostCard[]];
setLoadListener((loading) => send({ loading }));
loadVendor(REGISTRY[backend].vendor!)
  .then((vendor) => vendor.findLibrary(cards))
  .then(
    (library) => send({ library }),
    (error: unknown) => send({ error: messageOf(error) }),
  );
