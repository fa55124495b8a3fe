// Runs that are too large for `npm test`: a million keys, many processes, a real PostgreSQL server.
import base from '../../jest.config.js';

export default {
  ...base.projects[0],
  displayName: 'scale',
  rootDir: '../..',
  testMatch: ['**/*.scale.ts'],
  testTimeout: 600_000,
};
