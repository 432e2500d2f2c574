export { createMockWorld, type MockWorld } from './world.js';
