// Preloaded into the command, this adds a vendor by the recipe in lib/vendors/registry.ts: a name,
// an entry, and an implementation. Its two cards are present where the host has /dev/acme0.
const { BACKENDS } = require('../../dist/common/options.js');
const { passed } = require('../../dist/vendors/checks.js');
const { cardBackend, REGISTRY } = require('../../dist/vendors/registry.js');
const { exists } = require('../../dist/vendors/sysroot.js');

const detect = () => exists('/dev/acme0');

const implementation = {
  listCards: async () => ({
    cards: detect() ? [0, 1].map((index) => ({ index, name: 'Rocket' })) : [],
    source: 'acme-smi',
  }),
  visibleCards: (cards) => ({ cards }),
  assignedCards: () => undefined,
  numberOf: ({ index }) => index,
  rankVariables: ({ index }) => ({ ACME_CARD: String(index) }),
  dockerOptions: ({ cards }) => cards.flatMap(({ index }) => ['--device', `/dev/acme${index}`]),
  deviceNodes: '/dev/acmeN',
  driverFix: 'install the Acme driver',
  evidenceOfCards: () => undefined,
  checkHost: () => [passed('fuel', 'The tanks are full')],
  findLibrary: async () => ({ libraries: [], path: '/libacme.so', version: '1.0', checks: [] }),
};

BACKENDS.push('acme');
REGISTRY.acme = cardBackend({
  backend: 'acme',
  title: 'Acme',
  flag: 'apus',
  detect,
  load: async () => ({ implementation }),
});
