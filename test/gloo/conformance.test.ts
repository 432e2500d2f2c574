// network.full.test.ts has more layouts, on hosts with networks of their own.
import { conformance } from '../conformance/suite.js';
import { onNamedHosts } from './layouts.js';

const label = 'abac';
conformance({ backend: 'gloo', label, size: 4, chunkBytes: 512, start: () => onNamedHosts(label) });
