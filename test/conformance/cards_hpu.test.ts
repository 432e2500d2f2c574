import { conformanceOnCards } from './suite.js';

await conformanceOnCards('hccl');
