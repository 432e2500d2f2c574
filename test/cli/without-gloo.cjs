// Makes the addon answer as one that was built without Gloo.
const { CollectiveError } = require('../../dist/common/errors.js');
const native = require('../../dist/addon/index.js').addon();

const { libraryVersion } = native;
native.libraryVersion = (backend, libraries) => {
  if (backend !== 'gloo') return libraryVersion(backend, libraries);
  throw new CollectiveError('ERR_UNAVAILABLE', 'built without Gloo');
};
