export * from './app.js';
export * from './async.js';
export * from './cleanup.js';
export * from './fault-proxy.js';
export * from './logs.js';
export * from './processes.js';
export * from './redis.js';
export * from './tls.js';
