import 'reflect-metadata';
import { Logger } from '@nestjs/common';
import { cleanUp } from './cleanup.js';

Logger.overrideLogger(false);
afterEach(cleanUp);
