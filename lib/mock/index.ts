// The entry point of node-collectives/mock, with which a program's tests run all the ranks of a job
// in one process.
//
// The ranks are real communicators on the `mock` backend, and all live on the JavaScript thread
// that calls createMockWorld(). world.ts creates them and injects faults. group.ts observes their
// calls, to record them and to refuse a Sync call that would block the shared thread for ever.
import { lendRequire, takeBackRequire } from '../common/bundle.js';

lendRequire();

export { createMockWorld, type MockCall, type MockWorld, type MockWorldOptions } from './world.js';

takeBackRequire();
