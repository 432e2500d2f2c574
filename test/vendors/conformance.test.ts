// The real adapters and loader over each vendor's newest stand-in. More sizes are in the full run.
import { conformance } from '../conformance/suite.js';
import { onStandIn, VENDORS } from './stand-in.js';

for (const backend of VENDORS) {
  const start = () => onStandIn(backend, { inline: true });
  conformance({ backend, start, size: 1 });
  conformance({ backend, start, size: 3, chunkBytes: 256 });
}
