import { conformanceOnCards } from './real-cards.js';

await conformanceOnCards('bkcl');
