// Replaces a method of every communicator that init() or connect() makes from now on.
const communicators = require('../../dist/api/communicator.js');

/** `wrap` is given a method and its communicator, and returns the method to use in its place. */
module.exports = function spyOn(method, wrap) {
  const { createCommunicator } = communicators;
  communicators.createCommunicator = (...args) => {
    const communicator = createCommunicator(...args);
    communicator[method] = wrap(communicator[method], communicator);
    return communicator;
  };
};
